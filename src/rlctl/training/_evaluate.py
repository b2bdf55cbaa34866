"""Evaluates a stored run."""

import os
from typing import Any

from rlctl._errors import InputError
from rlctl.deploy._loading import open_trained
from rlctl.envs import open_world
from rlctl.runs._opening import require_same_seats
from rlctl.training._episodes import Evaluation, play
from rlctl.training._process import torch_state


def fresh_seed(seed: int) -> int:
    """Negative, and so never the seed of the evaluations that chose a run's best checkpoint."""
    return -1 - seed


def evaluate(
    run: str | os.PathLike[str],
    episodes: int | None = None,
    *,
    seed: int = 0,
    checkpoint: str = "best",
    sample: bool = False,
    desired_return: float | None = None,
    horizon: float | None = None,
    trust_code: bool = False,
    **changes: Any,
) -> Evaluation:
    """Play fresh episodes with a run's policy: 100, or one where all would be the same.

    `changes` may give another `env`, `env_args`, `wrappers` or `eval_max_steps`, or name the
    run's own code again, which `trust_code=True` also allows.
    """
    if seed < 0 or (episodes is not None and episodes < 1):
        raise InputError("episodes must be at least 1, and seed at least 0.")
    trained = open_trained(run, checkpoint, changes, trust_code=trust_code, needs_env=True)
    players = trained.players(sample)
    command = next(iter(players.values())).command
    if desired_return is None and horizon is None:
        command = None
    elif command is None:
        raise InputError("Only udrl takes a desired return and a horizon.")
    else:
        command = (command[0] if desired_return is None else desired_return, horizon or command[1])
    world = open_world(trained.config.source, seed=fresh_seed(seed), evaluation=True)
    with world, torch_state(seed, threads=1):
        require_same_seats(trained.folder.seats, world.seats)
        return play(
            world,
            players,
            step=trained.step,
            episodes=episodes or (1 if world.deterministic and not sample else 100),
            max_steps=trained.config.run.eval_max_steps,
            command=command,
        )
