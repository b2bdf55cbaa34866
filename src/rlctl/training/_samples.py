"""Real inputs from all through a run, which an export is later checked on."""

from typing import Any

from torch import Tensor

from rlctl._nested import map_leaves
from rlctl.training._loop import Loop, Tracker

_MOST = 16


class Samples(Tracker):
    """Keeps between half of `_MOST` and all of it, evenly spread however long the run becomes."""

    def __init__(self) -> None:
        self.kept: dict[str, list[Any]] = {}
        self.due = self._gap = 1

    def run(self, loop: Loop) -> None:
        for name, agent in loop.team.learners.items():
            if agent.steps:
                inputs = (agent.inputs.obs, agent.inputs.mask)
                sample = map_leaves(lambda tensor: tensor.to("cpu", copy=True), inputs, Tensor)
                self.kept.setdefault(name, []).append(sample)
        if any(len(samples) > _MOST for samples in self.kept.values()):
            self.kept = {name: samples[::2] for name, samples in self.kept.items()}
            self._gap *= 2
        self.due = loop.step + self._gap

    def state_dict(self) -> dict[str, Any]:
        return {"due": self.due, "gap": self._gap}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.due, self._gap = state["due"], state["gap"]
