"""Plays whole episodes with fixed policies, and sums them up."""

import math
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlctl._errors import warn
from rlctl.deploy._player import Command, Player
from rlctl.envs import Episode, Outcome, Source


@dataclass(frozen=True)
class Evaluation:
    """The episodes that a policy played.

    For several agents a return is the mean over them, and `agents` has each one's own mean.
    """

    step: int  # of training, when the policy was as evaluated
    returns: list[float]
    lengths: list[int]
    cut_off: int = 0  # episodes that were stopped at eval_max_steps
    agents: dict[str, float] | None = None
    command: Command | None = None  # the desired return and horizon that udrl was given
    details: dict[str, Any] = field(default_factory=dict)  # the environment's own, as `kpis`
    baselines: list[Outcome] = field(default_factory=list, repr=False)

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def return_mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def return_std(self) -> float:
        return statistics.pstdev(self.returns)

    @property
    def return_interval(self) -> tuple[float, float] | None:
        """Student's 95% confidence interval of the mean return. One episode gives none."""
        if self.episodes < 2:
            return None
        error = statistics.stdev(self.returns) / math.sqrt(self.episodes)
        margin = _student_bound(0.95, self.episodes - 1) * error
        return self.return_mean - margin, self.return_mean + margin

    @property
    def length_mean(self) -> float:
        return statistics.fmean(self.lengths)


def _student_bound(coverage: float, freedom: int) -> float:
    """With t = sqrt(freedom) tan(angle), the angle has the density cos^(freedom - 1)."""
    angles = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(freedom)), 4096)
    density = np.cos(angles) ** (freedom - 1)
    mass = np.cumsum(density) - (density + density[0]) / 2
    return math.sqrt(freedom) * math.tan(np.interp(coverage * mass[-1], mass, angles))


def play(
    source: Source,
    players: Mapping[str, Player],
    *,
    step: int,
    episodes: int,
    max_steps: int,
    each_step: Callable[[], None] | None = None,
    each_episode: Callable[[int], None] | None = None,
    watched: bool = False,
) -> Evaluation:
    """A vector environment plays episodes side by side, unless they are `watched`."""
    played: list[Episode] = []
    cut_off, finished, width = 0, source.finished, source.play_at_most(1 if watched else episodes)
    actors = {name: player._for_rows(width) for name, player in players.items()}
    while len(played) < episodes:
        count = source.play_at_most(min(episodes - len(played), width))
        for _ in range(max_steps):
            actions = {name: actors[name]._act_on_rows(s) for name, s in source.observe().items()}
            for name, outcome in source.step(actions).items():
                actors[name]._runner.advance(outcome)
            if each_step:
                each_step()
            if len(finished) == count:
                break
        cut_off += count - len(finished)
        played += finished + source.abandon()
        finished.clear()
        if each_episode:
            each_episode(len(played))
    if cut_off:
        warn(
            f"Evaluation stopped episodes at {max_steps:,} steps. eval_max_steps sets that. If the "
            "environment has no time limit, --env-arg max_episode_steps=N gives it one."
        )
    shares = [episode.by_agent for episode in played if episode.by_agent]
    names = [name for name in players if any(name in share for share in shares)]
    commands = [command for player in players.values() if (command := player.command)]
    return Evaluation(
        step,
        [episode.total for episode in played],
        [episode.length for episode in played],
        cut_off,
        {n: statistics.fmean(s[n] for s in shares if n in s) for n in names} or None,
        tuple(np.mean(commands, axis=0).tolist()) if commands else None,
        {} if cut_off or not source.scenario else source.scenario.report(),
    )
