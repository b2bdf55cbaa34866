"""Runs a recurrent layer over the steps that came before those of a batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rlctl._values import zeros
from rlctl.engine._recurrence import recurrence
from rlctl.memories._spec import MemorySpec
from rlctl.networks._recurrent import Recurrence

_SEQUENCES = 4  # of full length in a batch, at least; of short episodes there are more


def history_rows(settings: Any, n_step: int) -> int:
    return int(_SEQUENCES * max(settings.sequence_length + n_step, settings.batch_size))


def recalled(
    layer: Recurrence, features: Tensor, state: Tensor, starts: Tensor, longest: int
) -> Tensor:
    """The memory after each row. A row that `starts` goes on from its stored state."""
    terms = layer.terms(features, state)
    return recurrence(terms, layer.weights, starts, state[:, : layer.size], longest)


@dataclass(frozen=True)
class HistoryArrays:
    """What the buffer fills: cpp/buffers/histories.h says with what."""

    length: int
    obs: Any
    starts: NDArray[np.bool_]
    place: NDArray[np.int64]
    next_place: NDArray[np.int64]


class Histories:
    """The sequences behind a batch of replayed transitions."""

    def __init__(self, spec: MemorySpec, layer: Recurrence, settings: Any, n_step: int) -> None:
        self._layer, size, frames = layer, settings.batch_size, spec.features.frames
        self._longest = settings.sequence_length + n_step
        rows = history_rows(settings, n_step)
        obs = zeros(spec.observation_space, rows, *(frames,) * (frames > 1))
        places = (np.zeros(size, np.int64) for _ in range(2))
        self.arrays = HistoryArrays(settings.sequence_length, obs, np.ones(rows, bool), *places)

    def joined(self, batch: dict[str, Any], rows: dict[str, Any]) -> dict[str, Tensor]:
        """The batch's observations with their memories. Only the first passes a gradient on."""
        layer = self._layer
        memory = recalled(layer, rows["obs"], rows["state"], rows["starts"], self._longest)
        return {
            "obs": layer.joined(batch["obs"], memory[rows["place"]]),
            "next_obs": layer.joined(batch["next_obs"], memory[rows["next_place"]]).detach(),
        }


class Pieces:
    """A rollout's episodes, cut into pieces that a minibatch takes in their order."""

    def __init__(self, streams: NDArray[Any], successors: NDArray[Any], length: int) -> None:
        self._order = order = np.argsort(streams, kind="stable")
        begins, places = np.r_[True, successors[order[:-1]] != order[1:]], np.arange(len(order))
        cuts = (places - np.maximum.accumulate(places * begins)) % length == 0
        self._numbers = cuts.cumsum() - 1
        self.starts = np.empty_like(cuts)
        self.starts[order] = cuts

    def shuffled(self, random: np.random.Generator) -> NDArray[np.int64]:
        turns = random.permutation(self._numbers[-1] + 1)
        return self._order[np.argsort(turns[self._numbers], kind="stable")]
