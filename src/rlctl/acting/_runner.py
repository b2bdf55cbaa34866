"""The tensors that an acting network reads: the current observation and action mask."""

from collections.abc import Callable
from itertools import dropwhile
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from rlctl._errors import InputError
from rlctl._nested import leaves, map_leaves
from rlctl._spaces import leaf_spaces, map_space, pick
from rlctl.buffers import FrameStack
from rlctl.engine._shared import Shared
from rlctl.networks._features import Features


class Slot:
    """Room for one observation, or one stack of them, as `value` and as a `batch` of one."""

    def __init__(self, space: Space[Any], device: torch.device, frames: int = 1) -> None:
        stack = (frames,) if frames > 1 else ()
        shared = map_space(lambda s: Shared.zeros((1, *stack, *s.shape), device, s.dtype), space)
        self.batch = map_leaves(lambda leaf: leaf.tensor, shared, Shared)
        self.value = map_leaves(lambda leaf: leaf.array[0, ...], shared, Shared)
        paths = [path for path, _ in leaf_spaces(space)]
        self._leaves = list(zip(paths, leaves(shared, Shared), strict=True))
        self.set = shared.set if isinstance(shared, Shared) else self._set_nested

    def _set_nested(self, obs: Any) -> None:
        for path, leaf in self._leaves:
            leaf.set(pick(obs, path))


def shape_check(space: Space[Any]) -> Callable[[Any, str], None]:
    """A function that refuses an observation that copying would stretch, or fail on."""
    shapes = [(path, leaf.shape) for path, leaf in leaf_spaces(space)]

    def check(obs: Any, name: str) -> None:
        for path, wanted in shapes:
            try:
                part = pick(obs, path) if path else obs
                found = () if type(part) is int else getattr(part, "shape", None) or np.shape(part)
            except (LookupError, TypeError, ValueError):
                part = found = None
            if part is None or (found != wanted and _unbatched(found) != _unbatched(wanted)):
                field = name + "".join(f"[{key!r}]" for key in path)
                fault = "is missing or ragged" if part is None else f"has shape {np.shape(part)}"
                raise InputError(f"{field} {fault}, and must have shape {wanted}.")

    return check


def _unbatched(shape: Any) -> list[int]:
    return list(dropwhile(lambda size: size == 1, shape))


class Inputs:
    def __init__(
        self, features: Features, mask_size: int | None, device: torch.device, streams: int = 1
    ) -> None:
        self._slot = Slot(features.space, device, features.frames)
        self._mask = Shared.zeros((1, mask_size), device, bool) if mask_size else None
        stacked = features.frames > 1
        self.stacks = [
            FrameStack(features.space, features.frames) for _ in range(streams * stacked)
        ]
        self.shape = features.space.shape or (-1,)  # of an observation that needs no other check
        self.obs = self._slot.batch
        self.mask = self._mask.tensor if self._mask else None

    def show(self, obs: Any, mask: Any, stream: int, first: bool) -> None:
        if self.stacks:
            obs = self.stacks[stream].reset(obs) if first else self.stacks[stream].push(obs)
        self._slot.set(obs)
        if self._mask:
            if mask is not None and np.shape(mask) != self._mask.array.shape[1:]:
                raise InputError(
                    f"action_mask has shape {np.shape(mask)}, and there are "
                    f"{self._mask.array.size} actions to choose among."
                )
            self._mask.set(True if mask is None else mask)

    def state_dict(self) -> dict[str, Any]:
        return {"stacks": self.stacks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stacks = state["stacks"]
