"""What a run's metrics say of how it went."""

from array import array
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl.envs._figures import Info, mean_figures
from rlctl.runs._rows import rows_of

Array = NDArray[np.float64]
_LATEST = 20


@dataclass(frozen=True)
class History:
    """A run's training episodes in order, and the sizes of its learned values and of its loss."""

    steps: Array  # at which each episode ended
    returns: Array
    lengths: Array
    values: Array
    losses: Array
    latest_info: Info
    evaluations: list[tuple[int, float]]  # the step of each, and its mean return

    @classmethod
    def of(cls, run: Path) -> "History":
        episodes, values, losses = array("d"), array("d"), array("d")
        infos: deque[Any] = deque(maxlen=_LATEST)
        evaluated = []
        for row in rows_of(run, ["episode", "train", "eval"]):
            if row["event"] == "eval":
                evaluated.append((row["step"], row["return_mean"]))
                continue
            if row["event"] == "episode":
                episodes.extend((row["step"], row["return"], row["length"]))
                infos.append(row.get("info"))
                continue
            agents = row["agents"].values() if "agents" in row else [row]
            for name, sizes in (("q", values), ("loss", losses)):
                if found := [abs(each[name]) for each in agents if name in each]:
                    sizes.append(max(found))
        steps, returns, lengths = np.array(episodes).reshape(-1, 3).T
        sizes_so_far = np.array(values), np.array(losses)
        return cls(steps, returns, lengths, *sizes_so_far, mean_figures(infos), evaluated)

    @property
    def latest_returns(self) -> list[float]:
        return self.returns[-_LATEST:].tolist()

    def between(self, start: float, end: float) -> Array:
        """The returns of the episodes that ended within these steps."""
        return self.returns[(start < self.steps) & (self.steps <= end)]
