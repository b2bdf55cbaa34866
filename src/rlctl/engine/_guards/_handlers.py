"""Finds operations that can fail on some data where the user's code would handle that."""

import builtins
import dis
import re
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from rlctl.engine._libraries import is_users

_CAN_FAIL = re.compile(
    "linalg|cholesky|index|gather|scatter$|scatter_|embedding|take|put|nll_loss|assert"
    "|multinomial|bernoulli$|poisson|normal$|binary_cross_entropy$"
)


def can_fail(operation: str) -> bool:
    """Whether values of the right shape and type can make it raise."""
    return bool(_CAN_FAIL.search(operation))


def is_handled(frame: FrameType | None, outermost: FrameType) -> bool:
    """Whether a `try` of the user's, within `outermost`, would catch an error of torch's here."""
    while frame is not None and frame is not outermost:
        if is_users(frame.f_globals.get("__name__")) and _catches(frame.f_code, frame.f_lasti):
            return True
        frame = frame.f_back
    return False


@lru_cache(maxsize=256)
def _catches(code: CodeType, offset: int) -> bool:
    bytecode: Any = dis.Bytecode(code)
    entry = next((e for e in bytecode.exception_entries if e.start <= offset < e.end), None)
    if entry is None:
        return False
    # Its handler goes on to where it raises the error again.
    names: list[str] = []
    handler = [step for step in bytecode if step.offset >= entry.target]
    if [step.opname for step in handler[:2]] == ["PUSH_EXC_INFO", "POP_TOP"]:  # a bare `except`
        return True
    for step in handler:
        if step.opname == "RERAISE":
            break
        if step.opname == "WITH_EXCEPT_START" and "suppress" in code.co_names:
            return True
        if step.opname == "CHECK_EXC_MATCH" and any(map(_may_be_torchs, names)):
            return True
        names = [*names, str(step.argval)] if step.opname.startswith("LOAD_") else names
        names = names if step.opname.startswith(("LOAD_", "BUILD_TUPLE")) else []
    return entry.target > offset and _catches(code, entry.target)


def _may_be_torchs(error: str) -> bool:
    kind = getattr(builtins, error, Exception)
    return issubclass(IndexError, kind) or kind is RuntimeError
