"""Environments, networks and agents of the kinds that users bring."""

import random

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rlctl.agents._dqn import DQN


class Walk(gymnasium.Env):
    """A noisy walk about `centre`, in episodes of uneven length."""

    def __init__(self, box: bool = False, masked: bool = False, centre: float = 0.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Box(0, 2, (1,)) if box else spaces.Discrete(3)
        self.masked, self.centre = masked, centre

    def noise(self):
        return self.np_random.normal(size=2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.noise(), 0
        return self.seen()

    def step(self, action):
        assert not self.masked or action != self.time % 3
        self.place += 0.3 * (np.ravel(action)[0] - 1) + 0.3 * self.noise()
        self.time += 1
        obs, info = self.seen()
        return obs, -abs(self.place[0]), abs(self.place[1]) > 1.5, self.time == 11, info

    def seen(self):
        info = {"action_mask": np.arange(3) != self.time % 3} if self.masked else {}
        return (self.place + self.centre).astype(np.float32), info


class GlobalWalk(Walk):
    """Draws from the global streams while it is built, at each reset and at each step."""

    def __init__(self):
        super().__init__(centre=random.random() + np.random.rand())

    def noise(self):
        return np.array([random.gauss(0, 1), np.random.randn()])


class Breaking(Walk):
    """Goes wrong at its step `at`, which the short evaluations never reach."""

    def __init__(self, fault: str = "", at: int = 70):
        super().__init__()
        self.fault, self.left = fault, at

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.left -= 1
        if self.left == 0 and self.fault == "error":
            raise KeyError("lost the valve")
        if self.left == 0 and self.fault:
            obs = obs * np.nan if self.fault == "observation" else obs
            reward = {"reward": np.inf, "huge": 1e300}.get(self.fault, reward)
        return obs, reward, *rest


class Dropping(nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(nn.Linear(inputs, 8), nn.Dropout(0.3), nn.ReLU(), nn.Linear(8, outputs))


class Peeking(nn.Linear):
    """Reads a value in Python, which no tape can hold."""

    def forward(self, x):
        return super().forward(x) * (1 if x.sum().item() < 1e9 else 0)


class CoinFlipping(DQN):
    """Explores with the global streams, as many hand-written agents do."""

    def choose(self, mask, stream):
        if random.random() < 0.5:
            return int(np.random.randint(3) + torch.randint(3, ())) % 3
        return super().choose(mask, stream)


class Overflowing(DQN):
    """Its weights become NaN after the loss of step 80 was found finite."""

    def update(self):
        super().update()
        if self.steps == 80:
            next(self.q.parameters()).data.fill_(np.nan)
