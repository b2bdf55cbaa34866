"""What each run scored, finished or not, and on which episodes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlctl._errors import InputError
from rlctl.experiments._records import read_rows
from rlctl.runs._result import merit, read_result

# What a score rests on, the most trustworthy first.
BASES = ("fresh", "optimistic", "training", "unfinished")


@dataclass(frozen=True)
class Score:
    """One run's return and figures. `basis` is one of `BASES`."""

    path: Path
    seed: Any
    basis: str
    best_by: str
    steps: int = 0
    seconds: float = 0.0
    return_mean: float = math.nan
    info: dict[str, float] = field(default_factory=dict)
    info_kinds: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def merit(self, by: str) -> float:
        return merit(by, self.return_mean, self.info)


def read_score(run: Path, settings: Mapping[str, Any]) -> Score:
    seed, by = settings.get("seed", 0), str(settings.get("best_by", "return"))
    planned = steps if isinstance(steps := settings.get("steps"), int) else 0
    result = read_result(run)
    rows = [] if result and result.steps >= planned else read_rows(run, ["train", "eval"])
    reached = max((row["step"] for row in rows), default=0)
    if result and reached <= result.steps:  # or else the run has been taken further since
        stale = "training" if settings.get("eval_episodes") == 0 else "optimistic"
        return Score(
            *(run, seed, "fresh" if result.episodes else stale, result.best_by),
            *(result.steps, result.train_seconds, result.return_mean),
            *(result.info, result.info_kinds, result.warnings),
        )
    try:
        seconds = max((float(row.get("seconds", 0)) for row in rows), default=0.0)
        evaluations = [row for row in rows if row["event"] == "eval"]
        is_over = any(row["step"] >= planned for row in evaluations)
        facts = (run, seed, "optimistic" if is_over else "unfinished", by, reached, seconds)
        scores = [Score(*facts, *_figures(row)) for row in evaluations]
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise InputError(f"{run / 'metrics.jsonl'} has a score that is no number.") from None
    # Of two equals, training keeps the later.
    scored = (score for score in reversed(scores) if math.isfinite(score.merit(by)))
    return max(scored, key=lambda score: score.merit(by), default=Score(*facts))


def _figures(row: Mapping[str, Any]) -> tuple[float, dict[str, float]]:
    total, info = row.get("return_mean"), row.get("info") or {}
    return math.nan if total is None else float(total), {n: float(x) for n, x in info.items()}
