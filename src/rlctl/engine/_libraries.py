"""Tells the user's code from that of the libraries which it calls."""

import os
import sys
from collections.abc import Callable
from functools import cache
from types import CodeType, FrameType
from typing import Any, TypeVar

# Packages whose functions depend on their arguments alone, so that their globals need no checks.
_LIBRARIES = frozenset(
    {"torch", "numpy", "rlctl", "builtins", "math", "cmath", "operator", "itertools", "functools"}
    | {"collections", "contextlib", "copy", "copyreg", "dataclasses", "enum", "typing", "abc"}
    | {"types", "numbers", "inspect", "warnings", "weakref", "re", "bisect", "heapq", "struct"}
    | {"typing_extensions"}
)
# Their parts that draw numbers outside torch, keep state in C++, or read and write files.
_EXCEPT = (
    *("numpy.random", "rlctl._core", "torch.serialization"),
    *("torch.utils.data", "torch.utils.tensorboard"),
)
UNFOLLOWED: set[CodeType] = set()
Function = TypeVar("Function", bound=Callable[..., Any])


def unfollowed(function: Function) -> Function:
    """For one of ours that needs no checks: the same arguments always give the same result."""
    UNFOLLOWED.add(function.__code__)
    return function


@cache
def is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0].lstrip("_")
    return package in _LIBRARIES and not (module or "").startswith(_EXCEPT)


@cache
def is_standard(module: str | None) -> bool:
    return (module or "").partition(".")[0] in sys.stdlib_module_names


@cache
def is_users(module: str | None) -> bool:
    return not is_library(module) and not is_standard(module)


def users_line(frame: FrameType | None) -> str:
    """Such as "agent.py, line 31", for the innermost frame that is the user's."""
    while frame is not None:
        if is_users(frame.f_globals.get("__name__")):
            return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}"
        frame = frame.f_back
    return ""
