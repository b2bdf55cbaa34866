"""What is behind `normalize_obs`: running statistics that wild readings cannot ruin."""

import math
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlctl import _core
from rlctl._errors import warn
from rlctl._nested import map_leaves
from rlctl._values import name_of_part, pick
from rlctl.networks._features import Features

# Folding observations in together costs a tenth of folding them in one by one.
_TOGETHER = 64
# After so many, a few more hardly move the statistics, and four times as many can wait.
_SETTLED = 4096
# Until then, a reading may only seem wild because so little has been seen.
_ENOUGH_TO_WARN = 512

Array = NDArray[Any]

# How far from the ordinary readings a wild one lies, in widths of their range. Wild ones are kept
# apart by these distances, so that 1e30 stays out when a level that has jumped is let in.
_DISTANCES = np.array([50, 1e3, 1e8])
# Those at one distance are ordinary after all, once there are so many, and this share besides.
_BURST, _SHARES = 64, np.array([[0.01], [0.1], [0.1]])
# A column's range is a yardstick once it has changed within so many batches, or often in the first.
_CHANGES = 8
LARGEST = 3e38  # about the most that float32 holds


def _has_moved(spread: Array, level: Array) -> Array:
    """Whether a column varies by more than rounding explains."""
    return spread > 1e-7 * np.abs(level) + 1e-12


def _summary(rows: Array, chosen: Array | None = None) -> tuple[Any, Array, Array]:
    """Each column's count, mean and variance."""
    if chosen is None:
        centre = np.add.reduce(rows) / len(rows)  # `mean` and `var` would double a fold's cost
        return len(rows), centre, np.add.reduce((rows - centre) ** 2) / len(rows)
    count = np.count_nonzero(chosen, axis=0)
    centre = np.add.reduce(rows * chosen) / np.maximum(count, 1)
    return count, centre, np.add.reduce(((rows - centre) * chosen) ** 2) / np.maximum(count, 1)


def _merge(moments: Array, had: Any, count: Any, centre: Array, variance: Array) -> Any:
    """Adds readings to the mean and the sum of squares of `had` others. Returns the new count."""
    mean, squares = moments
    shift, total = centre - mean, had + count
    divisor = np.maximum(total, 1)
    squares += count * (variance + shift**2 * had / divisor)
    mean += shift * count / divisor
    return total


class Moments:
    """The running mean and variance of each column. `values` and `count` are all of the state."""

    def __init__(self, size: int, rows: int = 2) -> None:
        self.count = 0
        self.values = np.zeros((rows, size))
        self.mean, self._squares = self._moments = self.values[:2]

    def add(self, rows: Array) -> None:
        self.count = _merge(self._moments, self.count, *_summary(rows))

    def inverse_std(self) -> Array:
        std = np.sqrt(self._squares / self._counts())
        # A feature that has not moved yet would otherwise be magnified beyond use when it does.
        return 1 / np.where(_has_moved(std, self.mean), std, 1)

    def _counts(self) -> Any:
        return self.count


class GuardedMoments(Moments):
    """The moments of ordinary readings. Wild ones are summed apart, and join if they are common.

    The first rows added must be enough to tell which of them are wild.
    """

    def __init__(self, size: int) -> None:
        super().__init__(size, rows=6 + 3 * len(_DISTANCES))
        self._ordinary, self._low, self._high, self._changes = self.values[2:6]
        self._apart = self.values[6:].reshape(len(_DISTANCES), 3, size)  # mean, squares, count

    def add(self, rows: Array) -> None:
        if not self.count:
            trimmed = len(rows) // 8
            ranked = np.sort(rows.clip(-LARGEST, LARGEST), axis=0)
            self._low[...], self._high[...] = ranked[trimmed], ranked[-1 - trimmed]
            self._changes += _CHANGES * (self._high > self._low)
        self.count += len(rows)
        least, most = np.minimum.reduce(rows), np.maximum.reduce(rows)
        self._changes += most > least
        beyond = np.maximum(self._low - least, most - self._high)
        if np.count_nonzero(beyond > 0):
            if np.count_nonzero(beyond > _DISTANCES[0] * self._width()):
                self._sort_out(rows.clip(-LARGEST, LARGEST))
                return self._admit()
            self._widen(least, most)
            if np.count_nonzero(self._apart[:, 2]):
                self._admit()
        self._ordinary[...] = _merge(self._moments, self._ordinary, *_summary(rows))

    def values_like(self, count: int, plain: Array) -> Array:
        """Its `values`, had it been given what `Moments` with these was, and found nothing wild."""
        mean, squares = plain
        values, reach = np.zeros_like(self.values), 3 * np.sqrt(squares / max(count, 1))
        values[:5] = mean, squares, np.full_like(mean, count), mean - reach, mean + reach
        values[5] = _CHANGES * (reach > 0)
        return values

    def wild_reading(self, latest: Array) -> tuple[int, float] | None:
        """A column that has had wild readings and is back to ordinary ones, and their mean."""
        if not np.count_nonzero(self._apart[:, 2]):
            return None
        held = (self._apart[:, 2] > 0) & (self._distance(latest) <= _DISTANCES[0])
        # Where little else has happened, only the farthest are surely no event of the task.
        held[:-1] &= self._moves()
        for means, columns in zip(self._apart[::-1, 0], held[::-1], strict=True):
            for column in np.flatnonzero(columns):
                return int(column), float(means[column])
        return None

    def _counts(self) -> Any:
        return self._ordinary

    def _moves(self) -> Array:
        return (self._changes >= _CHANGES) & _has_moved(self._high - self._low, self._high)

    def _width(self) -> Array:
        """A column that has hardly moved has only its size to go by."""
        size = np.maximum(np.maximum(self._high, -self._low), 1)
        return np.where(self._moves(), self._high - self._low, size)

    def _distance(self, readings: Array) -> Array:
        return np.maximum(self._low - readings, readings - self._high) / self._width()

    def _widen(self, low: Array, high: Array, columns: Any = True) -> None:
        np.minimum(self._low, low, out=self._low, where=columns)
        np.maximum(self._high, high, out=self._high, where=columns)

    def _sort_out(self, rows: Array) -> None:
        grades = np.searchsorted(_DISTANCES, self._distance(rows))
        for grade, apart in enumerate(self._apart, start=1):
            apart[2] = _merge(apart[:2], apart[2], *_summary(rows, grades == grade))
        ordinary = grades == 0
        self._ordinary[...] = _merge(self._moments, self._ordinary, *_summary(rows, ordinary))
        self._widen(
            rows.min(axis=0, where=ordinary, initial=np.inf),
            rows.max(axis=0, where=ordinary, initial=-np.inf),
        )

    def _admit(self) -> None:
        """Lets in those that have become common, or that the ordinary ones have come near to."""
        for apart, most in zip(self._apart, _BURST + _SHARES * self.count, strict=True):
            mean, squares, count = apart
            variance = squares / np.maximum(count, 1)
            low, high = mean - np.sqrt(variance), mean + np.sqrt(variance)
            is_near = np.maximum(self._distance(low), self._distance(high)) <= _DISTANCES[0]
            # A column of zeros but for rare events has nothing to lose by measuring the events.
            recurs = (count > 1) & ~self._moves() & (self._distance(mean) <= _DISTANCES[-1])
            joins = (count > 0) & (is_near | recurs | (count > most))
            if np.count_nonzero(joins):
                joining = count * joins
                self._ordinary[...] = _merge(self._moments, self._ordinary, joining, mean, variance)
                self._widen(low, high, joins)
                apart[:, joins] = 0


class Normalizer:
    """Gathers observations, and writes their statistics to the features that use them."""

    _room = _TOGETHER

    def __init__(self, features: Features, kind: type[Moments] = Moments) -> None:
        parts = features.normalized_parts()
        edges = [0, *accumulate(len(part.mean) for _, part in parts)]
        self._waiting = np.zeros((self._room, edges[-1]))
        self._moments = kind(edges[-1])
        self._scales = np.zeros((2, edges[-1]))
        self._shapes = [(path, pick(features.space, path).shape) for path, _ in parts]
        self._writers = []
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []
        for (path, part), (start, stop) in zip(parts, pairwise(edges), strict=True):
            self._writers.append((path, _core.block_writer(self._waiting, start, stop - start)))
            mean, inverse_std = map(torch.from_numpy, self._scales[:, start:stop])
            self._copies += [(part.mean, mean), (part.inverse_std, inverse_std)]
        self._waiting_count = 0
        self._pooled: tuple[str, str] | None = None

    def pool(self, one: str, other: str) -> None:
        """Two parts of a Dict get the statistics of both, since each may stand in for the other."""
        self._pooled = (one, other) if self._writers else None

    def add(self, obs: Any, rows: int) -> None:
        if self._pooled:
            one, other = self._pooled
            self._add(obs | {one: obs[other], other: obs[one]}, rows)
        self._add(obs, rows)

    def _add(self, obs: Any, rows: int) -> None:
        """The statistics do not depend on how the observations are split into calls."""
        while rows:
            start, count = self._waiting_count, self._moments.count
            room = (
                self._room - start if count >= _SETTLED else max(min(count, _TOGETHER) - start, 1)
            )
            for path, write in self._writers:
                values = pick(obs, path) if path else obs
                write(values[:room] if rows > room else values, start)
            if rows < room:
                self._waiting_count += rows
                return
            self._waiting_count += room
            self._fold()
            obs, rows = map_leaves(itemgetter(slice(room, None)), obs, np.ndarray), rows - room

    def _fold(self) -> None:
        self._moments.add(self._waiting[: self._waiting_count])
        self._waiting_count = 0
        self._publish(self._moments)

    def _publish(self, moments: Moments) -> None:
        self._scales[0], self._scales[1] = moments.mean, moments.inverse_std()
        for target, source in self._copies:
            target.copy_(source)

    def state_dict(self) -> dict[str, Any]:
        moments, waiting = self._moments, self._waiting[: self._waiting_count]
        return {"count": moments.count, "moments": moments.values, "waiting": waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._moments.count, self._waiting_count = state["count"], len(state["waiting"])
        self._moments.values[...] = state["moments"]
        self._waiting[: self._waiting_count] = state["waiting"]


class GuardedNormalizer(Normalizer):
    """Leaves wild readings out of the statistics, and says so once."""

    _moments: GuardedMoments
    _room = 4 * _TOGETHER

    def __init__(self, features: Features) -> None:
        super().__init__(features, GuardedMoments)
        self._has_warned = False

    def _fold(self) -> None:
        waiting = self._waiting_count
        if waiting == _TOGETHER or self._moments.count:
            super()._fold()
            if not self._has_warned and self._moments.count >= _ENOUGH_TO_WARN:
                self._warn_of_wild_reading(latest=self._waiting[waiting - 1])
        elif waiting.bit_count() == 1:
            # The first readings wait until there are enough of them to judge each by the others.
            for_now = Moments(self._waiting.shape[1])
            for_now.add(self._waiting[:waiting].clip(-LARGEST, LARGEST))
            self._publish(for_now)

    def _warn_of_wild_reading(self, latest: Array) -> None:
        if found := self._moments.wild_reading(latest):
            column, value = found
            self._has_warned = True
            warn(
                f"{self._name_of(column)} had a reading of about {value:.3g}, where the others are "
                f"near {self._moments.mean[column]:.3g}. Readings so far out are clipped, and left "
                "out of the normalisation unless they become common. Learning goes on."
            )

    def _name_of(self, column: int) -> str:
        for path, shape in self._shapes:
            if column < math.prod(shape):
                index = ", ".join(map(str, np.unravel_index(column, shape)))
                return name_of_part(path) + f"[{index}]" * bool(index)
            column -= math.prod(shape)
        raise IndexError(column)

    def fitted(self, state: Any) -> Any:
        """A plain normalizer's state as one of its own. Anything else is left to be judged."""
        is_plain = isinstance(state, dict) and state.keys() == {"count", "moments", "waiting"}
        if not is_plain or np.shape(state["moments"]) != self._scales.shape:
            return state
        moments = self._moments.values_like(state["count"], np.asarray(state["moments"]))
        return state | {"moments": moments, "has_warned": False}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"has_warned": self._has_warned}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._has_warned = state["has_warned"]
