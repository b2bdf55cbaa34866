"""Saving and restoring whatever an agent keeps in its attributes."""

from typing import Any

import numpy as np
import torch

from rlctl.buffers import EpisodeBuffer, FrameStack, ReplayBuffer

BUFFERS = (ReplayBuffer, EpisodeBuffer, FrameStack)
_PLAIN = (bool, int, float, str, type(None))


def is_state(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(is_state, value))
    kinds = (*_PLAIN, *BUFFERS, torch.Tensor, np.ndarray, np.generic, np.random.Generator)
    return isinstance(value, kinds) or (
        hasattr(value, "state_dict") and not isinstance(value, type)
    )


def capture(value: Any) -> Any:
    if isinstance(value, list):
        return [capture(item) for item in value]
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.generic):
        return value.item()
    return dict(value.state_dict()) if hasattr(value, "state_dict") else value


def restore(value: Any, saved: Any) -> Any:
    """In place wherever a recorded function may hold the memory. Returns the value to keep."""
    if isinstance(value, list) and len(value) == len(saved):
        return [restore(item, part) for item, part in zip(value, saved, strict=True)]
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = saved
    elif isinstance(value, torch.Tensor):
        value.detach().copy_(saved)
    elif isinstance(value, np.ndarray) and value.shape == np.shape(saved):
        value[...] = saved
    elif hasattr(value, "load_state_dict"):
        value.load_state_dict(saved)
    else:
        return saved
    return value
