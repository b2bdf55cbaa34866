"""Trains each agent with its reward in other units, and renews the table in docs/reward-units.md.

    python benchmarks/reward_units.py

It takes about eight minutes on one core.
"""

import statistics
import tempfile
from functools import partial

import gymnasium
from manual import markdown_table, publish

import rlctl

SEEDS = (0, 1, 2)
TASKS = {
    "dqn": ("CartPole-v1", 30_000),
    "expected-sarsa": ("CartPole-v1", 30_000),
    "udrl": ("CartPole-v1", 100_000),
    "action-q": ("Pendulum-v1", 20_000),
    "ddpg": ("Pendulum-v1", 10_000),
    "td3": ("Pendulum-v1", 10_000),
    "sac": ("Pendulum-v1", 10_000),
}
UNITS = {"As it is": (1, 0), "× 0.0001": (1e-4, 0), "× 100": (100, 0), "× 10,000": (1e4, 0)}
UNITS["Less 100"] = (1, -100)


def in_units(name: str, factor: float, offset: float) -> gymnasium.Env:
    return gymnasium.wrappers.TransformReward(gymnasium.make(name), lambda r: r * factor + offset)


def score(agent: str, factor: float, offset: float, seed: int) -> float:
    """In the task's own units."""
    name, steps = TASKS[agent]
    env = partial(in_units, name, factor, offset)
    evaluation = {"eval_every": steps // 4, "eval_episodes": 5, "final_episodes": 20}
    with tempfile.TemporaryDirectory() as folder:
        run = rlctl.train(
            agent, env, out=f"{folder}/run", preset=False, steps=steps, seed=seed, **evaluation
        )
    return (run.return_mean - offset * gymnasium.spec(name).max_episode_steps) / factor


def cell(agent: str, factor: float, offset: float) -> str:
    if offset and TASKS[agent][0] == "CartPole-v1":
        return ""  # Its episodes terminate, so that would be another task.
    scores = [score(agent, factor, offset, seed) for seed in SEEDS]
    return f"{statistics.median(scores):,.0f} ({min(scores):,.0f})"


if __name__ == "__main__":
    rows = [["Agent", "Task", "Steps", *UNITS]]
    for agent, (name, steps) in TASKS.items():
        rows.append([agent, name, f"{steps:,}", *(cell(agent, *each) for each in UNITS.values())])
        print(*rows[-1], sep="  ", flush=True)
    publish("reward-units.md", "units", markdown_table(rows))
