"""Whether a goal ends an episode, for an environment that has no compute_terminated."""

import math
from typing import Any

from numpy.typing import NDArray

_ROUNDING = 1e-6


class GoalEndings:
    """Goes by a step's shortfall: how much less it pays than standing on the goal would.

    Episodes that ended nearer to the goal than any step that went on ended because of it. Until
    one has, a sparse reward's goal is taken to end them, as most do.
    """

    def __init__(self) -> None:
        self._nearest, self._farthest = math.inf, -math.inf  # of the steps that went on
        self._ended: float | None = None  # the largest shortfall of those that the goal ended

    def add(self, shortfalls: NDArray[Any], terminated: NDArray[Any]) -> None:
        going = shortfalls[~terminated].tolist()
        self._nearest = min([self._nearest, *going])
        self._farthest = max([self._farthest, *going])
        ended = shortfalls[terminated].tolist() + ([] if self._ended is None else [self._ended])
        self._ended = max((x for x in ended if x < self._nearest - 2 * _ROUNDING), default=None)

    @property
    def limit(self) -> float | None:
        """The shortfall up to which a step ends its episode, if there is one."""
        if self._ended is not None:
            return self._ended + _ROUNDING
        is_sparse = self._farthest <= self._nearest + _ROUNDING
        return _ROUNDING if is_sparse and self._nearest > 2 * _ROUNDING else None

    def state_dict(self) -> dict[str, Any]:
        return {"going": [self._nearest, self._farthest], "ended": self._ended}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        (self._nearest, self._farthest), self._ended = state["going"], state["ended"]
