"""Trains rows on several seeds, and scores each run on fresh episodes."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rlctl._errors import InputError
from rlctl._nested import merged
from rlctl.bench._suites import Row
from rlctl.experiments._job import Job, Status
from rlctl.experiments._scheduler import run_jobs
from rlctl.experiments._statistics import interquartile_mean, interval
from rlctl.settings._config import resolve

_MAKE_THE_TASK = ("agent", "env", "env_args", "wrappers")


@dataclass(frozen=True)
class Score:
    """The runs of one row. `random` and `good` are None outside the proving ground."""

    name: str
    agent: str
    env: str
    published: str
    returns: list[float | None]  # by seed; None where the run failed
    steps: int
    train_seconds: float | None
    errors: list[str]
    seeds: list[int] = field(default_factory=list)
    random: float | None = None
    good: float | None = None
    held_out: bool = False

    @property
    def median(self) -> float | None:
        """A failed run counts as the lowest."""
        ranked = [-float("inf") if value is None else value for value in self.returns]
        median = statistics.median(ranked)
        return None if median == -float("inf") else median

    @property
    def scaled(self) -> list[float]:
        """Each seed's return, from random actions (0) to the good policy (1). A failure is 0."""
        if self.random is None or self.good is None:
            return []
        span = self.good - self.random
        return [0.0 if value is None else (value - self.random) / span for value in self.returns]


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


def benchmark_scores(
    rows: Mapping[str, Row],
    folder: Path,
    settings: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    first_seed: int | None = None,
    workers: int | None = None,
    progress: Callable[[Sequence[Status]], None] | None = None,
) -> list[Score]:
    """`settings` win over each row's own. Runs that `folder` holds are not trained again."""
    settings = settings or {}
    _require_fitting(settings, rows)
    jobs = []
    for name, row in rows.items():
        layer = merged({"final_episodes": row.episodes, **row.settings}, settings)
        first = row.first_seed if first_seed is None else first_seed
        for seed in range(first, first + (seeds or row.seeds)):
            jobs.append(Job(row.agent, row.env, seed, folder / name / f"seed-{seed}", layer))
    statuses = run_jobs(jobs, workers, progress)
    return [_score(name, row, statuses) for name, row in rows.items()]


def _require_fitting(settings: Mapping[str, Any], rows: Mapping[str, Row]) -> None:
    agents = dict.fromkeys(row.agent for row in rows.values())
    schemas = {agent: resolve([{"agent": agent}]).schema for agent in agents}
    for name, value in settings.items():
        if name == "seed":
            raise InputError("Choose the seeds with --first-seed and --seeds.")
        if name in _MAKE_THE_TASK:
            raise InputError(f"Each row has its own {name}. To try another, use rlctl sweep.")
        if (name, value) == ("final_episodes", 0):
            raise InputError("final_episodes cannot be 0 here: a score is their mean return.")
        lacking = [agent for agent in agents if name not in schemas[agent]]
        if 0 < len(lacking) < len(agents):
            flags = " ".join(f"--agent {agent}" for agent in agents if agent not in lacking)
            raise InputError(
                f"{name} is not a setting of {', '.join(lacking)}. Run the others with: {flags}"
            )


def _score(name: str, row: Row, statuses: list[Status]) -> Score:
    statuses = [status for status in statuses if status.job.folder.parent.name == name]
    results = [status.result for status in statuses if status.result]
    return Score(
        name,
        row.agent,
        row.env,
        row.published,
        [status.result.return_mean if status.result else None for status in statuses],
        max((result.steps for result in results), default=0),
        statistics.median(result.train_seconds for result in results) if results else None,
        [status.error for status in statuses if status.error],
        [status.job.seed for status in statuses],
        row.random,
        row.good,
        row.held_out,
    )


def groups(scores: Sequence[Score]) -> list[Group]:
    """The proving ground's tasks that are tuned on, apart from those held out."""
    return [
        _group(name, tasks)
        for name, held_out in (("tuning", False), ("held-out", True))
        if (tasks := [score for score in scores if score.scaled and score.held_out == held_out])
    ]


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
