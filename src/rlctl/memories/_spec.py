"""What every memory is built from, and the tensors of its batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from rlctl._errors import InputError
from rlctl._nested import leaves, map_leaves
from rlctl.engine._shared import Shared
from rlctl.envs._goals import Goals, with_equal_goals
from rlctl.networks._features import Features
from rlctl.networks._recurrent import Recurrence


@dataclass(frozen=True)
class MemorySpec:
    """What a memory is built from, beside the settings."""

    features: Features  # turns stored observations into what networks take
    action_space: Space[Any]  # of the agent's own actions: indices, or vectors between -1 and 1
    mask_size: int  # 0 where there are no masks
    num_envs: int
    device: torch.device
    seed: int
    trains: bool = True  # if not, nothing will be stored
    trajectories: bool = False  # whether batches have what `Batch` lists for them
    recurrence: Recurrence | None = None  # with one, an observation is a pair of itself and a state
    goals: Goals | None = None  # a goal environment's functions, where hindsight is on

    @property
    def observation_space(self) -> Space[Any]:
        """A mask is stored as part of its observation, so that a window finds the right one."""
        space = self.features.space
        if self.goals:
            space = with_equal_goals(space)
        if self.recurrence:
            space = spaces.Tuple([space, self.state_space])
        return (
            spaces.Tuple([space, spaces.MultiBinary(self.mask_size)]) if self.mask_size else space
        )

    @property
    def state_space(self) -> Space[Any]:
        return spaces.Box(-np.inf, np.inf, (self.recurrence.state_size if self.recurrence else 0,))

    def stored(self, obs: Any, mask: Any) -> Any:
        return (obs, mask.view(np.int8)) if self.mask_size else obs


def one_each(losses: Any, size: int, name: str) -> Tensor:
    """What a user's loss gave. Another shape would be stretched to fit, in silence."""
    if getattr(losses, "shape", None) != (size,):
        raise InputError(
            f"{name} must return one loss for each transition, as a tensor of shape "
            f"{(size,)}, not {tuple(getattr(losses, 'shape', [losses]))}."
        )
    return losses


class Sampled:
    """A buffer's batch of arrays, and tensors that follow them and stay in place."""

    def __init__(self, spec: MemorySpec, arrays: Any, names: list[str]) -> None:
        self._spec, self.arrays = spec, arrays
        fields = {name: getattr(arrays, name) for name in names}
        shared = map_leaves(lambda array: Shared(array, spec.device), fields, np.ndarray)
        self._tensors = map_leaves(lambda leaf: leaf.tensor, shared, Shared)
        self._apart = [leaf for leaf in leaves(shared, Shared) if leaf.apart]

    def upload(self) -> None:
        for leaf in self._apart:
            leaf.upload()

    def tensors(self) -> dict[str, Any]:
        """With features, masks and states for observations. Call it within a recorded function."""
        features, tensors = self._spec.features, dict(self._tensors)
        for name in [name for name in ("obs", "next_obs") if name in tensors]:
            if self._spec.mask_size:
                tensors[name], mask = tensors[name]
                newest = mask[:, -1] if features.frames > 1 else mask
                tensors[name.replace("obs", "mask")] = newest.bool()
            if self._spec.recurrence:
                tensors[name], state = tensors[name]
                tensors[name.replace("obs", "state")] = state[:, -1] if state.dim() > 2 else state
            tensors[name] = features(tensors[name])
        return tensors
