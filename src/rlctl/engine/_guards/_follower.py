"""Runs a function under Python's tracer, and decides which of its frames to follow."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from rlctl.engine._guards._frame import Frame
from rlctl.engine._guards._lookup import Lookup
from rlctl.engine._guards._watch import Watch, nested_code
from rlctl.engine._libraries import UNFOLLOWED, is_library, is_standard

_RECORDER = ("__torch_function__", "__torch_dispatch__")
_AUTOGRAD = ("backward", "grad")


def follow(function: Callable[[], Any], watch: Watch) -> Any:
    """Call `function`. A debugger or a coverage tool is paused meanwhile."""
    follower, previous = Follower(watch, sys._getframe()), sys.gettrace()
    watch.take_in(function, "the function")
    follower.root.f_trace_opcodes = True  # Python 3.12 reports none unless one frame has asked
    sys.settrace(follower)
    try:
        return function()
    finally:
        undisturbed = sys.gettrace() is follower
        sys.settrace(previous)
        watch.frame = follower.root = None
        if not undisturbed:
            watch.obstruct("a debugger took over while it was traced")


class Follower:
    """Follows the user's code, and the libraries that it calls, but not the recorder or imports."""

    def __init__(self, watch: Watch, root: FrameType) -> None:
        self.watch, self.lookup = watch, Lookup(watch)
        self.root: Any = root
        self._defined: set[CodeType] = set()

    def __call__(self, frame: FrameType, event: str, _: Any) -> Frame | None:
        code, module = frame.f_code, frame.f_globals.get("__name__")
        parent = frame.f_back.f_trace if frame.f_back else None
        parent = parent if isinstance(parent, Frame) else None
        if parent is None and _makes_a_named_tuple(code, module):
            return None  # the recorder makes thousands
        library = is_library(module) or (is_standard(module) and (not parent or parent.library))
        if library:
            called = not parent.foresees if parent else frame.f_back is self.root
            wanted = called and code.co_name not in _RECORDER and code not in UNFOLLOWED
        else:
            wanted = parent is not None or not self._is_importing(frame)
        if code.co_name == "__torch_function__":
            self.watch.lent.clear()
        if not wanted or _imports(frame):
            return None
        if library and code.co_name in _AUTOGRAD:
            self.watch.differentiates = True
        if not library and code not in self._defined:
            self.watch.find_function(code)
            self._defined.update(nested_code(code))
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        frame.f_trace = followed = Frame(self.watch, self.lookup, frame, parent, library)
        return followed

    def _is_importing(self, frame: FrameType | None) -> bool:
        while frame is not None and frame is not self.root:
            if _imports(frame):
                return True
            frame = frame.f_back
        return False


def _makes_a_named_tuple(code: CodeType, module: str | None) -> bool:
    return code.co_filename == "<string>" and (module or "").startswith("namedtuple_")


def _imports(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")
