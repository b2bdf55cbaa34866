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
        self._parts = [
            (path, part)
            for path, part in zip(features.paths, features.parts, strict=True)
            if isinstance(part, Flat) and part.normalized
        ]
        sizes = [len(part.mean) for _, part in self._parts]
        self._spans = [slice(sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]
        self._waiting = np.zeros((_TOGETHER, sum(sizes)))
        self._places = [
            [
                (path, row[span].reshape(pick(features.space, path).shape))
                for (path, _), span in zip(self._parts, self._spans, strict=True)
            ]
            for row in self._waiting
        ]
        self._moments = np.zeros((2, sum(sizes)))  # the mean, and the sum of squares about it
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
        shift, total = rows.mean(axis=0) - mean, self._count + len(rows)
        squares += len(rows) * (rows.var(axis=0) + shift**2 * self._count / total)
        mean += shift * len(rows) / total
        self._count, self._waiting_count = total, 0
        std = np.sqrt(squares / total)
        # A feature that has not moved yet would otherwise be magnified beyond use when it does.
        inverse_std = 1 / np.where(std > 1e-7 * np.abs(mean) + 1e-12, std, 1)
        for (_, part), span in zip(self._parts, self._spans, strict=True):
            part.mean.copy_(torch.from_numpy(mean[span]))
            part.inverse_std.copy_(torch.from_numpy(inverse_std[span]))

    def state_dict(self) -> dict[str, Any]:
        waiting = self._waiting[: self._waiting_count]
        return {"count": self._count, "moments": self._moments, "waiting": waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count, self._waiting_count = state["count"], len(state["waiting"])
        self._moments[...] = state["moments"]
        self._waiting[: self._waiting_count] = state["waiting"]
