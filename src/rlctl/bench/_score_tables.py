"""Scores as rows of text, for the terminal and the manual."""

import statistics
from collections.abc import Iterator, Sequence

from rlctl.bench._scores import Group, Score, groups


def score_tables(scores: Sequence[Score]) -> Iterator[tuple[str, list[list[str]]]]:
    if presets := [score for score in scores if not score.scaled]:
        yield "Mean return of best, over fresh episodes", preset_rows(presets)
    for title, held_out in ("Tasks for tuning", False), ("Tasks held out of tuning", True):
        if tasks := [score for score in scores if score.scaled and score.held_out == held_out]:
            yield title, task_rows(tasks)
    if summary := groups(scores):
        yield "Interquartile mean: 0 is random, and 1 a good policy", group_rows(summary)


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
