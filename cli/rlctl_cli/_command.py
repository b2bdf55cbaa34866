"""What every command shares: its help, and how it ends."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from rlctl_cli._termination import tidy_termination


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer puts <bool> beside a flag in the help, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        with tidy_termination():
            return super().invoke(ctx)


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))
