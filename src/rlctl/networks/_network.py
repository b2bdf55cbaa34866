"""A whole network: an encoder, perhaps a second input, and a body that may be the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rlctl._errors import InputError
from rlctl._user_code import load_named
from rlctl.networks._layers import Encoder, dense, hidden_layers


@dataclass(frozen=True)
class Architecture:
    shapes: Sequence[tuple[int, ...]]  # of the features' parts
    hidden: Sequence[int]
    activation: str = "relu"
    layer_norm: bool = False
    custom: Any = ""  # the user's module class, or its name

    def body(self, inputs: Any, outputs: int, skipped: int = 0) -> nn.Module:
        if not self.custom:
            sizes = [inputs, *self.hidden[skipped:]]
            layers = hidden_layers(sizes, self.activation, self.layer_norm)
            return nn.Sequential(*layers, dense(sizes[-1], outputs))
        build = load_named(self.custom, "network") if isinstance(self.custom, str) else self.custom
        module = build(inputs, outputs)
        if not isinstance(module, nn.Module):
            raise InputError(f"The network {self.custom} must build a torch.nn.Module.")
        return module


def network(architecture: Architecture, outputs: int) -> nn.Module:
    """From features to `outputs` numbers. The user's module gets a lone image as it is."""
    shapes = architecture.shapes
    if architecture.custom and len(shapes) == 1 and len(shapes[0]) == 3:
        return architecture.body(shapes[0], outputs)
    encoder = Encoder(shapes, architecture.activation)
    body = architecture.body(encoder.size, outputs)
    return nn.Sequential(encoder, body) if encoder.has_images else body


class Conditioned(nn.Module):
    """A network of features and a second input: an action, or a command.

    The second input joins at the `first` layer or the `second`, or it scales the first layer's
    units as a `gate`.
    """

    def __init__(
        self, architecture: Architecture, extra: int, outputs: int, joins: str = "first"
    ) -> None:
        super().__init__()
        self.encoder = Encoder(architecture.shapes, architecture.activation)
        sizes = [self.encoder.size, *architecture.hidden[: joins != "first"]]
        layers = hidden_layers(sizes, architecture.activation, architecture.layer_norm)
        self.stem = nn.Sequential(*layers)
        self.gate = dense(extra, sizes[-1]) if joins == "gate" else None
        joined = sizes[-1] + (0 if self.gate else extra)
        self.body = architecture.body(joined, outputs, skipped=len(sizes) - 1)

    def forward(self, features: Tensor, extra: Tensor) -> Tensor:
        x = self.stem(self.encoder(features))
        return self.body(x * self.gate(extra).sigmoid() if self.gate else torch.cat([x, extra], 1))

    def for_each(self, features: Tensor, extras: Tensor) -> Tensor:
        """The one output for each row of `extras`, in a single pass: (batch, rows)."""
        x = self.stem(self.encoder(features)).unsqueeze(1).expand(-1, extras.shape[0], -1)
        pairs = torch.cat([x, extras.expand(x.shape[0], -1, -1)], dim=2)
        return self.body(pairs.flatten(0, 1)).reshape(-1, extras.shape[0])


class Dueling(nn.Module):
    """Q = V + A - mean(A), from a network whose first output is V (Wang et al., 2016)."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, features: Tensor) -> Tensor:
        outputs = self.inner(features)
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return advantages + (value - advantages.mean(dim=1, keepdim=True))


class Squashed(nn.Module):
    """A deterministic actor: actions within `scale` of the middle of the range."""

    def __init__(self, inner: nn.Module, scale: float) -> None:
        super().__init__()
        self.inner, self._scale = inner, scale

    def forward(self, features: Tensor) -> Tensor:
        return self.squash(self.inner(features))

    def squash(self, raw: Tensor) -> Tensor:
        return raw.tanh() if self._scale == 1 else raw.tanh() * self._scale
