"""Real inputs from all through a run, which an export is later checked on."""

from typing import Any

from torch import Tensor

from rlctl._nested import leaves, map_leaves
from rlctl.learning._roster import Roster
from rlctl.training._loop import Loop, Tracker

_MOST = 16


class Samples(Tracker):
    """Keeps 8 to 16 of each agent's inputs, evenly spread however long the run becomes."""

    def __init__(self, roster: Roster) -> None:
        self._agents = roster.agents
        self.kept: dict[str, list[Any]] = {}
        self.due = self._gap = 1

    def take(self) -> None:
        for name, inputs in self._inputs().items():
            if self._agents[name].steps:
                sample = map_leaves(lambda tensor: tensor.to("cpu", copy=True), inputs, Tensor)
                self.kept.setdefault(name, []).append(sample)

    def run(self, loop: Loop) -> None:
        self.take()
        if any(len(samples) > _MOST for samples in self.kept.values()):
            self.kept = {name: samples[::2] for name, samples in self.kept.items()}
            self._gap *= 2
        self.due = loop.step + self._gap

    def _inputs(self) -> dict[str, Any]:
        """The first row of what each agent was last shown."""
        pairs = {name: (each.inputs.obs, each.inputs.mask) for name, each in self._agents.items()}
        return map_leaves(lambda tensor: tensor[:1], pairs, Tensor)

    def state_dict(self) -> dict[str, Any]:
        # The latest inputs too, as a sample may be due before an agent has acted again.
        return {"due": self.due, "gap": self._gap, "inputs": list(leaves(self._inputs(), Tensor))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.due, self._gap = state["due"], state["gap"]
        latest = leaves(self._inputs(), Tensor)
        for tensor, saved in zip(latest, state.get("inputs", ()), strict=False):
            tensor.copy_(saved)
