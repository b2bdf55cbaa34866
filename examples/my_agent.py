"""Munchausen DQN (Vieillard et al., 2020): rlctl train my_agent.py:MyAgent --env CartPole-v1"""

from dataclasses import dataclass

import torch

from rlctl.agents import ActionList, ReplayAgent, ReplaySettings, legal, select, setting
from rlctl.engine import blend, frozen_copy


class MyAgent(ReplayAgent):
    @dataclass(frozen=True)
    class Settings(ReplaySettings):
        softness: float = setting(0.03, "The temperature of the policy in the target", above=0)
        epsilon: float = setting(0.05, "The chance of a random action", low=0, high=1)
        max_grad_norm: float = 10.0  # another default for a shared setting

    def __init__(self, task, settings):
        super().__init__(task, settings, ActionList(task.action_space))
        self.q = self.network(self.actions.count)
        self.q_target = frozen_copy(self.q)
        self.optimizer = self.adam(self.q.parameters())
        self.greedy = self.record_acting(lambda obs, mask: legal(self.q(obs), mask).argmax(dim=1))

    def choose(self, mask, stream):
        if self.warming_up or self.random.random() < self.settings.epsilon:
            return self.actions.random(self.random, mask)
        return int(self.greedy())

    def learn(self):
        batch, softness = self.replay.batch(), self.settings.softness
        with torch.no_grad():
            log_policy = legal(self.q_target(batch.obs) / softness, batch.mask).log_softmax(dim=1)
            bonus = 0.9 * (softness * select(log_policy, batch.action)).clamp(min=-1)
            next_scores = legal(self.q_target(batch.next_obs) / softness, batch.next_mask)
            next_value = softness * next_scores.logsumexp(dim=1)
            target = batch.reward + bonus + batch.discount * next_value
        error = select(self.q(batch.obs), batch.action) - target
        loss = self.replay.mean(error.square(), batch)
        self.optimizer.minimize(loss)
        self.replay.prioritize(error)
        self.report(loss=loss)

    def move_targets(self):
        blend(self.q_target, self.q, self.settings.tau)

    def policy(self):
        return self.make_policy(self.q)
