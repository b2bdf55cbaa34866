"""What every command shares: its help, and how it ends."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from rlctl_cli._termination import tidy_termination


class _BareFlags:
    """Help that has no <bool> beside a flag. Typer puts one there, as if it took a value."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(_BareFlags, TyperCommand):
    """A command that tidies up when it is signalled."""

    def invoke(self, ctx: Any) -> Any:
        with tidy_termination():
            return super().invoke(ctx)


class Group(_BareFlags, TyperGroup):
    """A command that holds other commands."""
