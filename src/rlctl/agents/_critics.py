"""The critics of an actor-critic agent, with their target copies and their update."""

from typing import Any

import torch
from torch import Tensor, nn

from rlctl.learning._replay_agent import ReplayAgent
from rlctl.memories._transitions import Batch


class Critics(nn.ModuleList):
    """Each maps features and an action to one value."""

    _action_gain = 1.0

    @classmethod
    def of(cls, agent: ReplayAgent, action_size: int, count: int) -> "Critics":
        settings: Any = agent.settings
        joins = "first" if settings.action_layer == 1 else "second"
        return cls(
            agent.conditioned_network(action_size, 1, joins, hidden=settings.critic_hidden)
            for _ in range(count)
        )

    def amplify_actions(self, gain: float | str, action_size: int) -> None:
        """Beside many features an action is hardly heard, and its effect is learned slowly."""
        if gain != 1:
            first: Any = self[0]
            stem = [m for m in first.stem if isinstance(m, nn.Linear)]
            width = stem[-1].out_features if stem else first.encoder.size
            ratio = width / action_size
            self._action_gain = min(max(ratio / 2, 1), 8) if isinstance(gain, str) else gain

    def forward(self, obs: Tensor, action: Tensor) -> list[Tensor]:
        if self._action_gain != 1:
            action = action * self._action_gain
        return [critic(obs, action).squeeze(1) for critic in self]

    def lowest(self, obs: Tensor, action: Tensor) -> Tensor:
        first, *others = self(obs, action)
        return torch.minimum(first, *others) if others else first

    def cautious(self, obs: Tensor, action: Tensor, pessimism: float) -> Tensor:
        """The mean of two values, less `pessimism` times half of the gap between them."""
        if pessimism == 1:  # the formula would round differently from stored runs
            return self.lowest(obs, action)
        first, second = self(obs, action)
        return 0.5 * (first + second - pessimism * (first - second).abs())

    def loss(self, agent: ReplayAgent, batch: Batch, target: Tensor) -> Tensor:
        """The squared errors, summed over the critics. Sets the priorities, and reports."""
        values = self(batch.obs, batch.action)
        first, *others = ((value - target).square() for value in values)
        squares = sum(others, first)
        loss = agent.replay.mean(squares, batch)
        agent.replay.prioritize((squares / len(values)).sqrt())
        agent.report(loss=loss, q=agent.replay._in_users_units(values[0]))
        return loss
