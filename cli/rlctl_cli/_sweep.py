"""`rlctl sweep`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from rlctl_cli import _completion as complete
from rlctl_cli import _options as options
from rlctl_cli._output import err, print_json, slow_imports, stdout_reserved


def sweep(
    agent: Annotated[
        str | None,
        typer.Argument(
            metavar="AGENT", help="`rlctl list` names them.", autocompletion=complete.agents
        ),
    ] = None,
    envs: Annotated[
        list[str] | None,
        typer.Option(
            "--env",
            metavar="ENV",
            help="As for train. Repeat it to rank over several.",
            autocompletion=complete.environments,
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Runs of each combination.")] = 5,
    seed: Annotated[
        int | None, typer.Option(metavar="S", help="The first seed; 0 unless given.")
    ] = None,
    steps: Annotated[str | None, typer.Option(metavar="N", help="Steps of a run, as 5e4.")] = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Values of a setting to try.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="KEY=LOW:HIGH", help="A range for --trials to search."),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="Let Optuna pick so many combinations.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Runs at once; one for each core unless given.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    out_folder: Annotated[
        str | None,
        typer.Option("--out", metavar="FOLDER", help="The sweep's folder; in runs/ unless given."),
    ] = None,
    config: options.ConfigFile = None,
    settings: options.Settings = None,
    env_args: options.EnvArgs = None,
    as_json: options.Json = False,
) -> None:
    """Train on many seeds and settings at once, and rank the settings.

    The same command again does only what is left.
    """
    from rlctl.experiments._local import warm_up
    from rlctl.experiments._space import parse_grid, parse_ranges

    given = options.given_settings(
        settings, env_args, agent=agent, env=envs or None, steps=options.count(steps), seed=seed
    )
    space = parse_grid(grid or []), parse_ranges(ranges or [])
    with stdout_reserved(as_json), _stoppable():
        if scheduler is None:
            warm_up()
        with slow_imports():
            from rlctl.experiments._design import design
            from rlctl.experiments._sweep import opened
            from rlctl.settings._config_text import read_config
            from rlctl_cli._sweep_display import display, summarise

        asked = design(read_config(config) if config else {}, given, seeds, *space, trials)
        with opened(asked, out_folder, workers, scheduler) as sweeping, display(sweeping) as show:
            results = sweeping.run(show)
    if as_json:
        print_json({"sweep": str(sweeping.folder.path), **results})
    else:
        summarise(sweeping, results)
    if results["failures"]:
        raise typer.Exit(1)


@contextmanager
def _stoppable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        err.print("Stopped. The same command again does what is left.")
        raise
