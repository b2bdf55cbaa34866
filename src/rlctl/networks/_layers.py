"""The plain building blocks: dense stacks and the convolutional encoder."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from rlctl._errors import InputError

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "leaky_relu": nn.LeakyReLU,
    "sigmoid": nn.Sigmoid,
}
MOST_WEIGHTS = 200_000_000


def dense(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    if outputs >= 8:
        # Stored input-major, the layout in which a forward pass reads it without repacking.
        layer.weight = nn.Parameter(layer.weight.detach().t().contiguous().t())
    return layer


def count_weights(sizes: Sequence[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(sizes))


def hidden_layers(sizes: Sequence[int], activation: str, layer_norm: bool) -> list[nn.Module]:
    if (weights := count_weights(sizes)) > MOST_WEIGHTS:
        raise InputError(
            f"A network of sizes {list(sizes)} has {weights:,} weights, and the limit is "
            f"{MOST_WEIGHTS:,}. Choose smaller hidden layers."
        )
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        norm = [nn.LayerNorm(outputs)] if layer_norm else []
        layers += [dense(inputs, outputs), *norm, ACTIVATIONS[activation]()]
    return layers


class Convolutions(nn.Module):
    """The layers of Mnih et al. (2015) for a screen, and smaller ones for a small grid."""

    def __init__(self, shape: Sequence[int], activation: str) -> None:
        super().__init__()
        channels, height, width = shape
        if min(height, width) >= 36:
            plan = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
        else:
            plan = [(16, 4, 2), (32, 3, 1)] if min(height, width) >= 16 else [(16, 3, 1)]
        layers: list[nn.Module] = []
        for filters, kernel, stride in plan:
            layers += [nn.Conv2d(channels, filters, kernel, stride), ACTIVATIONS[activation]()]
            channels = filters
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
        self.layers = nn.Sequential(*layers)
        self.size = channels * height * width

    def forward(self, image: Tensor) -> Tensor:
        # Flattened channels last, which is how the fast convolutions leave it.
        return self.layers(image).permute(0, 2, 3, 1).reshape(-1, self.size)


class Encoder(nn.Module):
    """Turns features into one vector: each image passes through convolutions of its own."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], activation: str) -> None:
        super().__init__()
        self._shapes = shapes
        parts = [Convolutions(s, activation) if len(s) == 3 else nn.Identity() for s in shapes]
        self.parts = nn.ModuleList(parts)
        self.size = sum(getattr(part, "size", s[0]) for part, s in zip(parts, shapes, strict=True))
        self.has_images = any(len(shape) == 3 for shape in shapes)

    def forward(self, x: Tensor) -> Tensor:
        if not self.has_images:
            return x
        if len(self.parts) == 1:
            return self.parts[0](x)
        encoded, start = [], 0
        for part, shape in zip(self.parts, self._shapes, strict=True):
            encoded.append(part(x[:, start : start + math.prod(shape)].reshape(-1, *shape)))
            start += math.prod(shape)
        return torch.cat(encoded, dim=1)
