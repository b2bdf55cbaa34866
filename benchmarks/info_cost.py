"""What figures in `info` cost, as a share of dqn-small's training time.

Whole runs vary by more than that cost. So this times the part that differs, the source's step on an
environment that does nothing else, and sets it against dqn-small's time for each step.
"""

import statistics
import tempfile
import timeit

import gymnasium
import numpy as np

import rlctl
from rlctl.bench._speed_cases import CASES, OURS
from rlctl.bench._speed_trial import layer_of
from rlctl.envs import EnvRecipe, open_source
from rlctl.training._metrics import Metrics

STEPS = 2000


class Idle(gymnasium.Env):
    """Its episodes are as long as those of dqn-small, on average."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (4,)), gymnasium.spaces.Discrete(2)

    def __init__(self, info):
        self.info, self.obs = info, np.zeros(4, np.float32)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.obs, {}

    def step(self, action):
        self.time += 1
        return self.obs, 1.0, self.time == 80, False, self.info


def stepper(count, folder):
    values = (0.25, np.float32(0.5), 3, True, np.float64(0.75))
    info = {f"figure_{i}": values[i % len(values)] for i in range(count)}
    source, actions = open_source(EnvRecipe(Idle, {"info": info}), seed=0), {"": np.zeros(1, int)}
    metrics = Metrics(folder / f"{count}.jsonl", 1000, tensorboard=False)
    metrics.open(0)

    def run():
        for _ in range(STEPS):
            source.observe()
            source.step(actions)
            if source.finished:
                metrics.add_episodes(source.steps, source.finished)
                source.finished.clear()

    return run


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        layers = (layer_of(CASES["dqn-small"], OURS, seed, "cpu") for seed in range(5))
        runs = [rlctl.train(out=f"{out}/{layer['seed']}", **layer) for layer in layers]
        usual = statistics.median(run.train_seconds / run.steps for run in runs)
        steppers = {count: stepper(count, runs[0].path) for count in (0, 3, 10, 30)}
        rounds = [[timeit.timeit(run, number=1) for run in steppers.values()] for _ in range(50)]
    print(f"dqn-small takes {usual * 1e6:.1f} µs a step")
    for place, count in list(enumerate(steppers))[1:]:
        more = statistics.median(each[place] - each[0] for each in rounds) / STEPS
        print(f"{count} figures take {more * 1e6:.2f} µs more, or {more / usual:.1%}")
