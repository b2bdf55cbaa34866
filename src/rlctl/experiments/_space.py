"""The settings that a sweep varies: lists of values, and ranges for a search."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from rlctl._errors import InputError
from rlctl._nested import merged, nested
from rlctl.settings._literals import parse_literal, parse_number

_RANGE_FORM = "LOW:HIGH, LOW:HIGH:log or LOW:HIGH:linear"


@dataclass(frozen=True)
class Range:
    """The interval that a search draws a setting from, in whole numbers if both ends are."""

    low: float
    high: float
    log: bool

    @classmethod
    def of(cls, name: str, given: Any) -> "Range":
        parts = list(given) if isinstance(given, list | tuple) else []
        ends, scale = parts[:2], parts[2:]
        numeric = all(isinstance(end, Real) and not isinstance(end, bool) for end in ends)
        if len(ends) < 2 or not numeric or scale not in ([], ["log"], ["linear"]):
            raise InputError(
                f"The range of {name} must be (low, high), with 'log' or 'linear' after them if "
                f"you like, not {given!r}."
            )
        low, high = (end.item() if hasattr(end, "item") else end for end in ends)
        if not -1e38 < low < high < 1e38:
            raise InputError(f"The range of {name} must rise, and {low} to {high} does not.")
        if scale == ["log"] and low <= 0:
            raise InputError(f"A log range must start above 0, and that of {name} starts at {low}.")
        return cls(low, high, scale == ["log"] or (not scale and 0 < 10 * low <= high))


@dataclass(frozen=True)
class Space:
    """The settings that a sweep varies, each with its choices or its range."""

    choices: dict[str, list[Any]]
    ranges: dict[str, Range]

    @property
    def size(self) -> int:
        return math.prod(len(values) for values in self.choices.values())

    def grid(self) -> Iterator[dict[str, Any]]:
        for values in itertools.product(*self.choices.values()):
            yield dict(zip(self.choices, values, strict=True))

    def holds(self, point: Mapping[str, Any]) -> bool:
        """Whether `point` has just these settings, each as a choice or, for a range, a number."""
        text = json.JSONEncoder(sort_keys=True).encode  # NaN differs from itself
        return (
            point.keys() == {*self.choices, *self.ranges}
            and all(text(point[name]) in map(text, known) for name, known in self.choices.items())
            and all(isinstance(point[name], Real) for name in self.ranges)
        )

    def probes(self) -> Iterator[dict[str, Any]]:
        """Points that, between them, hold every choice and both ends of every range."""
        axes = self.choices | {name: [each.low, each.high] for name, each in self.ranges.items()}
        first = {name: values[0] for name, values in axes.items()}
        yield first
        for name, values in axes.items():
            yield from (first | {name: value} for value in values[1:])


def parse_grid(items: Sequence[str]) -> dict[str, list[Any]]:
    grid = {}
    for name, text in _pairs(items, "--grid", "A,B"):
        try:
            grid[name] = parse_literal(f"[{text}]")
        except InputError as error:
            raise InputError(f"--grid {name}: {error}") from None
    return grid


def parse_ranges(items: Sequence[str]) -> dict[str, tuple[Any, ...]]:
    ranges = {}
    for name, text in _pairs(items, "--range", "LOW:HIGH"):
        parts = [part.strip().lower() for part in text.replace("..", ":").split(":")]
        ends, scale = [parse_number(part) for part in parts[:2]], parts[2:]
        if len(ends) < 2 or None in ends or scale not in ([], ["log"], ["linear"]):
            raise InputError(f"--range {name} takes {_RANGE_FORM}, not {text}.")
        ranges[name] = (*ends, *scale)
    return ranges


def _pairs(items: Iterable[str], flag: str, form: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for item in items:
        name, _, text = (part.strip() for part in item.partition("="))
        if not (text and all(name.split("."))):
            raise InputError(f"{flag} takes KEY={form}, not {item!r}.")
        if name in seen:
            raise InputError(f"{flag} {name} is given twice. Put all of its values in one.")
        seen.add(name)
        yield name, text


def with_point(settings: Mapping[str, Any], point: Mapping[str, Any]) -> dict[str, Any]:
    """A dotted name, as `env_args.gravity`, sets one key of a table. Tables merge."""
    result = dict(settings)
    for name, value in point.items():
        result = merged(result, nested(name.split("."), value))
    return result
