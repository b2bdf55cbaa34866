"""Sums up the proving ground, with the tasks that are tuned on apart from those held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlctl.bench._scores import Score
from rlctl.experiments._statistics import interquartile_mean, interval


@dataclass(frozen=True)
class Group:
    """The scores of some tasks, as interquartile means: of all runs, and of the worst seed's."""

    name: str
    tasks: int
    score: float
    interval: tuple[float, float] | None
    worst_seed: int
    worst_score: float
    failed: int
    train_seconds: float  # for one seed of every task


def groups(scores: Sequence[Score]) -> list[Group]:
    members = {
        name: [score for score in scores if score.scaled and score.held_out == held_out]
        for name, held_out in (("tuning", False), ("held-out", True))
    }
    return [_group(name, tasks) for name, tasks in members.items() if tasks]


def _group(name: str, tasks: Sequence[Score]) -> Group:
    runs = np.array([task.scaled for task in tasks])  # tasks × seeds
    by_seed = interquartile_mean(runs.T)
    return Group(
        name,
        len(tasks),
        float(interquartile_mean(runs.ravel())),
        interval(list(runs)),
        tasks[0].seeds[by_seed.argmin()],
        float(by_seed.min()),
        sum(task.returns.count(None) for task in tasks),
        sum(task.train_seconds or 0 for task in tasks),
    )
