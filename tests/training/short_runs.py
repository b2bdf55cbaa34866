"""Runs of a hundred steps, ways to stop them, and all that they leave behind."""

import json
import signal

import numpy as np
import pytest
import torch

import rlctl
from rlctl._nested import map_leaves
from rlctl.learning._state import BUFFERS
from rlctl.runs._checkpoint import read_checkpoint
from rlctl.training._starting import started
from tests.training.toys import Walk

BOX_AGENTS = ("ddpg", "td3", "sac")
SHORT = {"steps": 120, "hidden": [8], "batch_size": 8, "preset": False, "log_every": 25}
SHORT |= {"eval_every": 40, "eval_episodes": 2, "final_episodes": 2, "checkpoint_every": 0}
REPLAY = {"learning_starts": 20, "buffer_size": 64, "train_every": 2, "updates": 1}
EPISODES = {"warmup_episodes": 2, "round_episodes": 2, "updates": 3, "max_episodes": 6}
ROLLOUTS = {"rollout_steps": 18, "epochs": 2, "num_envs": 2}


def short(agent="dqn", **changes):
    own = {"udrl": EPISODES, "ppo": ROLLOUTS}.get(agent, REPLAY)
    env = {} if "env" in changes else {"env": Walk, "env_args": {"box": agent in BOX_AGENTS}}
    return {"agent": agent, **env, **SHORT, **own, **changes}


def train(out, agent="dqn", **changes):
    return rlctl.train(out=out, **short(agent, **changes))


def signal_at(training, step, number=signal.SIGINT):
    take_step = training.loop.source.step

    def stepping(actions):
        taken = take_step(actions)
        if training.loop.source.steps >= step:
            signal.raise_signal(number)
        return taken

    training.loop.source.step = stepping


def run_until(opening, step):
    with opening as training, pytest.raises(KeyboardInterrupt, match="Stopped at step"):
        signal_at(training, step)
        training.run()


def stopped(out, step, agent="dqn", **changes):
    run_until(started([short(agent, **changes)], out), step)
    return out


def rows(run, event=None):
    found = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    timeless = [{key: row[key] for key in row if key != "seconds"} for row in found]
    return [row for row in timeless if event in (None, row["event"])]


def checkpoint(folder):
    """With tensors and buffers as bytes, so that == compares them bit for bit."""

    def as_bytes(value):
        if isinstance(value, BUFFERS):
            return value.__getstate__()[0]
        return np.asarray(value).tobytes()

    state = read_checkpoint(folder)
    for clocked in ("seconds", "trackers"):
        state.pop(clocked, None)
    return map_leaves(as_bytes, state, (torch.Tensor, np.ndarray, *BUFFERS))


def assert_same(run, other):
    assert rows(run) == rows(other)
    assert any(row["updates"] for row in rows(run, "train"))
    for which in ("last", "best"):
        mine, theirs = checkpoint(run / which), checkpoint(other / which)
        assert [key for key in mine if mine[key] != theirs[key]] == []
