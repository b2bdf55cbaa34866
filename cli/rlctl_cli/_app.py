"""The command's entry point. Commands import the library when they run, so help is quick."""

import gc
from typing import Annotated

import typer

from rlctl_cli import _benchmark, _config, _eval, _export, _list, _plot, _sweep, _train
from rlctl_cli._failures import reported

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command("train", no_args_is_help=True)(_train.train)
app.command("eval", no_args_is_help=True)(_eval.evaluate)
app.command("export", no_args_is_help=True)(_export.export)
app.command("sweep", no_args_is_help=True)(_sweep.sweep)
app.command("plot", no_args_is_help=True)(_plot.plot)
app.command("config", no_args_is_help=True)(_config.config)
app.command("list")(_list.list_agents)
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
    """Off-policy reinforcement learning: plain torch agents at the speed of C++.

    Start with: rlctl train dqn --env CartPole-v1
    """


def main() -> None:
    try:
        with reported():
            app(prog_name="rlctl")
    finally:
        gc.freeze()  # or the interpreter walks all of torch's objects on its way out
