"""Candidates, which are settings with their runs, and their order of merit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlctl.experiments._job import Status
from rlctl.experiments._statistics import interquartile_mean, interval, normaliser
from rlctl.runs._result import Run, merit

_ORDER = ("finished", "running", "waiting", "failed", "stopped")


@dataclass(eq=False)
class Candidate:
    """One combination of the varied settings, with its runs."""

    name: str  # of its folder
    point: dict[str, Any]
    runs: list[Status] = field(default_factory=list)
    is_stopped: bool = False

    @property
    def state(self) -> str:
        states = {run.state for run in self.runs}
        if self.is_stopped:
            return "stopped"
        if len(states) == 1:
            return states.pop()
        return "running" if states & {"running", "waiting"} else "failed"

    @property
    def results(self) -> list[Run]:
        return [run.result for run in self.runs if run.result]

    def by_env(self, by: str = "return") -> dict[str, list[float]]:
        """The return or figure of each finished run that has it."""
        found: dict[str, list[float]] = {}
        for run in self.runs:
            value = merit(by, run.result.return_mean, run.result.info) if run.result else math.nan
            if not math.isnan(value):
                found.setdefault(run.job.env, []).append(value)
        return found


@dataclass(frozen=True)
class Standing:
    """A candidate's scores, as they compare with those of the others."""

    candidate: Candidate
    scores: list[Any]  # an array for each environment, normalised if there are several
    sign: int = 1  # -1 where a lower score is better

    @property
    def score(self) -> float | None:
        return float(interquartile_mean(np.hstack(self.scores))) if self.scores else None

    @property
    def merit(self) -> float | None:
        return None if self.score is None else self.sign * self.score

    @property
    def info(self) -> dict[str, float]:
        """The interquartile mean of each figure, over the runs that have it."""
        infos = [result.info for result in self.candidate.results]
        names = sorted({name for info in infos for name in info})
        return {n: float(interquartile_mean([i[n] for i in infos if n in i])) for n in names}

    @property
    def interval(self) -> tuple[float, float] | None:
        return interval(self.scores) if self.scores else None

    @property
    def returns(self) -> dict[str, float]:
        by_env = self.candidate.by_env()
        return {env: float(interquartile_mean(values)) for env, values in by_env.items()}


def ranked_by(candidates: Sequence[Candidate]) -> str:
    """What `best_by` names, if it is the same in every run that has finished."""
    named = {result.best_by for candidate in candidates for result in candidate.results}
    return named.pop() if len(named) == 1 else "return"


def rank(candidates: Sequence[Candidate]) -> list[Standing]:
    """Best first. One that lacks a run comes after all that are whole: its survivors flatter it."""
    by = ranked_by(candidates)
    sign, name = -1 if by.startswith("-") else 1, by.removeprefix("-")
    returns = [candidate.by_env(name) for candidate in candidates]
    envs = {run.job.env for candidate in candidates for run in candidate.runs}
    scales: dict[str, Any] = {}
    for env in envs:
        pooled = [value for each in returns for value in each.get(env, ())]
        scales[env] = normaliser(pooled) if pooled and len(envs) > 1 else np.asarray
    standings = [
        Standing(candidate, [scales[env](values) for env, values in each.items()], sign)
        for candidate, each in zip(candidates, returns, strict=True)
    ]

    def order(standing: Standing) -> tuple[float, ...]:
        place, score = _ORDER.index(standing.candidate.state), standing.merit
        if score is None:
            return place, np.inf
        lacking = len(standing.candidate.results) > len(pooled := np.hstack(standing.scores))
        # Many settings reach an environment's highest return on most seeds. The mean parts them.
        return place, lacking, -score, -sign * pooled.mean()

    return sorted(standings, key=order)
