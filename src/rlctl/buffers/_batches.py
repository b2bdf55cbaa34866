"""What sampling returns. The extension makes the fields in the order in which they stand here."""

from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Self

import numpy as np

from rlctl._nested import leaves, map_leaves


def zeroed(values: list[Any]) -> list[Any]:
    for array in leaves(values, np.ndarray):
        array.fill(0)
    return values


@dataclass(slots=True, eq=False)
class _Arrays:
    """A dataclass of arrays that can become torch tensors."""

    def to_torch(self, device: Any = None) -> Self:
        """The same batch as torch tensors. On the CPU they share this batch's memory."""
        import torch

        tensor = partial(torch.as_tensor, device=device)
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return type(self)(**map_leaves(tensor, values, (np.ndarray, torch.Tensor)))


@dataclass(slots=True, eq=False)
class Batch(_Arrays):
    """Transitions, one a row. A Dict or Tuple space gives a dict or tuple of arrays.

    The target of a value is `reward + discount * value(next_obs)`, whatever ended the window.
    """

    obs: Any
    action: Any
    reward: Any
    """float32: the discounted sum over the window of up to `n_step` steps."""
    next_obs: Any
    """The observation after the window."""
    discount: Any
    """float32: gamma to the power of the steps really taken, or 0 after termination."""
    weight: Any
    """float32: 1, an importance weight, or 0 for padding."""
    id: Any
    """int64: the number of transitions added before this one."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Of the window's first step."""
    steps: Any = None
    """int64: the window's length. This and the fields below need `trajectory=True`."""
    next_action: Any = None
    """The action taken at `next_obs`; where there was none, the window's last action."""
    has_next_action: Any = None


@dataclass(slots=True, eq=False)
class SequenceBatch(_Arrays):
    """Consecutive single steps, shaped (batch, length, ...). `weight` is shaped (batch,)."""

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    discount: Any
    weight: Any
    id: Any
    mask: Any
    """bool: False past the episode's end, where `id` is -1 and the other fields are 0."""
    extras: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class EpisodeBatch(_Arrays):
    """Steps of stored episodes, one a row."""

    obs: Any
    action: Any
    horizon: Any
    """int64: the steps left, this one included."""
    return_to_go: Any
    """float32: the undiscounted sum of this step's reward and the later ones."""
