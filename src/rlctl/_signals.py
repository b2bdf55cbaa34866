"""Signals that ask a process to stop, and what ends it when it does not."""

import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rlctl import _core
from rlctl._faults import stack_on_request

_SECONDS_TO_UNWIND = 5


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, unwinding as Ctrl-C does. `is_stuck` says that a stack was printed."""

    def __init__(self, number: int, is_stuck: bool = False) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.signal, self.is_stuck = number, is_stuck


def terminations() -> list[int]:
    """SIGTERM, and SIGHUP unless it is ignored, as under nohup."""
    is_ignored = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGTERM] if is_ignored else [signal.SIGTERM, signal.SIGHUP]


@contextmanager
def handled(
    numbers: Sequence[int], handle: Callable[[int], None], patience: float = math.inf
) -> Iterator[None]:
    """Calls `handle` for these signals, and then puts back the handlers that it found.

    The block is stuck if it still runs `patience` seconds after a signal, or a second after
    another. Its stack is printed and `Terminated` raised. Stuck in native code, the process ends.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    watchdog = _core.Watchdog(numbers, patience)

    def answer(number: int, _: object) -> None:
        if watchdog.take_overdue():
            raise Terminated(number, is_stuck=True)
        handle(number)

    with stack_on_request(), ExitStack() as stack:
        stack.callback(watchdog.stop)
        for number in numbers:
            before = signal.signal(number, answer)
            stack.callback(signal.signal, number, before or signal.SIG_DFL)
        watchdog.start()
        yield


@contextmanager
def unwinding(on_repeat: Callable[[], None] = lambda: None) -> Iterator[None]:
    """SIGTERM and SIGHUP raise `Terminated`, once: another must not cut the tidying short."""
    has_raised = False

    def handle(number: int) -> None:
        nonlocal has_raised
        if not has_raised:
            has_raised = True
            raise Terminated(number)
        if number == signal.SIGTERM:
            on_repeat()

    with handled(terminations(), handle, _SECONDS_TO_UNWIND):
        yield


@contextmanager
def excused() -> Iterator[None]:
    """For what may take long after a request to stop, such as saving. It is not stuck."""
    _core.add_excuses(1)
    try:
        yield
    finally:
        _core.add_excuses(-1)


def leave_signals_to_parent() -> None:
    """Terminals and schedulers signal every process, and the parent needs this one to save."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in terminations():
        signal.signal(number, lambda *_: None)  # for code that puts back the handler that it found
        _core.ignore_here(number)
