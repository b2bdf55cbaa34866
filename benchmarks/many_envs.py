"""What many environments cost and gain, for docs/performance.md. It needs envpool.

python benchmarks/many_envs.py cost|learning
"""

import statistics
import sys
import tempfile
import time
import warnings

from manual import markdown_table, publish

import rlctl
from rlctl.bench._machine import describe_machine
from rlctl.bench._speed_cases import CASES, OURS
from rlctl.bench._speed_trial import layer_of
from rlctl.settings._config import resolve

SIZES = (64, 256, 1024, 4096)
SEEDS = (1, 2, 3)
# The scaling was chosen on CartPole, Acrobot and Pendulum, and on other seeds.
TASKS = [
    ("dqn", "CartPole-v1", 475),
    ("dqn", "LunarLander-v3", 200),
    ("sac", "InvertedPendulum-v5", 950),
]


def train(**settings):
    with tempfile.TemporaryDirectory() as folder:
        return rlctl.train(out=folder, **settings)


def cost():
    """dqn-vector's work, with as many updates for each environment step at every size."""
    times = {size: [] for size in SIZES}
    for seed in SEEDS:
        for size in SIZES:
            layer = layer_of(CASES["dqn-vector"], OURS, seed, "cpu")
            run = train(**layer | {"env_args": layer["env_args"] | {"num_envs": size}})
            times[size].append(1e6 * run.train_seconds / run.steps)
    medians = [f"{statistics.median(each):.2f}" for each in times.values()]
    rows = [["Copies", *(f"{size:,}" for size in SIZES)], ["µs for each step", *medians]]
    publish("performance.md", "copies", markdown_table(rows))


def seconds_to(goal, agent, task, size, seed, **settings):
    """Until an evaluation reaches the goal. The evaluations' own time counts."""
    env = {"env": "envpool:make_gymnasium", "env_args": {"task_id": task, "num_threads": 1}}
    env["env_args"]["num_envs"] = size
    reached, start = [], time.perf_counter()

    def is_reached(evaluation):
        if evaluation.return_mean >= goal:
            reached.append(time.perf_counter() - start)
        return bool(reached)

    schedule = {"eval_episodes": 10, "final_episodes": 0}
    train(agent=agent, seed=seed, callback=is_reached, **schedule, **env, **settings)
    return f"{reached[0]:.1f}" if reached else "never"


def learning():
    rows = [["Task", "Goal", "One environment", "256, not scaled", "256"]]
    for agent, task, goal in TASKS:
        usual = {"train_every": resolve([{"agent": agent}]).agent.train_every}
        cells = [
            ", ".join(seconds_to(goal, agent, task, size, seed, **settings) for seed in SEEDS)
            for size, settings in ((1, {}), (256, usual), (256, {}))
        ]
        rows.append([f"{agent}, {task}", str(goal), *cells])
        print(rows[-1], file=sys.stderr)
    publish("performance.md", "many", f"On an {describe_machine()}:", markdown_table(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"cost": cost, "learning": learning}[sys.argv[1]]()
