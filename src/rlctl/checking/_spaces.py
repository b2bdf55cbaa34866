"""Describes the spaces, and sets the values that were seen against those that they declare."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlctl._layout import listed, number
from rlctl._values import Path, leaf_spaces, name_of_part
from rlctl.acting._grids import NO_BOUND
from rlctl.checking._report import Finding, Part, Range
from rlctl.envs import Seat

Ranges = Mapping[tuple[str, Path], tuple[Any, Any]]

_MOST_ITEMS = 10
_WILD = 1e15  # above any time in milliseconds


def space_text(space: Any, with_bounds: bool = False) -> str:
    if not isinstance(space, spaces.Box):
        return " ".join(str(space).split())
    bounds = " from {} to {}".format(*map(number, _span(*_bounds(space)))) * with_bounds
    return f"Box({' x '.join(map(str, space.shape)) or 1}, {space.dtype}){bounds}"


def parts(
    seats: Mapping[str, Seat], ranges: Ranges, treatments: Mapping[tuple[str, Path], str]
) -> Iterator[Part]:
    for seat, path, leaf in _leaves(seats):
        seen, bounds, items = ranges.get((seat, path)), _bounds(leaf), []
        if seen and isinstance(leaf, spaces.Box) and len(leaf.shape) == 1:
            columns = zip(*(np.ravel(each) for each in (*seen, *bounds)), strict=True)
            if 1 < leaf.low.size <= _MOST_ITEMS:
                items = [(_span(a, b), _span(low, high)) for a, b, low, high in columns]
        described = (name_of_part(path), space_text(leaf), treatments.get((seat, path), ""))
        yield Part(seat, *described, _span(*seen) if seen else None, _span(*bounds), items)


def range_problems(seats: Mapping[str, Seat], ranges: Ranges) -> Iterator[Finding]:
    outside, wild = [], []
    for seat, path, leaf in _leaves(seats):
        if (seat, path) not in ranges or not isinstance(leaf, spaces.Box):
            continue
        lowest, highest = (np.asarray(each, np.float64) for each in ranges[seat, path])
        low, high = _bounds(leaf)
        name = f"{seat}'s " * bool(seat) + name_of_part(path)
        is_below = (lowest < low) & ~np.isclose(lowest, low)
        is_outside = is_below | ((highest > high) & ~np.isclose(highest, high))
        for at in map(tuple, np.argwhere(is_outside)):
            value, declared = (lowest if is_below[at] else highest)[at], (low[at], high[at])
            bounds = " to ".join(f"{bound:g}" for bound in declared)
            outside.append(f"{_item(name, at)} reached {value:g} (declared {bounds})")
        largest = np.where(-lowest > highest, lowest, highest)
        for at in map(tuple, np.argwhere((np.abs(largest) > _WILD) & ~is_outside)):
            wild.append(f"{_item(name, at)} reached {largest[at]:g}")
    if outside:
        yield Finding(
            "bounds",
            f"Observations leave their space: {listed(outside, 3)}. Widen the bounds, or mend the "
            "values if they are wrong.",
        )
    if wild:
        yield Finding(
            "wild values",
            f"Some values are huge: {listed(wild, 3)}. If that stands for a missing reading, give "
            "an ordinary value in its place, and a flag beside it.",
        )


def _leaves(seats: Mapping[str, Seat]) -> Iterator[tuple[str, Path, Any]]:
    for name, seat in seats.items():
        yield from ((name, path, leaf) for path, leaf in leaf_spaces(seat.observation_space))


def _item(name: str, at: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, at))}]" if at else name


def _bounds(leaf: Any) -> tuple[Any, Any]:
    if isinstance(leaf, spaces.Box):
        low, high = leaf.low.astype(np.float64), leaf.high.astype(np.float64)
        return np.where(low < -NO_BOUND, -np.inf, low), np.where(high > NO_BOUND, np.inf, high)
    if isinstance(leaf, spaces.MultiBinary):
        return 0, 1
    return leaf.start, leaf.start + (leaf.nvec if leaf.shape else leaf.n) - 1


def _span(low: Any, high: Any) -> Range:
    return (float(np.min(low)), float(np.max(high))) if np.size(low) else (0.0, 0.0)
