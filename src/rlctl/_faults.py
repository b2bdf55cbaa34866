"""Says where the user's code crashed or left the process, which it would do without a word."""

import faulthandler
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlctl import _core
from rlctl._errors import RunError

_STANDARD_ERROR = 2
_CRASHES = (signal.SIGSEGV, signal.SIGFPE, signal.SIGABRT, signal.SIGBUS, signal.SIGILL)


@contextmanager
def faults_reported() -> Iterator[None]:
    """A crash or C's exit() prints a stack, and an environment's `sys.exit` is a RunError."""
    with _crashes_shown(), stack_on_request():
        _core.add_exit_guards(1)
        try:
            yield
        except SystemExit as stop:
            if _is_from_environment(stop):
                raise exit_error(stop) from None
            raise
        finally:
            _core.add_exit_guards(-1)


@contextmanager
def stack_on_request() -> Iterator[None]:
    """The signal `_core.SHOW_STACK` prints every thread's stack, even from inside native code."""
    if _core.handler_of(_core.SHOW_STACK):
        yield
        return
    faulthandler.register(_core.SHOW_STACK, _STANDARD_ERROR)
    try:
        yield
    finally:
        faulthandler.unregister(_core.SHOW_STACK)


def exit_error(stop: SystemExit) -> RunError:
    """The error for code that called `sys.exit`, whose status may look like success."""
    place = traceback.extract_tb(stop.__traceback__)
    # The built-in `exit` is a frozen module's function.
    caller = next(frame for frame in reversed(place) if not frame.filename.startswith("<frozen"))
    code = "" if stop.code is None else repr(stop.code)
    error = RunError(
        f"{caller.name} called exit({code}) before the work was done, "
        f"at line {caller.lineno} of {caller.filename}."
    )
    for note in getattr(stop, "__notes__", ()):
        error.add_note(note)
    return error


@contextmanager
def _crashes_shown() -> Iterator[None]:
    """Another's handlers stay, whenever they came: a Java machine cannot work without its own."""
    if any(map(_core.handler_of, _CRASHES)):
        yield
        return
    faulthandler.enable(_STANDARD_ERROR)
    installed = list(map(_core.handler_of, _CRASHES))
    try:
        yield
    finally:
        if installed == list(map(_core.handler_of, _CRASHES)):
            faulthandler.disable()


def _is_from_environment(stop: SystemExit) -> bool:
    """A callback's exit is the caller's own choice, and so is that of a signal's handler."""
    handlers = [getattr(signal.getsignal(n), "__code__", None) for n in signal.valid_signals()]
    codes = [frame.f_code for frame, _ in traceback.walk_tb(stop.__traceback__)]
    environments = Path(__file__).with_name("envs")
    is_within = any(Path(code.co_filename).is_relative_to(environments) for code in codes)
    return is_within and not any(code in handlers for code in codes)
