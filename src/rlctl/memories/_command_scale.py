"""What `reward_scale="auto"` does to udrl's commands, so that the reward's units do not matter.

    desired return' = (desired return - level - rate * horizon) / unit

Commands stay in the user's units up to the network, in an exported policy too.
"""

import math
from typing import Any

from torch import Tensor

from rlctl.memories._reward_scale import Tally

_SIZE = 100.0  # of returns, in the units that the agent learns in
_REACH = 3.0  # the most sizes that a return may be from the centre, where rewards are sparse
_LIMIT = 100 * _SIZE  # which binds only a wild return
_ROUNDING = 1e-6
_SMALLEST_UNIT = 1e-37  # whose inverse float32 still holds

UNCHANGED = (0.0, 0.0, 1.0, math.inf)  # terms: the level, the rate, 1 / unit, and a limit


def rescaled(desired_return: Tensor, horizon: Tensor, terms: Tensor) -> Tensor:
    level, rate, factor, limit = terms[0:1], terms[1:2], terms[2:3], terms[3:4]
    return ((desired_return - level - rate * horizon) * factor).maximum(-limit).minimum(limit)


class Returns:
    """Counts the episodes that an agent has completed, and finds the terms for `rescaled`."""

    def __init__(self) -> None:
        self._returns, self._last_rewards = Tally(), Tally()
        self._lengths: list[int] = []  # the shortest and the longest
        self._is_on = True

    def add(self, total: float, last_reward: float, length: int) -> None:
        self._returns.add([total])
        self._last_rewards.add([last_reward])
        self._lengths = [min([length, *self._lengths]), max([length, *self._lengths])]

    def terms(self) -> tuple[float, float, float, float]:
        """Where episodes differ in length, the reward's zero has a meaning, and so it stays."""
        if not self._is_on:
            return UNCHANGED
        returns = self._returns.moments(self._returns.limit())
        length, longest = self._lengths
        varies = math.sqrt(returns.squares / returns.size) > _ROUNDING * abs(returns.mean)
        level = rate = centre = 0.0
        if length == longest and varies:
            centre = returns.mean
            last = self._last_rewards.moments(self._last_rewards.limit()).mean
            rate = (centre - last) / max(length - 1, 1)  # 0 for a reward that is all at the end
            level = centre - rate * length
        size = math.sqrt(returns.squares_about(centre) / returns.size)
        size = max(size, returns.farthest_from(centre) / _REACH)
        return level, rate, 1 / max(size / _SIZE, _SMALLEST_UNIT) if size else 1.0, _LIMIT

    def state_dict(self) -> dict[str, Any]:
        return {
            "returns": self._returns.state_dict(),
            "last_rewards": self._last_rewards.state_dict(),
            "lengths": list(self._lengths),
            "is_on": self._is_on,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._returns.load_state_dict(state["returns"])
        self._last_rewards.load_state_dict(state["last_rewards"])
        self._lengths, self._is_on = list(state["lengths"]), state["is_on"]

    @classmethod
    def state_when_off(cls) -> dict[str, Any]:
        """With this state, commands stay as they are for good."""
        return cls().state_dict() | {"is_on": False}
