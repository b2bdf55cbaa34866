"""Searches the parameters of the rules in rlctl.examples, on seeds that no score is reported on.

    python benchmarks/rules.py

It takes under a minute. Each search starts from the best point of a coarse grid, and climbs.
"""

import functools
import itertools

import numpy as np

from rlctl.examples import admission, battery, stock

SEEDS = range(10_000, 10_400)
# The environment, its rule, and for each parameter a coarse grid and the step of the climb.
TASKS = {
    "stock": (
        stock.Stock,
        stock.rule,
        {"level": (range(160, 361, 40), 2), "cap": (range(30, 101, 10), 1)},
    ),
    "battery": (
        battery.Battery,
        battery.rule,
        {"by_night": (range(0, 4001, 500), 100), "by_day": (range(0, 4001, 500), 100)},
    ),
    "admission": (
        admission.Admission,
        admission.rule,
        {"small": (range(0, 7, 2), 1), "medium": (range(2, 12, 3), 1)},
    ),
}


def returns(env, policy, seeds):
    """One episode for each seed."""
    totals = []
    for seed in seeds:
        obs, _ = env.reset(seed=seed)
        total, over = 0.0, False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            total, over = total + reward, terminated or truncated
        totals.append(total)
    return np.array(totals, float)


def search(kind, rule, parameters):
    grids, steps = zip(*parameters.values(), strict=True)

    @functools.cache
    def mean(point, seeds=SEEDS):
        policy = functools.partial(rule, **dict(zip(parameters, point, strict=True)))
        return returns(kind(), policy, seeds).mean()

    def around(point):
        moves = [(x, x - step, x + step) for x, step in zip(point, steps, strict=True)]
        return itertools.product(*moves)

    best = max(itertools.product(*grids), key=lambda point: mean(point, SEEDS[:20]))
    for seeds in SEEDS[:50], SEEDS:
        rate = functools.partial(mean, seeds=seeds)
        while (better := max(around(best), key=rate)) != best:
            best = better
    return dict(zip(parameters, best, strict=True)), mean(best)


if __name__ == "__main__":
    for name, task in TASKS.items():
        found, mean = search(*task)
        print(f"{name}: {found} returns {mean:,.0f}", flush=True)
