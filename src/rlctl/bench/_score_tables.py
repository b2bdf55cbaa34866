"""Scores as rows of text, for the terminal and the manual."""

import statistics
from collections.abc import Sequence

from rlctl.bench._ground import Group
from rlctl.bench._scores import Score


def preset_rows(scores: Sequence[Score]) -> list[list[str]]:
    rows = [["Row", "Steps", "Median", "Each seed", "Seconds", "Published"]]
    for score in scores:
        each = " ".join(map(shown, score.returns))
        figures = [shown(score.median), each, shown(score.train_seconds)]
        rows.append([score.name, f"{score.steps:,}", *figures, score.published])
    return rows


def task_rows(scores: Sequence[Score]) -> list[list[str]]:
    rows = [["Task", "Steps", "Score", "Worst seed", "Seconds", "Each seed's return", "Good"]]
    for score in scores:
        scaled = [f"{choose(score.scaled):z.2f}" for choose in (statistics.median, min)]
        returns = [" ".join(map(shown, score.returns)), shown(score.good)]
        rows.append([score.name, f"{score.steps:,}", *scaled, shown(score.train_seconds), *returns])
    return rows


def group_rows(groups: Sequence[Group]) -> list[list[str]]:
    rows = [["Group", "Tasks", "Score", "95% interval", "Worst seed", "Seconds", "Failed runs"]]
    for group in groups:
        interval = "{:z.2f} to {:z.2f}".format(*group.interval) if group.interval else ""
        worst = f"{group.worst_score:z.2f} (seed {group.worst_seed})"
        figures = [f"{group.score:z.2f}", interval, worst, shown(group.train_seconds)]
        rows.append([group.name, str(group.tasks), *figures, str(group.failed)])
    return rows


def shown(value: float | None) -> str:
    if value is None:
        return "failed"
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 1 else 2}f}"
