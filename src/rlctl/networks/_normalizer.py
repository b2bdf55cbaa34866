"""The running mean and variance behind `normalize_obs`."""

from typing import Any

import numpy as np
import torch

from rlctl.networks._features import Features, Flat
from rlctl.networks._spaces import pick

# Folding observations in together costs a tenth of folding them in one by one.
_TOGETHER = 64


class Normalizer:
    """Keeps the statistics in float64, and writes them to the features that use them."""

    def __init__(self, features: Features) -> None:
        parts = [
            (path, part)
            for path, part in zip(features.paths, features.parts, strict=True)
            if isinstance(part, Flat) and part.normalized
        ]
        sizes = [len(part.mean) for _, part in parts]
        spans = [slice(sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]
        self._waiting = np.zeros((_TOGETHER, sum(sizes)))
        self._places = [
            [
                (path, row[span].reshape(pick(features.space, path).shape))
                for (path, _), span in zip(parts, spans, strict=True)
            ]
            for row in self._waiting
        ]
        self._moments = np.zeros((2, sum(sizes)))  # the mean, and the sum of squares about it
        self._inverse_std = np.ones(sum(sizes))
        self._copies = [
            (target, torch.from_numpy(source[span]))
            for (_, part), span in zip(parts, spans, strict=True)
            for target, source in (
                (part.mean, self._moments[0]),
                (part.inverse_std, self._inverse_std),
            )
        ]
        self._count = self._waiting_count = 0

    def add(self, obs: Any) -> None:
        for path, place in self._places[self._waiting_count]:
            place[...] = pick(obs, path) if path else obs
        self._waiting_count = waiting = self._waiting_count + 1
        if waiting == _TOGETHER or waiting >= self._count:
            self._fold()

    def _fold(self) -> None:
        rows = self._waiting[: self._waiting_count]
        mean, squares = self._moments
        centre = np.add.reduce(rows) / len(rows)  # `mean` and `var` would double a fold's cost
        variance = np.add.reduce((rows - centre) ** 2) / len(rows)
        shift, total = centre - mean, self._count + len(rows)
        squares += len(rows) * (variance + shift**2 * self._count / total)
        mean += shift * len(rows) / total
        self._count, self._waiting_count = total, 0
        std = np.sqrt(squares / total)
        # A feature that has not moved yet would otherwise be magnified beyond use when it does.
        self._inverse_std[...] = 1 / np.where(std > 1e-7 * np.abs(mean) + 1e-12, std, 1)
        for target, source in self._copies:
            target.copy_(source)

    def state_dict(self) -> dict[str, Any]:
        waiting = self._waiting[: self._waiting_count]
        return {"count": self._count, "moments": self._moments, "waiting": waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count, self._waiting_count = state["count"], len(state["waiting"])
        self._moments[...] = state["moments"]
        self._waiting[: self._waiting_count] = state["waiting"]
