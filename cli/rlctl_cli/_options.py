"""Options that several commands share."""

from typing import Annotated, Any

import typer

from rlctl import InputError
from rlctl._nested import merged
from rlctl_cli import _completion as complete

Env = Annotated[
    str | None,
    typer.Option(
        "--env",
        metavar="ENV",
        help="A Gymnasium id, file.py:Name, module:Name or citylearn:PATH.",
        autocompletion=complete.environments,
    ),
]
EnvArgs = Annotated[
    list[str] | None,
    typer.Option("--env-arg", metavar="KEY=VALUE", help="An argument for the environment."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="A setting; repeat for more. `rlctl config AGENT` lists them.",
    ),
]
ConfigFile = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="Settings in TOML, YAML or JSON.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Import the code that the run folder names.")
]
Checkpoint = Annotated[
    str,
    typer.Option(
        metavar="best|last",
        help="The weights to use.",
        autocompletion=complete.one_of("best", "last"),
    ),
]
RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder.")]


def given_settings(
    assignments: list[str] | None, env_args: list[str] | None = None, **flags: Any
) -> dict[str, Any]:
    """`--set`, with the flags that were given on top."""
    from rlctl.settings._literals import parse_assignments

    settings = parse_assignments(assignments or [], "--set")
    if env_args:
        settings = merged(settings, {"env_args": parse_assignments(env_args, "--env-arg")})
    return settings | {name: value for name, value in flags.items() if value is not None}


def count(text: str | None, flag: str = "--steps") -> Any:
    """A number as settings are written: 50000, 50_000 or 5e4."""
    from rlctl.settings._literals import parse_literal

    try:
        return None if text is None else parse_literal(text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
