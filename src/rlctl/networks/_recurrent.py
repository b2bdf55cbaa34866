"""The layer of a recurrent policy: a GRU (Cho et al., 2014)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlctl.networks._network import Encoder, dense

_SLOWEST = 128  # At first, its units forget within 2 to so many steps.


class Recurrence(nn.Module):
    """Sums up an episode so far, for networks that get that beside the observation's features.

    A policy's state is this layer's memory, and then the last action in its `action_code`.
    """

    visible: Tensor | None

    def __init__(
        self,
        shapes: Sequence[tuple[int, ...]],
        activation: str,
        size: int,
        action_code: Any,
        visible: Tensor | None = None,
    ) -> None:
        """`visible` has a 0 for each feature that it is not to see."""
        super().__init__()
        self.size, self.state_size = size, size + action_code.size
        self.encoder, self.action_code = Encoder(shapes, activation), action_code
        self.register_buffer("visible", visible)
        # Each gives the terms of the reset gate, of the share that is new, and of what is new.
        self.inputs = dense(self.encoder.size + action_code.size, 3 * size)
        self.weights = nn.Parameter(torch.empty(size, 3 * size).uniform_(-1, 1) / math.sqrt(size))
        with torch.no_grad():
            shares = torch.logspace(-1, -math.log2(_SLOWEST), size, base=2)
            self.inputs.bias[size : 2 * size] = shares.logit()

    def terms(self, features: Tensor, state: Tensor) -> Tensor:
        """What the observation and the last action add to the gates."""
        if self.visible is not None:
            features = features * self.visible
        return self.inputs(torch.cat([self.encoder(features), state[:, self.size :]], dim=1))

    def forward(self, features: Tensor, state: Tensor) -> Tensor:
        """The memory after one step."""
        size, old = self.size, state[:, : self.size]
        given, own = self.terms(features, state), old @ self.weights
        gates = (given[:, : 2 * size] + own[:, : 2 * size]).sigmoid()
        news = (given[:, 2 * size :] + gates[:, :size] * own[:, 2 * size :]).tanh()
        return old + gates[:, size:] * (news - old)

    def joined(self, features: Tensor, memory: Tensor) -> Tensor:
        """What the other networks take."""
        return torch.cat([features.flatten(1), memory], dim=1)
