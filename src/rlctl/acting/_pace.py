"""Times how slowly an environment changes, from the first observations of a run."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from rlctl._nested import leaves
from rlctl._values import leaf_spaces
from rlctl.envs import Step
from rlctl.networks._normalizer import LARGEST

_OBSERVATIONS = 250
_WATCHED = 8  # environments, or among hundreds each would be seen only once
_SLOWEST = 1_000_000  # steps, which stands for an environment in which nothing has moved


class Pace:
    """Measures in `steps` how long the observation's quickest number takes to change.

    That is 1 / (1 - its correlation with itself a step later). Until it is known, it is 1.
    """

    def __init__(self, space: Space[Any], num_envs: int) -> None:
        self.steps, self._count = 1, 0
        size = sum(math.prod(leaf.shape) for _, leaf in leaf_spaces(space))
        self._latest = np.zeros((num_envs, size))
        self._is_first = [True] * num_envs
        # Of each number: its mean, and the sums of squares about that and of its changes.
        self._moments = np.zeros((3, self._latest.shape[1]))

    @property
    def is_known(self) -> bool:
        return self._count >= _OBSERVATIONS

    def add(self, step: Step) -> None:
        parts = [leaf.reshape(len(leaf), -1)[:_WATCHED] for leaf in leaves(step.obs, np.ndarray)]
        table = np.concatenate(parts, axis=1, dtype=np.float64).clip(-LARGEST, LARGEST)
        for row in step.first:
            self._is_first[row] = True
        for row, numbers in zip(step.rows, table, strict=False):
            if row < _WATCHED and not self.is_known:
                self._add(numbers, row)

    def _add(self, numbers: NDArray[np.float64], row: int) -> None:
        mean, squares, changes = self._moments
        self._count += 1
        shift = numbers - mean
        mean += shift / self._count
        squares += shift * (numbers - mean)
        if not self._is_first[row]:
            changes += (numbers - self._latest[row]) ** 2
        self._latest[row], self._is_first[row] = numbers, False
        if self.is_known:
            times = 2 * squares[changes > 0] / changes[changes > 0]
            self.steps = max(1, int(times.min(initial=_SLOWEST)))

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "count": self._count,
            "latest": self._latest,
            "is_first": list(self._is_first),
            "moments": self._moments,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self._count = state["steps"], state["count"]
        self._is_first = list(state["is_first"])
        self._latest[...], self._moments[...] = state["latest"], state["moments"]
