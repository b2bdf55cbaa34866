"""`rlctl eval`."""

from typing import Annotated

import typer

from rlctl_cli import _options as options
from rlctl_cli._output import number, out, print_json, slow_imports, stdout_reserved


def evaluate(
    run: options.RunFolder,
    episodes: Annotated[int | None, typer.Option(metavar="N", help="100 unless given.")] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Chooses the episodes.")] = 0,
    checkpoint: options.Checkpoint = "best",
    env: options.Env = None,
    env_args: options.EnvArgs = None,
    settings: options.Settings = None,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Score a run's policy on fresh episodes."""
    changes = options.given_settings(settings, env_args, env=env)
    with stdout_reserved(as_json):
        with slow_imports():
            from rlctl.training._evaluate import evaluate

        result = evaluate(
            run, episodes, seed=seed, checkpoint=checkpoint, trust_code=trust_code, **changes
        )
    if as_json:
        fields = ("episodes", "return_mean", "return_std", "returns")
        agents = {"agents": result.agents} if result.agents else {}
        print_json({name: getattr(result, name) for name in fields} | agents | result.details)
    else:
        out.print(
            f"{number(result.return_mean)} ± {number(result.return_std)} over {result.episodes} episodes"
        )
