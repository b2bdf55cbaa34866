"""Trains the rows of scores.toml on several seeds, and scores each run on fresh episodes."""

import statistics
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, suggest
from rlctl.experiments._job import Job, Status
from rlctl.experiments._runner import run_jobs

EPISODES = 100


@dataclass(frozen=True)
class Score:
    name: str
    agent: str
    env: str
    published: str
    returns: list[float | None]  # by seed; None where the run failed
    steps: int
    train_seconds: float | None
    errors: list[str]

    @property
    def median(self) -> float | None:
        """A failed run counts as the lowest."""
        ranked = [-float("inf") if value is None else value for value in self.returns]
        median = statistics.median(ranked)
        return None if median == -float("inf") else median


def chosen_rows(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A name is a row's or a suite's. The full suite includes the quick one."""
    rows = tomllib.loads(Path(__file__).with_name("scores.toml").read_text("utf-8"))
    suites: dict[str, list[str]] = {"quick": [], "full": []}
    for name, row in rows.items():
        suite = row.get("suite", "full")
        for holder in [suite, "full"] if suite == "quick" else [suite]:
            suites.setdefault(holder, []).append(name)
    for name in names:
        if name not in rows and name not in suites:
            raise InputError(f"There is no suite or row {name}. {suggest(name, [*suites, *rows])}")
    return {row: rows[row] for name in names for row in suites.get(name, [name])}


def benchmark_scores(
    names: Sequence[str],
    folder: Path,
    *,
    seeds: int | None = None,
    workers: int | None = None,
    progress: Callable[[Sequence[Status]], None] | None = None,
) -> list[Score]:
    """Runs that `folder` already holds are not trained again."""
    rows = chosen_rows(names)
    jobs = [
        Job(
            row["agent"],
            row["env"],
            seed,
            folder / name / f"seed-{seed}",
            row.get("settings", {}),
            EPISODES,
        )
        for name, row in rows.items()
        for seed in islice(count(row.get("first_seed", 1)), seeds or row.get("seeds", 5))
    ]
    statuses = run_jobs(jobs, workers, progress)
    return [
        _score(name, row, [status for status in statuses if status.job.folder.parent.name == name])
        for name, row in rows.items()
    ]


def _score(name: str, row: dict[str, Any], statuses: list[Status]) -> Score:
    results = [status.result for status in statuses if status.result]
    return Score(
        name,
        row["agent"],
        row["env"],
        row.get("published", ""),
        [status.result.return_mean if status.result else None for status in statuses],
        max((result.steps for result in results), default=0),
        statistics.median(result.train_seconds for result in results) if results else None,
        [status.error for status in statuses if status.error],
    )


def score_rows(scores: Sequence[Score]) -> list[list[str]]:
    def shown(value: float | None) -> str:
        if value is None:
            return "failed"
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 1 else 2}f}"

    rows = [["Row", "Steps", "Median", "Each seed", "Seconds", "Published"]]
    for score in scores:
        each = " ".join(map(shown, score.returns))
        figures = [shown(score.median), each, shown(score.train_seconds)]
        rows.append([score.name, f"{score.steps:,}", *figures, score.published])
    return rows
