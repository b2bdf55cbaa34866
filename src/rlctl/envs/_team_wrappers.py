"""Wrappers of PettingZoo's interfaces, which need no PettingZoo."""

from collections.abc import Mapping
from typing import Any


class TeamWrapper:
    """Passes on whatever a subclass does not define."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name == "env":  # of a copy that is not filled in yet
            raise AttributeError(name)
        return getattr(self.env, name)


class TeamTimeLimit(TeamWrapper):
    """Truncates every agent's episode after so many steps."""

    def __init__(self, env: Any, limit: int) -> None:
        super().__init__(env)
        self._limit, self._steps = limit, 0

    @property
    def agents(self) -> Any:
        return self.env.agents if self._steps < self._limit else []

    def reset(self, *arguments: Any, **options: Any) -> Any:
        self._steps = 0
        return self.env.reset(*arguments, **options)

    def step(self, actions: Mapping[Any, Any]) -> Any:
        outcome = self.env.step(actions)
        self._steps += 1
        if self._steps < self._limit or not (isinstance(outcome, tuple) and len(outcome) == 5):
            return outcome
        return *outcome[:3], {**outcome[3], **dict.fromkeys(self.env.agents, True)}, outcome[4]


class GameTimeLimit(TeamWrapper):
    """Carries the number of moves after which rlctl truncates a game of turns."""

    def __init__(self, env: Any, limit: int) -> None:
        super().__init__(env)
        self.rlctl_step_limit = limit
