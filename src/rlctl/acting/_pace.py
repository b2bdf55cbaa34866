"""Times how slowly an environment changes, from the first observations of a run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl._nested import leaves
from rlctl.networks._moments import LARGEST

_OBSERVATIONS = 250
_SLOWEST = 1_000_000  # steps, which stands for an environment in which nothing has moved


def _flat(obs: Any) -> NDArray[np.float64]:
    parts = [leaf.ravel() for leaf in leaves(obs, np.ndarray)]
    return np.concatenate(parts, dtype=np.float64).clip(-LARGEST, LARGEST)


class Pace:
    """`steps` is how long the observation's quickest number takes to change.

    That is 1 / (1 - its correlation with itself a step later). Until it is known, it is 1.
    """

    def __init__(self, obs: Any, streams: int) -> None:
        self.steps, self._count = 1, 0
        self._latest = np.zeros((streams, _flat(obs).size))
        self._is_first = [True] * streams
        # Of each number: its mean, and the sums of squares about that and of its changes.
        self._moments = np.zeros((3, self._latest.shape[1]))

    @property
    def is_known(self) -> bool:
        return self._count >= _OBSERVATIONS

    def reset(self, stream: int) -> None:
        self._is_first[stream] = True

    def add(self, obs: Any, stream: int) -> None:
        numbers = _flat(obs)
        mean, squares, changes = self._moments
        self._count += 1
        shift = numbers - mean
        mean += shift / self._count
        squares += shift * (numbers - mean)
        if not self._is_first[stream]:
            changes += (numbers - self._latest[stream]) ** 2
        self._latest[stream], self._is_first[stream] = numbers, False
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
