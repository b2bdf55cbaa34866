"""Candidates, which are settings with their runs, and their order of merit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlctl.experiments._job import Status
from rlctl.experiments._statistics import interquartile_mean, interval, normaliser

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
    def returns(self) -> dict[str, list[float]]:
        """Of the runs that have finished, by environment."""
        found: dict[str, list[float]] = {}
        for run in self.runs:
            if run.result:
                found.setdefault(run.job.env, []).append(run.result.return_mean)
        return found


@dataclass(frozen=True)
class Standing:
    """A candidate's scores, as they compare with those of the others."""

    candidate: Candidate
    scores: list[Any]  # an array for each environment, normalised if there are several

    @property
    def score(self) -> float | None:
        return float(interquartile_mean(np.hstack(self.scores))) if self.scores else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return interval(self.scores) if self.scores else None

    @property
    def returns(self) -> dict[str, float]:
        by_env = self.candidate.returns
        return {env: float(interquartile_mean(values)) for env, values in by_env.items()}


def rank(candidates: Sequence[Candidate]) -> list[Standing]:
    """Best first. One that lacks a run comes after all that are whole: its survivors flatter it."""
    returns = [candidate.returns for candidate in candidates]
    envs = {run.job.env for candidate in candidates for run in candidate.runs}
    scales: dict[str, Any] = {}
    for env in envs:
        pooled = [value for each in returns for value in each.get(env, ())]
        scales[env] = normaliser(pooled) if pooled and len(envs) > 1 else np.asarray
    standings = [
        Standing(candidate, [scales[env](values) for env, values in each.items()])
        for candidate, each in zip(candidates, returns, strict=True)
    ]

    def order(standing: Standing) -> tuple[float, ...]:
        place, score = _ORDER.index(standing.candidate.state), standing.score
        # Many settings reach an environment's highest return on most seeds. The mean parts them.
        merit = (np.inf,) if score is None else (-score, -np.hstack(standing.scores).mean())
        return place, *merit

    return sorted(standings, key=order)
