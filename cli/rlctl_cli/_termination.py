"""How any command ends when it is signalled, or when the user's code leaves the process."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from rlctl._faults import exit_error, faults_reported
from rlctl._signals import Terminated, unwinding


@contextmanager
def tidy_termination() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, so that unfinished files are removed."""
    try:
        with faults_reported(), unwinding(on_repeat=_pass_on):
            yield
    except Terminated as stop:
        raise typer.Exit(128 + stop.signal) from None
    except SystemExit as stop:
        raise exit_error(stop) from None


def _pass_on() -> None:
    """A second SIGTERM for a sweep's jobs: one that is stuck ends, and one that saves goes on."""
    for child in multiprocessing.active_children():
        child.terminate()
