"""Plays whole episodes with fixed policies, and sums them up."""

import math
import statistics
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlctl._errors import RlctlWarning
from rlctl.acting._policy import after_step
from rlctl.deploy._player import Command, Player
from rlctl.envs import Outcome, Source


@dataclass(frozen=True)
class Evaluation:
    """For several agents a return is the mean over them, and `agents` has each one's own mean."""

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


class _Driver:
    def __init__(self, player: Player) -> None:
        self._player = player
        self.restart()

    def restart(self) -> None:
        self._player.reset()
        self._command = self._player.command

    def act(self, obs: Any, action_mask: Any, stream: int) -> Any:
        return self._player._act(obs, action_mask, self._command)

    def observe(
        self, reward: float, obs: Any, terminated: bool, truncated: bool, mask: Any, stream: int
    ) -> None:
        if terminated or truncated:
            self.restart()
        elif self._command:
            self._command = after_step(*self._command, reward)


def play(
    source: Source,
    players: Mapping[str, Player],
    *,
    step: int,
    episodes: int,
    max_steps: int,
    each_step: Callable[[], None] | None = None,
    each_episode: Callable[[int], None] | None = None,
) -> Evaluation:
    drivers = {name: _Driver(player) for name, player in players.items()}
    played, cut_off, finished = [], 0, source.finished
    for _ in range(episodes):
        for _ in range(max_steps):
            source.step(drivers)
            if each_step:
                each_step()
            if finished:
                break
        cut_off += not finished
        played.append(finished.pop() if finished else source.abandon_episode())
        for driver in drivers.values():
            driver.restart()
        if each_episode:
            each_episode(len(played))
    if cut_off:
        message = (
            f"Evaluation stopped episodes at {max_steps:,} steps. eval_max_steps sets that. If the "
            "environment has no time limit, --env-arg max_episode_steps=N gives it one."
        )
        warnings.warn(message, RlctlWarning, stacklevel=2)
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
        {} if cut_off else source.report(),
    )
