"""Agents that keep things as their users would."""

import torch

from rlctl.agents import ActionList, ReplayAgent, select


class Base(ReplayAgent):
    """`build` makes what it keeps, `net` is the network that acts, and `tick` follows an update."""

    def __init__(self, task, settings):
        super().__init__(task, settings, ActionList(task.action_space))
        self.build()
        self.optimizer = self.adam(self.net().parameters(), lr=0.05)
        self.greedy = self.record_acting(lambda obs, mask: self.net()(obs).argmax(dim=1))

    def build(self):
        self.q = self.new()

    def new(self):
        return self.network(self.actions.count)

    def net(self):
        return self.q

    def tick(self):
        pass

    def choose(self, mask, stream):
        if self.warming_up or self.random.random() < 0.3:
            return self.actions.random(self.random, mask)
        return int(self.greedy())

    def run_update(self):
        super().run_update()
        self.tick()

    def learn(self):
        batch = self.replay.batch()
        with torch.no_grad():
            target = batch.reward + batch.discount * self.net()(batch.next_obs).amax(dim=1)
        error = select(self.net()(batch.obs), batch.action) - target
        self.optimizer.minimize(error.square().mean())

    def move_targets(self):
        pass

    def policy(self):
        return self.make_policy(self.net())
