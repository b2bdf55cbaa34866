"""Evaluates a stored run."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import torch

from rlctl._errors import InputError
from rlctl._faults import faults_reported
from rlctl._writing import PathLike
from rlctl.deploy._loading import open_trained
from rlctl.deploy._player import Player
from rlctl.deploy._policy_files import file_players
from rlctl.envs import open_source
from rlctl.runs._seats import require_same_seats
from rlctl.training._playing import Evaluation, play
from rlctl.training._process import torch_state
from rlctl.training._rendering import drawing, recording

_EPISODES = 100


def fresh_seed(seed: int) -> int:
    """Negative, and so never the seed of the evaluations that chose a run's best checkpoint."""
    return -1 - seed


@faults_reported()
def evaluate(
    run: PathLike,
    episodes: int | None = None,
    *,
    seed: int = 0,
    checkpoint: str = "best",
    sample: bool = False,
    desired_return: float | None = None,
    horizon: float | None = None,
    policy: PathLike | None = None,
    video: PathLike | None = None,
    render: bool = False,
    baselines: bool = False,
    plot: PathLike | None = None,
    week: int | None = None,
    progress: Callable[[str], None] | None = None,
    trust_code: bool = False,
    **changes: Any,
) -> Evaluation:
    """Play fresh episodes with a run's policy: 100, or one if watched or on CityLearn.

    `policy` is an exported file to play in place of the checkpoint. `video` is a GIF or MP4 file
    to record to, and `render` opens a window. On CityLearn, `baselines` adds no control and the
    best rule, and `plot` is a file for one `week` of the district's load under each. `progress`
    is told in a few words what is being played.

    `changes` may give another `env`, `env_args`, `wrappers` or `eval_max_steps`, or name the
    run's own code again, which `trust_code=True` also allows.
    """
    _require_whole(0, seed=seed)
    _require_whole(1, episodes=episodes, week=week)
    if policy is not None and (sample or checkpoint != "best"):
        raise InputError("An exported policy has its own weights, and never samples its actions.")
    if video is not None and render:
        raise InputError("Choose a video or a window: an environment draws to one at a time.")
    if week is not None and plot is None:
        raise InputError("A week is chosen for a plot. Name the plot's file too.")
    tell = progress or (lambda _: None)
    mode = "human" if render else None if video is None else "rgb_array"

    with ExitStack() as stack:
        stack.enter_context(torch_state(seed % 2**63, threads=1))
        trained = open_trained(
            run,
            checkpoint,
            changes,
            trust_code=trust_code,
            needs_env=True,
            needs_weights=policy is None,
        )
        recipe = trained.config.recipe_for(1 if mode else episodes or _EPISODES)
        seats = trained.folder.seats
        if policy is None:
            players, step = trained.players(sample), trained.step
        else:
            players, step = file_players(policy, trained.roster, seats)
        _give_command(players, desired_return, horizon)

        data, draw = recipe.data_set, None
        if plot is not None:
            if not data:
                raise InputError(f"Only CityLearn has a load to plot, and this is {recipe.name}.")
            draw = stack.enter_context(data.plot(_path(plot), week))
        stack.enter_context(drawing(mode))
        source = stack.enter_context(
            open_source(recipe, seed=fresh_seed(seed), evaluation=True, render_mode=mode)
        )
        require_same_seats(seats, source.seats)
        film = None if video is None else stack.enter_context(recording(_path(video), source))
        others = data.baselines(tell) if data and (baselines or draw) else []

        count = episodes or (1 if mode or source.deterministic else _EPISODES)

        def announce(played: int) -> None:
            tell(f"Playing episode {min(played + 1, count):,} of {count:,}")

        announce(0)
        torch.default_generator.manual_seed(seed % 2**63)  # whatever building the networks drew
        evaluation = play(
            source,
            players,
            step=step,
            episodes=count,
            max_steps=trained.config.run.eval_max_steps,
            each_step=film,
            each_episode=announce,
            watched=bool(mode),
        )
        if draw:
            draw(trained.config.agent_name, source.scenario, others)
    return dataclasses.replace(evaluation, baselines=others)


def _path(given: PathLike) -> Path:
    return Path(given).expanduser()


def _require_whole(least: int, **values: Any) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")


def _give_command(
    players: Mapping[str, Player], desired_return: float | None, horizon: float | None
) -> None:
    """The part that is not given stays each agent's own."""
    given = (desired_return, horizon)
    if given == (None, None):
        return
    if not all(x is None or (isinstance(x, Real) and math.isfinite(x)) for x in given):
        raise InputError("A desired return and a horizon must be finite numbers.")
    if horizon is not None and horizon < 1:
        raise InputError(f"A horizon must be at least 1 step, not {horizon:g}.")
    for player in players.values():
        if player.command is None:
            raise InputError("Only udrl takes a desired return and a horizon.")
        parts = [own if x is None else x for x, own in zip(given, player.command, strict=True)]
        player.module.command = torch.tensor(parts, dtype=torch.float64)
