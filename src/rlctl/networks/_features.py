"""From a batch of raw observations to the floats that networks take. Nothing here is learned."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from rlctl.networks._spaces import leaf_spaces, pick

_SMALLEST_IMAGE, _MOST_CHANNELS = 5, 32
_NORMAL_LIMIT = 10.0


class OneHot(nn.Module):
    """For Discrete and MultiDiscrete."""

    sources: Tensor
    values: Tensor

    def __init__(self, sizes: Any, starts: Any, frames: int) -> None:
        super().__init__()
        sizes, starts = (np.tile(np.ravel(x).astype(np.int64), frames) for x in (sizes, starts))
        values = np.concatenate([np.arange(n) + s for n, s in zip(sizes, starts, strict=True)])
        sources = np.repeat(np.arange(len(sizes)), sizes)
        self.shape, self._count = (len(values),), len(sizes)
        self.register_buffer("values", torch.from_numpy(values), persistent=False)
        self.register_buffer("sources", torch.from_numpy(sources), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(-1, self._count).long()
        return (self.values == (x if self._count == 1 else x.index_select(1, self.sources))).float()


class Flat(nn.Module):
    """For Box and MultiBinary."""

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, space: Any, frames: int, normalize: bool) -> None:
        super().__init__()
        self._size = math.prod(space.shape)
        self.shape = (frames * self._size,)
        self.normalized = normalize and isinstance(space, spaces.Box)
        self._scale = _byte_scale(space)
        if self.normalized:
            self.register_buffer("mean", torch.zeros(self._size))
            self.register_buffer("inverse_std", torch.ones(self._size))

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        if self.normalized:
            x = (x.reshape(-1, self._size) - self.mean) * self.inverse_std
            x = x.clamp(-_NORMAL_LIMIT, _NORMAL_LIMIT)
        elif self._scale != 1:
            x = x * self._scale
        return x.reshape(-1, self.shape[0])


class Image(nn.Module):
    """Gives (batch, channels, height, width), with stacked frames as further channels."""

    def __init__(self, space: spaces.Box, frames: int, layout: tuple[int, int, int, bool]) -> None:
        super().__init__()
        channels, height, width, self._channels_last = layout
        self.shape = (frames * channels, height, width)
        self._frames, self._scale = frames, _byte_scale(space)

    def forward(self, x: Tensor) -> Tensor:
        channels, height, width = self.shape
        if self._channels_last:
            x = x.reshape(-1, self._frames, height, width, channels // self._frames)
            x = x.permute(0, 2, 3, 1, 4).reshape(-1, height, width, channels).permute(0, 3, 1, 2)
        else:
            x = x.reshape(-1, channels, height, width)
        return x.float() if self._scale == 1 else x.float() * self._scale


def _byte_scale(space: Any) -> float:
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
    return 1 / max(int(space.high.max()), 1) if is_bytes else 1


def _image_layout(space: Any) -> tuple[int, int, int, bool] | None:
    """Channels, height, width and whether channels come last, if the space looks like an image."""
    if not isinstance(space, spaces.Box):
        return None
    if len(space.shape) == 2 and space.dtype in (np.uint8, np.bool_):
        layout = (1, space.shape[0], space.shape[1], False)
    elif len(space.shape) == 3:
        a, b, c = space.shape
        layout = (c, a, b, True) if a == b or c <= a else (a, b, c, False)
    else:
        return None
    return layout if layout[0] <= _MOST_CHANNELS and min(layout[1:3]) >= _SMALLEST_IMAGE else None


class Features(nn.Module):
    """A lone image keeps its shape. Anything else becomes one vector, images in it included."""

    def __init__(
        self, space: Space[Any], frames: int = 1, normalize: bool = False, images: bool = True
    ) -> None:
        super().__init__()
        self.space, self.frames = space, frames
        self.paths = [path for path, _ in leaf_spaces(space)]
        parts: list[OneHot | Flat | Image] = []
        for _, leaf in leaf_spaces(space):
            if isinstance(leaf, spaces.Discrete):
                parts.append(OneHot(leaf.n, leaf.start, frames))
            elif isinstance(leaf, spaces.MultiDiscrete):
                parts.append(OneHot(leaf.nvec, leaf.start, frames))
            elif layout := images and _image_layout(leaf):
                parts.append(Image(leaf, frames, layout))
            else:
                parts.append(Flat(leaf, frames, normalize))
        self.parts = nn.ModuleList(parts)
        self.shapes: list[tuple[int, ...]] = [part.shape for part in parts]

    def forward(self, obs: Any) -> Tensor:
        values = [part(pick(obs, path)) for part, path in zip(self.parts, self.paths, strict=True)]
        return values[0] if len(values) == 1 else torch.cat([x.flatten(1) for x in values], dim=1)
