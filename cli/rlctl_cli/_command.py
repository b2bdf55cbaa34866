"""What every command shares: its help, and how it ends."""

import multiprocessing
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from rlctl._faults import exit_error, faults_reported
from rlctl._signals import Terminated, unwinding


class _BareFlags:
    """Help that has no <bool> beside a flag. Typer puts one there, as if it took a value."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(_BareFlags, TyperCommand):
    """A command that SIGTERM and SIGHUP unwind as Ctrl-C does, which removes unfinished files."""

    def invoke(self, ctx: Any) -> Any:
        try:
            with faults_reported(), unwinding(on_repeat=_pass_on):
                return super().invoke(ctx)
        except Terminated as stop:
            raise typer.Exit(128 + stop.signal) from None
        except SystemExit as stop:  # The user's code leaves the process.
            raise exit_error(stop) from None


class Group(_BareFlags, TyperGroup):
    """A command that holds other commands."""


def _pass_on() -> None:
    """A second SIGTERM for a sweep's jobs: one that is stuck ends, and one that saves goes on."""
    for child in multiprocessing.active_children():
        child.terminate()
