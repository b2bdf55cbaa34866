"""What is behind `normalize_obs`: it gathers observations, and updates the features' scales."""

import warnings
from typing import Any

import numpy as np
import torch

from rlctl import _core
from rlctl._errors import RlctlWarning
from rlctl._spaces import name_of_part, pick
from rlctl.networks._features import Features
from rlctl.networks._moments import LARGEST, Array, GuardedMoments, Moments

# Folding observations in together costs a tenth of folding them in one by one.
_TOGETHER = 64
# After so many, a few more hardly move the statistics, and four times as many can wait.
_SETTLED = 4096
# Until then, a reading may only seem wild because so little has been seen.
_ENOUGH_TO_WARN = 512


class Normalizer:
    """Keeps the statistics in float64, and writes them to the features that use them."""

    _room = _TOGETHER

    def __init__(self, features: Features, kind: type[Moments] = Moments) -> None:
        parts = features.normalized_parts()
        sizes = [len(part.mean) for _, part in parts]
        spans = [slice(sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]
        self._waiting = np.zeros((self._room, sum(sizes)))
        self._places = [
            [
                (path, row[span].reshape(pick(features.space, path).shape))
                for (path, _), span in zip(parts, spans, strict=True)
            ]
            for row in self._waiting
        ]
        # Where the whole observation is one array, a row is filled in a third of the time.
        is_whole = [path for path, _ in parts] == [()]
        self._setters = [_core.setter(row[0][1]) for row in self._places if is_whole]
        self._moments = kind(sum(sizes))
        self._scales = np.zeros((2, sum(sizes)))
        self._copies = [
            (target, torch.from_numpy(source[span]))
            for (_, part), span in zip(parts, spans, strict=True)
            for target, source in zip((part.mean, part.inverse_std), self._scales, strict=True)
        ]
        self._waiting_count = 0

    def add(self, obs: Any) -> None:
        if self._setters:
            self._setters[self._waiting_count](obs)
        else:
            for path, place in self._places[self._waiting_count]:
                place[...] = pick(obs, path)
        self._waiting_count = waiting = self._waiting_count + 1
        count = self._moments.count
        if waiting == self._room or (count < _SETTLED and waiting >= min(count, _TOGETHER)):
            self._fold()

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
            warnings.warn(
                f"{self._name_of(column)} had a reading of about {value:.3g}, where the others are "
                f"near {self._moments.mean[column]:.3g}. Readings so far out are clipped, and left "
                "out of the normalisation unless they become common. Learning goes on.",
                RlctlWarning,
                stacklevel=1,
            )

    def _name_of(self, column: int) -> str:
        for path, place in self._places[0]:
            if column < place.size:
                index = ", ".join(map(str, np.unravel_index(column, place.shape)))
                return name_of_part(path) + f"[{index}]" * bool(index)
            column -= place.size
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
