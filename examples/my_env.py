"""An environment to copy and change: rlctl train dqn --env examples/my_env.py:Corridor"""

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """Walk to the right end in few steps. `--env-arg length=20` makes it longer."""

    def __init__(self, length=10):
        self.length = length
        self.observation_space = spaces.Box(0, 1, shape=(1,), dtype=np.float32)
        self.action_space = spaces.Discrete(2)  # left, right

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # This seeds self.np_random.
        self.place = int(self.np_random.integers(self.length // 2))
        self.steps = 0
        return self.observation(), {}

    def step(self, action):
        self.place = max(0, self.place + (1 if action == 1 else -1))
        self.steps += 1
        reward = -1.0
        terminated = self.place == self.length  # The task has ended.
        truncated = self.steps == 10 * self.length  # It could go on, but time is up.
        return self.observation(), reward, terminated, truncated, {}

    def observation(self):
        return np.array([self.place / self.length], dtype=np.float32)
