"""A recurrent layer whose gate depends on the step alone, as in minGRU (Feng et al., 2024)."""

import math
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlctl.networks._network import Encoder, dense

X = lambda name, default: type(default)(os.environ.get(name, default))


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
        longest: int,
        visible: Tensor | None = None,
    ) -> None:
        """At first its units forget within 1 to `longest` steps. It sees the `visible` features."""
        super().__init__()
        self.action_code, action_size = action_code, action_code.size
        self.size, self.state_size = size, size + action_size
        self.encoder = Encoder(shapes, activation)
        self.register_buffer("visible", visible, persistent=False)
        inputs = self.encoder.size + action_size
        self.embed = None
        if X("EMB", 0):
            self.embed = dense(inputs, X("EMB", 0))
            inputs += X("EMB", 0)
        self.gate, self.news = dense(inputs, size), dense(inputs, size)
        self.norm = nn.LayerNorm(size) if X("LN", 0) else None
        self.tanh, self.gain = X("TANH", 0), X("GAIN", 1.0)
        with torch.no_grad():
            shares = torch.logspace(
                math.log2(X("FAST", 0.5)),
                -math.log2(max(longest, 2) * X("SLOW", 1.0)),
                size,
                base=2,
            )
            self.gate.bias.copy_(shares.logit())
            self.gate.weight.mul_(X("GW", 1.0))
            self.news.weight.mul_(X("NW", 1.0))

    def proposals(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """How far each unit is to move, as a logit, and where to."""
        if self.visible is not None:
            features = features * self.visible
        inputs = torch.cat([self.encoder(features), state[:, self.size :]], dim=1)
        if self.embed is not None:
            inputs = torch.cat([inputs, self.embed(inputs).relu()], 1)
        news = self.news(inputs)
        return self.gate(inputs), news.tanh() if self.tanh else news

    def forward(self, features: Tensor, state: Tensor) -> Tensor:
        """The memory after one step."""
        gates, news = self.proposals(features, state)
        memory = state[:, : self.size]
        return memory + gates.sigmoid() * (news - memory)

    def joined(self, features: Tensor, memory: Tensor) -> Tensor:
        """What the other networks take."""
        if self.norm is not None:
            memory = self.norm(memory)
        if self.gain != 1:
            memory = memory * self.gain
        return torch.cat([features.flatten(1), memory], dim=1)
