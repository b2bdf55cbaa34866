"""The environments and agents that the stored runs name. They are a user's, so leave them as is."""

from dataclasses import dataclass

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from rlctl.agents import ActionList, ReplayAgent, ReplaySettings, legal, select, setting
from rlctl.buffers import ReplayBuffer, SumTree
from rlctl.engine import blend, frozen_copy


class Drift(gymnasium.Env):
    """It only adds and multiplies, so that any processor replays an episode bit for bit."""

    def __init__(self, box=False, flags=0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Box(0, 4, (1,)) if box else spaces.Discrete(5)
        self.flags = flags

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = 2 * self.np_random.random(2) - 1, 0
        return self.seen()

    def step(self, action):
        self.place += 0.2 * (float(np.ravel(action)[0]) - 2) + self.np_random.random(2) - 0.5
        self.time += 1
        obs, info = self.seen()
        return obs, 3 - 5 * abs(self.place[0]), abs(self.place[1]) > 1.5, self.time == 11, info

    def seen(self):
        info = {"action_mask": np.arange(self.flags) != self.time % 3} if self.flags else {}
        return self.place.astype(np.float32), info


class Broken(Drift):
    def step(self, action):
        raise RuntimeError("It broke.")


class Pair:
    """Two drifts with PettingZoo's parallel interface. Each leaves when its own episode ends."""

    possible_agents = ("left", "right")

    def __init__(self):
        self.metadata, self.parts = {}, {name: Drift() for name in self.possible_agents}

    def observation_space(self, name):
        return self.parts[name].observation_space

    def action_space(self, name):
        return self.parts[name].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        obs = {name: self.parts[name].reset(seed=seed + i)[0] for i, name in enumerate(self.agents)}
        return obs, {name: {} for name in obs}

    def step(self, actions):
        steps = {name: self.parts[name].step(action) for name, action in actions.items()}
        self.agents = [name for name, step in steps.items() if not (step[2] or step[3])]
        return tuple({name: step[i] for name, step in steps.items()} for i in range(5))

    def close(self):
        pass


class Plain(ReplayAgent):
    @dataclass(frozen=True)
    class Settings(ReplaySettings):
        epsilon: float = setting(0.3, "The chance of a random action", low=0, high=1)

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
        batch = self.replay.batch()
        with torch.no_grad():
            target = batch.reward + batch.discount * self.q_target(batch.next_obs).amax(dim=1)
        loss = self.replay.mean((select(self.q(batch.obs), batch.action) - target).square(), batch)
        self.optimizer.minimize(loss)
        self.report(loss=loss)

    def move_targets(self):
        blend(self.q_target, self.q, self.settings.tau)

    def policy(self):
        return self.make_policy(self.q)


class Diary(ReplayBuffer):
    pass


class Hoarder(ReplayAgent):
    """0.1.0 saved its list of networks in `last` alone, and its dict and its tree nowhere."""

    def __init__(self, task, settings):
        super().__init__(task, settings, ActionList(task.action_space))
        self.heads = [self.network(self.actions.count) for _ in range(2)]
        self.optimizer = self.adam(p for head in self.heads for p in head.parameters())
        self.tally = {"steps": 0, "reward": 0.0}
        self.visits = SumTree(self.actions.count, seed=0)
        self.diary = Diary(16, task.observation_space, self.actions.space, seed=0)

    def choose(self, mask, stream):
        return self.actions.random(self.random, mask)

    def remember(self, obs, action, reward, next_obs, terminated, truncated, stream):
        super().remember(obs, action, reward, next_obs, terminated, truncated, stream)
        self.diary.add(obs, action, reward, next_obs, terminated, truncated)
        self.visits.update([action], [self.visits[action] + 1])
        self.tally["steps"] += 1
        self.tally["reward"] += float(reward)

    def learn(self):
        batch = self.replay.batch()
        errors = [select(head(batch.obs), batch.action) - batch.reward for head in self.heads]
        loss = self.replay.mean(errors[0].square() + errors[1].square(), batch)
        self.optimizer.minimize(loss)
        self.report(loss=loss)

    def move_targets(self):
        pass

    def policy(self):
        return self.make_policy(self.heads[0])
