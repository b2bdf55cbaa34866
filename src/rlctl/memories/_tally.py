"""The mean, spread and range of a stream of numbers, which a few wild ones cannot ruin."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# A size is ordinary once this many numbers have reached it. Until then a number counts as at most
# _WILD times the ordinary size.
_WITNESSES = 5
_WILD = 100.0


class Moments(NamedTuple):
    size: int = 0
    mean: float = 0.0
    squares: float = 0.0  # the sum of squares about the mean
    low: float = math.inf
    high: float = -math.inf

    def joined(self, other: "Moments") -> "Moments":
        if not other.size:
            return self
        size, shift = self.size + other.size, other.mean - self.mean
        share = other.size / size
        return Moments(
            size,
            self.mean + shift * share,
            self.squares + other.squares + shift * shift * self.size * share,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    def squares_about(self, point: float) -> float:
        return self.squares + self.size * (self.mean - point) ** 2

    def farthest_from(self, point: float) -> float:
        return max(self.high - point, point - self.low) if self.size else 0.0


def _moments_of(numbers: Sequence[float]) -> Moments:
    if not numbers:
        return Moments()
    mean = math.fsum(numbers) / len(numbers)
    deviations = np.array(numbers) - mean
    return Moments(len(numbers), mean, float(deviations @ deviations), min(numbers), max(numbers))


class Tally:
    """Holds the largest numbers apart from the rest, so that it can judge them afresh."""

    def __init__(self) -> None:
        self.largest: list[float] = []  # by size, upwards
        self._rest = Moments()

    def add(self, numbers: Sequence[float]) -> None:
        ordered = sorted([*self.largest, *numbers], key=abs)
        self.largest = ordered[-_WITNESSES:]
        self._rest = self._rest.joined(_moments_of(ordered[:-_WITNESSES]))

    def limit(self, beside: Sequence[float] = ()) -> float:
        """The size beyond which a number is wild. Those `beside` it can vouch for one too."""
        sizes = sorted(abs(number) for number in (*self.largest, *beside) if number)
        return _WILD * sizes[-_WITNESSES:][0] if sizes else 0.0

    def moments(self, limit: float) -> Moments:
        tamed = [min(max(number, -limit), limit) for number in self.largest]
        return self._rest.joined(_moments_of(tamed))

    def state_dict(self) -> dict[str, Any]:
        return {"largest": list(self.largest), "rest": list(self._rest)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.largest, self._rest = list(state["largest"]), Moments(*state["rest"])
