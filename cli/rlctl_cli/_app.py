"""The command's entry point. Commands import the library when they run, so help is quick."""

from functools import partial
from typing import Annotated

import typer

from rlctl_cli import (
    _benchmark,
    _check,
    _compare,
    _config,
    _eval,
    _export,
    _list,
    _plot,
    _sweep,
    _train,
)
from rlctl_cli._command import Command, Group
from rlctl_cli._failures import reported
from rlctl_cli._streams import outlasting_streams

app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
_command = partial(app.command, cls=Command, no_args_is_help=True)
_command("check")(_check.check)
_command("train")(_train.train)
_command("eval")(_eval.evaluate)
_command("export")(_export.export)
_command("sweep")(_sweep.sweep)
_command("compare")(_compare.compare)
_command("plot")(_plot.plot)
_command("config")(_config.config)
_command("list", no_args_is_help=False)(_list.list_agents)
app.add_typer(_benchmark.app, name="benchmark")


def _print_version(asked: bool) -> None:
    if asked:
        import rlctl

        typer.echo(f"rlctl {rlctl.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Reinforcement learning: plain torch agents at the speed of C++.

    Start with: rlctl train dqn --env CartPole-v1
    """


def main() -> None:
    with outlasting_streams(), reported():
        app(prog_name="rlctl")
