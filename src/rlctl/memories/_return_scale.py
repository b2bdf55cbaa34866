"""What `reward_scale="auto"` does for a rollout: the critic learns standardised returns."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl.memories._reward_scale import WITNESSES, Tally

Array = NDArray[np.float64]
_PACE = 0.1  # the weight of each rollout, once there have been enough


class ReturnScale:
    """A value is `mean + spread * output`. Both follow the returns of the latest rollouts."""

    def __init__(self) -> None:
        self.mean = self.spread = 0.0
        self._rollouts, self._gamma = 0, -1.0
        self._going, self._ending = Tally(), Tally()

    def tamed(self, rewards: Array, terminated: NDArray[np.bool_], gamma: float) -> Array:
        """A rollout's rewards, with a wild one cut down to size."""
        for tally, some in (
            (self._going, rewards[~terminated]),
            (self._ending, rewards[terminated]),
        ):
            tally.add(some[np.argsort(np.abs(some))[-WITNESSES:]].tolist())
        limit = self._going.limit(beside=self._ending.largest)
        limits = np.where(terminated, max(limit, self._ending.limit()), limit)
        rewards = rewards.clip(-limits, limits)
        if gamma != self._gamma:  # The critic knows nothing of such values yet, so all are equal.
            used = np.where(terminated, 1, 1 - gamma).sum()
            self.mean, self.spread = float(rewards.sum() / used) if used else 0.0, 0.0
            self._rollouts, self._gamma = 0, gamma
        return rewards

    def values(self, outputs: Array) -> Array:
        return self.mean + self.spread * outputs

    def targets(self, returns: Array) -> Array:
        """Takes in a rollout's returns, and gives the outputs that stand for them from now on."""
        self._rollouts += 1
        share = max(1 / self._rollouts, _PACE)
        shift = float(returns.mean()) - self.mean
        variance = (1 - share) * (self.spread**2 + share * shift**2) + share * float(returns.var())
        self.mean, self.spread = self.mean + share * shift, math.sqrt(variance)
        return standardised(returns - self.mean, self.spread, self.mean)

    def state_dict(self) -> dict[str, Any]:
        tallies = {"going": self._going.state_dict(), "ending": self._ending.state_dict()}
        moments = {"mean": self.mean, "spread": self.spread, "rollouts": self._rollouts}
        return {**moments, "gamma": self._gamma, **tallies}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.mean, self.spread, self._rollouts = state["mean"], state["spread"], state["rollouts"]
        self._gamma = state["gamma"]
        self._going.load_state_dict(state["going"])
        self._ending.load_state_dict(state["ending"])


def standardised(deviations: Array, spread: float, level: float) -> Array:
    """Zeros where the spread is only the rounding of numbers near `level`."""
    return deviations / spread if spread > 1e-12 * abs(level) else np.zeros_like(deviations)
