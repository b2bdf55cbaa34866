"""What is read from stored files, in the same way by the release and by the tests.

Only public names and documented formats are used here, so the inside is free to change.
"""

import contextlib
import dataclasses
import io
import json
import tomllib
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

import rlctl
from rlctl import buffers
from rlctl_cli._app import app
from tests.release.user_code import Drift

OBSERVATIONS = np.random.default_rng(0).uniform(-2, 2, (24, 2)).round(2)
ENV = "tests.release.user_code:Drift"
SMALL = {"steps": 100, "hidden": [6], "batch_size": 8, "log_every": 10, "checkpoint_every": 0}
SMALL |= {"eval_every": 62, "eval_episodes": 2, "final_episodes": 2}
# Adam's usual epsilon would turn the rounding in a gradient near 0 into a whole step.
SMALL |= {"lr": 0.01, "adam_eps": 1e-4}
REPLAY = SMALL | {"learning_starts": 20, "buffer_size": 48, "train_every": 2, "updates": 1}


def command(*words):
    """What `rlctl WORDS` prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert not app([str(word) for word in words], standalone_mode=False)
    return printed.getvalue()


def plain(value):
    """In JSON's types."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def settings(run):
    return tomllib.loads(Path(run, "config.toml").read_text("utf-8"))


def metrics(run):
    rows = map(json.loads, Path(run, "metrics.jsonl").read_text("utf-8").splitlines())
    return [{key: row[key] for key in row if key != "seconds"} for row in rows]


def acting(run):
    """The actions of both checkpoints, and a few episodes."""
    flags, actions = settings(run)["env_args"].get("flags"), {}
    for checkpoint in ("best", "last"):
        policy = rlctl.load(run, checkpoint, trust_code=True)
        policy.reset()
        actions[checkpoint] = [
            policy.act(dict.fromkeys(policy, obs))
            if hasattr(policy, "keys")
            else policy.act(obs, np.arange(flags) != i % flags if flags else None)
            for i, obs in enumerate(OBSERVATIONS)
        ]
    played = rlctl.evaluate(run, 3, trust_code=True)
    return plain(actions | {"returns": played.returns, "step": played.step})


def outcome(run):
    """All that a finished run has learned and kept."""
    last = run.path / "last"
    body = json.loads((last / "checkpoint.json").read_bytes())["body"]
    tensors = safetensors.numpy.load_file(last / body["tensors"])
    return {
        "counters": {"steps": run.steps, "updates": run.updates},
        "settings": settings(run),
        "metrics": metrics(run),
        "weights": {n: plain(t) for n, t in tensors.items() if n.endswith(("weight", "bias"))},
        "buffers": {
            name: contents(getattr(buffers, kind).load(last / name))
            for name, kind in _buffer_files(body["state"])
        }
        # The release kept stacked frames in a FrameStack, and today they are an array.
        | {n: plain([*t[0, 1:], np.ones(2)]) for n, t in tensors.items() if "frames" in n},
    }


def _buffer_files(node):
    if isinstance(node, dict) and "$buffer" in node:
        yield node["$buffer"], node["kind"]
    elif isinstance(node, dict | list):
        for part in node.values() if isinstance(node, dict) else node:
            yield from _buffer_files(part)


def contents(buffer):
    """What it holds, as its own generator goes on to draw it."""
    if isinstance(buffer, buffers.FrameStack):
        return plain(buffer.push(np.ones(2)))
    if isinstance(buffer, buffers.SumTree):
        return plain([buffer.total, buffer.sample(32)])
    if isinstance(buffer, buffers.EpisodeBuffer):
        return plain([buffer.returns, buffer.sample(64)])
    return plain([len(buffer), buffer.sample(64, trajectory=True)])


def own_loop(state=None):
    """Forty steps of an agent in a user's loop. Returns its state, and the actions taken."""
    env = Drift(box=True)
    spaces = env.observation_space, env.action_space
    agent = rlctl.make_agent("ddpg", *spaces, **REPLAY, reward_scale=1.0)
    if state:
        agent.load_state_dict(state)
    actions = drive(agent, env)
    return agent.state_dict(), actions


def drive(agent, env):
    obs, actions = env.reset(seed=0)[0], []
    for _ in range(40):
        actions.append(agent.act(obs))
        obs, reward, terminated, truncated, _ = env.step(actions[-1])
        agent.observe(reward, obs, terminated, truncated)
        agent.update()
        if terminated or truncated:
            obs, _ = env.reset()
    return plain(actions)


def with_defaults(name):
    """An agent for a user's loop that is given little but its sizes, and its environment."""
    env = Drift(box=name in ("ddpg", "td3", "sac", "udrl"))
    soon = {"warmup_episodes": 2, "round_episodes": 1} if name == "udrl" else {"learning_starts": 9}
    settings = {"hidden": [6], "batch_size": 8, "updates": 2, "lr": 0.01, **soon}
    return rlctl.make_agent(name, env.observation_space, env.action_space, **settings), env


def greedy_actions(agent):
    policy, obs = agent.policy(), torch.tensor(OBSERVATIONS, dtype=torch.float32)
    command = [torch.full((len(obs),), 7.0) for _ in policy.inputs]  # only udrl takes one
    with torch.no_grad():
        return policy(obs, *command).tolist()


def grid_sweep(seeds):
    """In the folder under runs/ that follows from the command."""
    return rlctl.sweep("dqn", ENV, seeds=seeds, grid={"n_step": [1, 2]}, workers=1, **REPLAY)


def search_sweep(trials):
    search = {"ranges": {"gamma": (0.5, 0.9)}, "trials": trials, "out": "search"}
    return rlctl.sweep("dqn", ENV, seeds=1, workers=1, **search, **REPLAY)


def runs_of(sweep):
    folders = sorted(run["run"] for entry in sweep.ranking for run in entry["runs"])
    return {run: {"settings": settings(run), "metrics": metrics(run)} for run in folders}
