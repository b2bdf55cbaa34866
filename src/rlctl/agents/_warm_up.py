"""The random actions before the first update, held for as long as the environment is slow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl._nested import leaves
from rlctl.agents._actions import ActionRange
from rlctl.networks._moments import LARGEST

_PROBE = 250  # steps, each with an action of its own, in which the environment is timed


def _flat(obs: Any) -> NDArray[np.float64]:
    parts = [leaf.ravel() for leaf in leaves(obs, np.ndarray)]
    return np.concatenate(parts, dtype=np.float64).clip(-LARGEST, LARGEST)


class WarmUp:
    """Actions that change at each step cancel out in a slow system, such as a car in a valley.
    Actions that are held throw a quick one, such as a legged robot, on its back.

    So an action is held for a heavy-tailed time (Dabney et al., 2021), of at most the steps that
    the quickest number of the observation takes to change: 1 / (1 - its autocorrelation).
    """

    def __init__(
        self, actions: ActionRange, random: np.random.Generator, obs: Any, streams: int, most: int
    ) -> None:
        self._actions, self._random = actions, random
        self._longest, self._probed = most, 0
        self._latest = np.zeros((streams, _flat(obs).size))
        self._is_first = [True] * streams
        # Of each number: its mean, and the sums of squares about that and of its changes.
        self._moments = np.zeros((3, self._latest.shape[1]))
        self._held = np.zeros((streams, actions.size), np.float32)
        self._left = [0] * streams

    def reset(self, stream: int) -> None:
        self._is_first[stream], self._left[stream] = True, 0

    def choose(self, obs: Any, stream: int) -> NDArray[np.float32]:
        if self._probed < _PROBE:
            self._probe(_flat(obs), stream)
            return self._actions.random(self._random)
        if not self._left[stream]:
            self._held[stream] = self._actions.random(self._random)
            self._left[stream] = min(int(1 / (1 - self._random.random())), self._longest)
        self._left[stream] -= 1
        return self._held[stream].copy()  # type: ignore[no-any-return]

    def _probe(self, obs: NDArray[np.float64], stream: int) -> None:
        mean, squares, changes = self._moments
        self._probed += 1
        shift = obs - mean
        mean += shift / self._probed
        squares += shift * (obs - mean)
        if not self._is_first[stream]:
            changes += (obs - self._latest[stream]) ** 2
        self._latest[stream], self._is_first[stream] = obs, False
        if self._probed == _PROBE:
            times = 2 * squares[changes > 0] / changes[changes > 0]
            self._longest = max(1, int(times.min(initial=self._longest)))

    def state_dict(self) -> dict[str, Any]:
        return {
            "longest": self._longest,
            "probed": self._probed,
            "latest": self._latest,
            "is_first": list(self._is_first),
            "moments": self._moments,
            "held": self._held,
            "left": list(self._left),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._longest, self._probed = state["longest"], state["probed"]
        self._is_first, self._left = list(state["is_first"]), list(state["left"])
        self._latest[...], self._moments[...] = state["latest"], state["moments"]
        self._held[...] = state["held"]
