"""Turns what goes wrong in the user's environment into words, with its file and line."""

import os
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlctl._errors import InputError, RunError
from rlctl._installed import is_installed
from rlctl._user_code import load_module
from rlctl.envs._build import _accepted, build

_OURS = Path(__file__).parents[1]
_LONGEST_MESSAGE = 500


class Stuck(BaseException):
    """A call that does not return. It is no Exception, which a loop that retries would catch."""


FAILURES = (Exception, SystemExit, Stuck)


def is_bad_input(error: BaseException) -> bool:
    """Whether opening failed for a wrong name or argument, and not for what had been built."""
    codes = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
    is_built = build.__code__ not in codes and load_module.__code__ not in codes
    return isinstance(error, InputError) and not (is_built or _accepted.__code__ in codes)


def described(error: BaseException) -> str:
    """A refusal of rlctl's keeps the words that training has for it."""
    if isinstance(error, InputError | RunError):
        return str(error)
    if isinstance(error, SyntaxError) and error.filename:
        return f"SyntaxError: {error.msg}\n{place(error.filename, error.lineno)}"
    what = f"{type(error).__name__}: {str(error)[:_LONGEST_MESSAGE]}".removesuffix(": ")
    if isinstance(error, SystemExit):
        what = f"It called exit({'' if error.code is None else repr(error.code)})."
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not (frame.filename.startswith("<frozen") or Path(frame.filename).is_relative_to(_OURS))
    ]
    lines = [str(error) if isinstance(error, Stuck) else what]
    # The user's last line says more than the depths of a library that it called.
    for frame in ([f for f in frames if not is_installed(f.filename)] or frames)[-1:]:
        lines.append(f"{place(frame.filename, frame.lineno)}, in {frame.name}")
        lines += [f"    {frame.line}"] * bool(frame.line)
    return "\n".join(lines)


def place(file: str, line: int | None) -> str:
    return f"  {file.removeprefix(os.path.join(os.getcwd(), ''))}, line {line}"


@contextmanager
def patience(seconds: float) -> Iterator[None]:
    """Raises `Stuck` in a block that takes longer, unless the alarm is another's to use."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGALRM) is not signal.SIG_DFL:
        yield
        return

    def give_up(*_: object) -> None:
        raise Stuck(f"It was still waiting after {seconds:.0f} s.")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
