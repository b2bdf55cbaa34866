"""Figures that a recorded update reports, averaged without leaving the tape or the device."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlctl import _core
from rlctl._errors import InputError, RunError
from rlctl.engine._libraries import unfollowed
from rlctl.engine._shared import Shared

_MOST = 16
_LARGEST = 1e30  # so that a sum of them stays within float32


class Figures:
    """The running mean of each figure that updates report."""

    def __init__(self, device: torch.device) -> None:
        self._names: list[str] = []
        self._totals = Shared.zeros((_MOST, 2), device)  # a sum and a count for each name

    @torch.no_grad()
    def add(self, name: str, value: Tensor) -> None:
        totals = self._totals.tensor[self._row(name)]
        totals[0].add_(value.mean() if value.dim() else value)
        totals[1].add_(1)

    def note(self, figures: dict[str, float]) -> None:
        """The same for numbers, outside a recorded function."""
        totals = self._totals.get()
        for name, value in figures.items():
            totals[self._row(name)] += (min(max(value, -_LARGEST), _LARGEST), 1)
        self._totals.upload()

    @unfollowed  # or each new name would cost a second trace
    def _row(self, name: str) -> int:
        """A name keeps its row for good, since tapes write to it."""
        if name not in self._names:
            if len(self._names) == _MOST:
                raise InputError(f"An agent can report at most {_MOST} figures.")
            self._names.append(name)
        return self._names.index(name)

    def check(self, step: int, wait: bool = False) -> None:
        """Stop at a NaN or infinity. Only with `wait` is a GPU's latest work looked at."""
        totals = self._totals.get() if wait else self._totals.array
        if not _core.all_finite(totals):
            pairs = zip(self._names, totals[:, 0], strict=False)
            faults = {name: total for name, total in pairs if not math.isfinite(total)}
            name = "loss" if "loss" in faults else next(iter(faults))
            raise RunError(
                f"At step {step:,}, {name} is {faults[name]}: learning has diverged. Try a lower "
                "lr, max_grad_norm=10, or normalize_obs=true."
            )

    def take(self) -> dict[str, float]:
        """The means since the last time."""
        totals = zip(self._names, self._totals.get().tolist(), strict=False)
        means = {name: total / count for name, (total, count) in totals if count}
        self._totals.set(0)
        return means

    def state_dict(self) -> dict[str, Any]:
        return {"names": self._names, "totals": self._totals.get()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        totals = np.zeros_like(self._totals.array)
        for name, saved in zip(state["names"], state["totals"], strict=False):
            totals[self._row(name)] = saved
        self._totals.set(totals)
