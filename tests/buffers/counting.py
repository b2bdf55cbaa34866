"""Buffers whose observations are small numbers, so that results can be worked out on paper."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlctl.buffers import ReplayBuffer

NUMBER, ACTION = Box(-np.inf, np.inf, ()), Discrete(100)


def make(capacity=100, kind=ReplayBuffer, **options):
    return kind(capacity, NUMBER, ACTION, **{"seed": 0, **options})


def play(buffer, first, rewards, end=None, env=None):
    """Steps from observation `first` on. Each action is its observation, modulo 100."""
    for step, reward in enumerate(rewards):
        obs, last = first + step, step == len(rewards) - 1
        flags = last and end == "terminated", last and end == "truncated"
        buffer.add(obs, obs % 100, reward, obs + 1, *flags, env=env)
    return buffer


def everything(buffer):
    """Every stored transition once, oldest first."""
    batch = buffer.sample(len(buffer), by="transition", replace=False, trajectory=True)
    order = np.argsort(batch.id)
    for name in batch.__dataclass_fields__:
        if isinstance(value := getattr(batch, name), np.ndarray):
            setattr(batch, name, value[order])
    return batch
