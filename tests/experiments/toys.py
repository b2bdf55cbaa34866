"""Environments whose returns are known, or that misbehave on request."""

import json
import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
import tomli_w

TINY = {
    "preset": False,
    "steps": 60,
    "hidden": [8],
    "batch_size": 8,
    "buffer_size": 100,
    "learning_starts": 40,
    "eval_every": 20,
    "eval_episodes": 1,
    "final_episodes": 2,
}
PAYS = f"{__file__}:Pays"
COUNTS = f"{__file__}:Counts"


class Pays(gymnasium.Env):
    """Each episode is one step and returns `pay`, whatever the agent does.

    While the file `fuse` exists, step 50 removes it and then does what `fault` says.
    """

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pay=1.0, fault="", fuse="", pause=0.0):
        self.reward, self.fault, self.fuse, self.pause = pay, fault, fuse, pause
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        time.sleep(self.pause)
        if self.fault and self.steps == 50 and Path(self.fuse).exists():
            victim = Path(self.fuse).read_text()
            Path(self.fuse).unlink()
            if self.fault == "raise":
                raise ValueError("the [bold]fuse blew")
            os.kill(int(victim or os.getpid()), signal.SIGKILL)
        return np.zeros(1, np.float32), self.reward, True, False, {}


class Debt(Pays):
    def __init__(self, pay=1.0):
        super().__init__(1000 * pay - 5000)


class Counts(Pays):
    """Pays more for each of its kind that the process has built."""

    built = 0

    def __init__(self):
        Counts.built += 1
        super().__init__(Counts.built)


def write_run(folder, returns, env="Toy-v0", seconds_a_step=0.01, **settings):
    """What a plot reads of a run: an episode, and a training row, every 100 steps."""
    folder.mkdir(parents=True)
    (folder / "rlctl.json").write_text('{"format": 1}')
    (folder / "config.toml").write_text(tomli_w.dumps({"agent": "dqn", "env": env, **settings}))
    rows = []
    for index, value in enumerate(returns, 1):
        step = 100 * index
        rows.append({"event": "episode", "step": step, "return": value, "length": 100})
        rows.append({"event": "train", "step": step, "seconds": step * seconds_a_step, "loss": 2})
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder
