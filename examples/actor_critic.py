"""An off-policy actor-critic, as a network and an objective for the expected-sarsa agent.

rlctl train expected-sarsa --env CartPole-v1 --set temperature=1 \
    --set network=examples/actor_critic.py:ActorCritic \
    --set objective=examples/actor_critic.py:objective
"""

import torch
from torch import Tensor, nn

from rlctl.agents import Batch, select

ENTROPY_WEIGHT = 0.05


def layers(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, outputs))


class ActorCritic(nn.Module):
    """The agent acts by a softmax of what `forward` gives, so that is the actor."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.actor, self.critic = layers(inputs, outputs), layers(inputs, 1)

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs).squeeze(1)


def objective(batch: Batch, network: ActorCritic, frozen: ActorCritic) -> Tensor:
    """One loss for each transition, weighted by how much the policy still agrees with it."""
    log_policy = network(batch.obs).log_softmax(dim=1)
    log_probability = select(log_policy, batch.action)
    with torch.no_grad():
        target = batch.reward + batch.discount * frozen.value(batch.next_obs)
        ratio = (log_probability.exp() / batch.probability).clamp(max=1)
    error = target - network.value(batch.obs)
    entropy = -(log_policy.exp() * log_policy).sum(dim=1)
    return ratio * (error.square() - error.detach() * log_probability) - ENTROPY_WEIGHT * entropy
