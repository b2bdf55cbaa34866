"""The grid of choices over an action space, and its limits."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rlctl._masks import MOST_ACTIONS
from rlctl._values import leaf_spaces

NO_BOUND = 1e30  # Some environments write it as the largest float.


def is_bounded(space: Any) -> bool:
    boxes = (leaf for _, leaf in leaf_spaces(space) if isinstance(leaf, spaces.Box))
    return all(
        box.is_bounded() and max(-float(box.low.min()), float(box.high.max())) <= NO_BOUND
        for box in boxes
    )


def grid_axes(space: Any, bins: int) -> list[tuple[float, float, int]] | None:
    """The ends of each axis of a bounded space, and its number of values. None if it has none."""
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    elif isinstance(space, spaces.Box) and (bins or space.dtype.kind != "f"):
        low, high = space.low, space.high
    else:
        return None
    whole = space.dtype.kind != "f"
    ends = [(float(a), float(b)) for a, b in zip(low.flat, high.flat, strict=True)]
    return [(a, b, min(int(b - a) + 1, bins or 2**63) if whole else bins) for a, b in ends]


def can_be_listed(space: Any, bins: int) -> bool:
    if isinstance(space, spaces.Discrete):
        return True
    axes = grid_axes(space, bins)
    return axes is not None and math.prod(count for *_, count in axes) <= MOST_ACTIONS
