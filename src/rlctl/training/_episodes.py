"""Plays whole episodes with fixed policies, and sums them up."""

import statistics
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rlctl._errors import RlctlWarning
from rlctl.agents._policy import after_step
from rlctl.deploy._player import Command, Player
from rlctl.envs import World


@dataclass(frozen=True)
class Evaluation:
    """For several agents a return is the mean over them, and `agents` has each one's own mean."""

    step: int  # of training, when the policy was as evaluated
    returns: list[float]
    lengths: list[int]
    cut_off: int = 0  # episodes that were stopped at eval_max_steps
    agents: dict[str, float] | None = None
    command: Command | None = None
    details: dict[str, Any] = field(default_factory=dict)  # the environment's own, as `kpis`

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def return_mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def return_std(self) -> float:
        return statistics.pstdev(self.returns)


class _Driver:
    def __init__(self, player: Player, command: Command | None) -> None:
        self._player, self._first_command = player, command or player.command
        self.restart()

    def restart(self) -> None:
        self._player.reset()
        self._command = self._first_command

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
    world: World,
    players: Mapping[str, Player],
    *,
    step: int,
    episodes: int,
    max_steps: int,
    command: Command | None = None,
    each_step: Callable[[], None] | None = None,
) -> Evaluation:
    drivers = {name: _Driver(player, command) for name, player in players.items()}
    played, cut_off, finished = [], 0, world.finished
    for _ in range(episodes):
        for _ in range(max_steps):
            world.step(drivers)
            if each_step:
                each_step()
            if finished:
                break
        cut_off += not finished
        played.append(finished.pop() if finished else world.abandon_episode())
        for driver in drivers.values():
            driver.restart()
    if cut_off:
        message = f"Evaluation stopped episodes at {max_steps:,} steps. eval_max_steps sets that."
        warnings.warn(message, RlctlWarning, stacklevel=2)
    shares = [episode.by_agent for episode in played if episode.by_agent]
    names = [name for name in players if any(name in share for share in shares)]
    return Evaluation(
        step,
        [episode.total for episode in played],
        [episode.length for episode in played],
        cut_off,
        {n: statistics.fmean(s[n] for s in shares if n in s) for n in names} or None,
        command or next(iter(players.values())).command,
        {} if cut_off else world.report(),
    )
