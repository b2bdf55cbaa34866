"""The sweeps that choose each agent's general defaults, over several environments at once.

    python benchmarks/defaults.py FOLDER

It takes about an hour on two cores, and renews its table in docs/scores.md. Runs that FOLDER
already holds are not trained again.
"""

import sys
from pathlib import Path

from manual import markdown_table, publish

import rlctl

FINITE = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3"]
CONTINUOUS = ["Pendulum-v1", "LunarLanderContinuous-v3", "Hopper-v5", "HalfCheetah-v5"]
RATES = [1e-3, 2e-3]
# Environments, steps, the grid, and the setting that is tried again in longer runs.
SWEEPS = {
    "dqn": (FINITE, 50_000, {"lr": RATES, "n_step": [3, 5], "epsilon_repeat": [1, 20]}, "lr"),
    "expected-sarsa": (FINITE, 50_000, {"lr": RATES, "temperature": [0.01, 0.05, 0.2]}, "lr"),
    "action-q": (FINITE, 30_000, {"lr": RATES, "n_step": [3, 5], "epsilon_repeat": [1, 20]}, "lr"),
    "udrl": (
        ["CartPole-v1", "Acrobot-v1", "LunarLander-v3"],
        100_000,
        {"lr": [1e-3, 3e-3], "best_episodes": [10, 25]},
        "lr",
    ),
    "sac": (CONTINUOUS, 15_000, {"lr": RATES, "n_step": [1, 3]}, "n_step"),
    "td3": (CONTINUOUS, 15_000, {"lr": RATES, "n_step": [1, 3]}, "lr"),
    "ddpg": (CONTINUOUS, 15_000, {"lr": RATES, "n_step": [1, 3]}, "lr"),
}


def ranking(agent, envs, steps, grid, out, **settings):
    fixed = {"preset": False, "steps": steps, "eval_every": steps // 2, "eval_episodes": 5}
    return rlctl.sweep(agent, envs, grid=grid, out=out, **fixed, **settings).ranking


def described(entry):
    settings = ", ".join(f"{key}={value:g}" for key, value in entry["settings"].items())
    return f"{settings}: {entry['score']:.2f} ({entry['low']:.2f} to {entry['high']:.2f})"


def row(agent, folder):
    envs, steps, grid, doubtful = SWEEPS[agent]
    first = ranking(agent, envs, steps, grid, folder / agent, seeds=3, seed=101)
    rest = {key: value for key, value in first[0]["settings"].items() if key != doubtful}
    again, out = {doubtful: grid[doubtful]}, folder / f"{agent}-longer"
    second = ranking(agent, envs, 2 * steps, again, out, seeds=2, seed=111, **rest)
    return [agent, f"{steps:,}", *map(described, [first[0], first[-1], *second])]


if __name__ == "__main__":
    heading = ["Agent", "Steps", "Best of the grid", "Worst", "Twice as long: chosen", "Over"]
    rows = [row(agent, Path(sys.argv[1])) for agent in SWEEPS]
    publish("scores.md", "sweeps", markdown_table([heading, *rows]))
