"""What `compare` returns, and how it reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rlctl._layout import WIDTH, Line, as_text, number, paragraph, table, time_text
from rlctl.experiments._labels import short_names

_MOST_ROWS, _MOST_COLUMNS = 20, 5
_LEGEND = "IQM: the mean of the middle half of seeds. With few, its interval is too narrow."


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed. `score` is the interquartile mean of `scores`."""

    name: str  # a letter, by which the verdict and the notes call it
    label: str
    agent: str
    settings: dict[str, Any]  # those in which it differs from another group
    runs: list[str]
    seeds: list[int]
    scores: list[float]
    score: float
    interval: tuple[float, float] | None
    return_mean: float | None
    info: dict[str, float]
    steps: float
    seconds: float
    bases: list[str]  # what the scores rest on


@dataclass(frozen=True)
class Pair:
    """The leading group against another. `verdict` is better, unclear or too few seeds."""

    first: str
    second: str
    probability: float
    p_value: float
    verdict: str


@dataclass(frozen=True)
class Contest:
    """The groups of one environment, the best first."""

    env: str
    by: str
    groups: list[Group]
    pairs: list[Pair]
    seeds_needed: int
    verdict: str
    notes: list[str]


@dataclass(frozen=True)
class Comparison:
    """Runs side by side, with a `Contest` for each environment."""

    environments: list[Contest]
    notes: list[str]

    def __str__(self) -> str:
        return as_text(comparison_lines(self, WIDTH))


def comparison_lines(comparison: Comparison, width: int) -> Iterator[Line]:
    names = short_names([contest.env for contest in comparison.environments])
    for place, contest in enumerate(comparison.environments):
        yield from [Line()] * bool(place)
        figure = contest.by.removeprefix("-")
        way = "higher" if figure == contest.by else "lower"
        yield Line(f", by {figure} ({way} is better)", names[contest.env], "bold")
        yield Line()
        yield from table(_ranking(contest), width, left=2)
        if (more := len(contest.groups) - _MOST_ROWS) > 0:
            yield Line(lead=f"and {more:,} more, which --json lists")
        if not place:
            yield from (Line(lead=line.text) for line in paragraph(_LEGEND, width))
        if len(figures := _figures(contest)) > 1:
            yield Line()
            yield from table(figures, width)
        yield Line()
        yield from paragraph(contest.verdict, width, "Verdict  ", "bold")
        for note in contest.notes:
            yield from paragraph(note, width, "Note     ", "yellow")
    yield from [Line()] * bool(comparison.notes)
    for note in comparison.notes:
        yield from paragraph(note, width, "Note     ", "yellow")


def _ranking(contest: Contest) -> list[list[str]]:
    header = ["", "settings", "seeds", "IQM", "95% interval", "time", "P(A better)"]
    rows, leader = [header], contest.groups[0]
    for group, pair in zip(contest.groups[:_MOST_ROWS], [None, *contest.pairs], strict=False):
        # From one run it is always 0 or 100%, which would read as certainty.
        is_shown = pair and min(len(group.seeds), len(leader.seeds)) > 1
        rows.append(
            [
                *(group.name, group.label, str(len(group.seeds)), number(group.score)),
                " to ".join(map(number, group.interval or [None])),
                time_text(group.seconds),
                f"{pair.probability:.0%}" if pair and is_shown else "-" * bool(pair),
            ]
        )
    return rows if contest.pairs else [row[:-1] for row in rows]


def _figures(contest: Contest) -> list[list[str]]:
    groups = contest.groups[:_MOST_COLUMNS]
    rows = [["mean of", *(group.name for group in groups)]]
    if contest.by.removeprefix("-") != "return":
        rows.append(["return", *(number(group.return_mean) for group in groups)])
    for name in sorted({name for group in groups for name in group.info}):
        rows.append([name, *(number(group.info.get(name)) for group in groups)])
    if len({group.steps for group in groups}) > 1:
        rows.append(["training steps", *(number(group.steps) for group in groups)])
    return rows
