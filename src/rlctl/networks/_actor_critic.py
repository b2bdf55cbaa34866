"""The networks of an on-policy agent: a policy's outputs and a state's value."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn


class ActorAndCritic(nn.Module):
    """As a module it gives the actor's outputs. With no `critic`, its last one is the value."""

    def __init__(self, actor: nn.Module, critic: nn.Module | None, log_std: Tensor) -> None:
        super().__init__()
        self.actor, self.critic = actor, critic
        self.log_std = nn.Parameter(log_std, requires_grad=bool(len(log_std)))

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor(obs)[:, :-1] if self.critic is None else self.actor(obs)

    def value(self, obs: Tensor) -> Tensor:
        return self.actor(obs)[:, -1] if self.critic is None else self.critic(obs).squeeze(1)

    def both(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        if self.critic is not None:
            return self.actor(obs), self.value(obs)
        outputs = self.actor(obs)
        outputs, value = outputs.split([outputs.shape[1] - 1, 1], dim=1)
        return outputs, value.squeeze(1)

    @torch.no_grad()
    def make_orthogonal(self) -> None:
        """With small last weights, so that the first policy is the same everywhere."""
        for network, last_gain in ((self.actor, 0.01), (self.critic, 1.0)):
            parts = network.modules() if network else ()
            layers = [part for part in parts if isinstance(part, nn.Linear | nn.Conv2d)]
            for layer in layers:
                gain = last_gain if layer is layers[-1] else math.sqrt(2)
                layer.weight.copy_(nn.init.orthogonal_(torch.empty(layer.weight.shape), gain))
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]


class Sampling(nn.Module):
    """The actor's outputs with noise, so that the policy's action is a draw."""

    def __init__(self, network: ActorAndCritic, gumbel: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self._gumbel = network, gumbel

    def forward(self, obs: Tensor) -> Tensor:
        outputs, log_std = self.network(obs), self.network.log_std
        scores, mean = outputs.split([outputs.shape[1] - len(log_std), len(log_std)], dim=1)
        parts = [self._gumbel(scores)] if scores.shape[1] else []
        parts += [mean + log_std.exp() * torch.randn_like(mean)] if len(log_std) else []
        return torch.cat(parts, dim=1)
