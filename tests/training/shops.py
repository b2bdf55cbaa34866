"""Environments whose returns and figures are known on paper."""

import fcntl
import multiprocessing
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Shop(gymnasium.Env):
    """Five days. Opening (action 1) earns the day's `price` and luck, and costs 2 of `wear`."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)
    metadata = {"info": {"wear": "sum"}}  # noqa: RUF012
    steps = alive = built = 0

    def __init__(self, price=1.0, luck=1.0, days=5):
        self.price, self.luck, self.days = price, luck, days
        Shop.alive, Shop.built = Shop.alive + 1, Shop.built + 1

    def close(self):
        Shop.alive -= 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.look(), {}

    def look(self):
        return np.float32([self.day / self.days, self.np_random.random() if self.luck else 0])

    def step(self, action):
        Shop.steps += 1
        self.day += 1
        luck = self.luck and self.luck * self.np_random.normal()
        info = {"wear": 2 * int(action), "opened": bool(action), "note": "text"}
        return self.look(), self.price * action + luck, self.day == self.days, False, info


class Rig(Shop):
    """Holds a port. In a sweep's job it waits until another job has been refused it."""

    def __init__(self, port):
        super().__init__()
        self.port, refused = os.open(port, os.O_CREAT), Path(f"{port}.refused")
        try:
            fcntl.flock(self.port, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            refused.touch()
            raise
        while multiprocessing.parent_process() and not refused.exists():
            time.sleep(0.01)

    def close(self):
        os.close(self.port)


def always_open(obs):
    return 1


def never_open(obs):
    return 0


QUICK = {"hidden": [8], "batch_size": 16, "learning_starts": 50, "n_step": 1, "train_every": 2}
QUICK |= {"lr": 0.01, "steps": 600, "gamma": 0}
