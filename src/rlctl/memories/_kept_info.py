"""Packs the numbers of each step's info into one row, for goal functions that read them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl._nested import merged, nested
from rlctl._values import MASK_KEY
from rlctl.envs._figures import SUCCESS
from rlctl.envs._goals import small_arrays_in

_SPARE = 8  # numbers, for entries that the first info lacks
_CHEAP = 40
_TYPES = {"b": bool, "i": np.int64, "f": np.float64}  # each holds those before it


def _entries(info: dict[Any, Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any]]:
    for key, value in info.items():
        if isinstance(value, dict):
            yield from _entries(value, (*path, key))
        else:
            yield (*path, key), value


class KeptInfo:
    """Gives each entry its columns when it is first seen. NaN stands for one that is absent."""

    def __init__(self) -> None:
        self.width = 0
        self._places: dict[tuple[Any, ...], tuple[int, tuple[int, ...], str]] = {}

    def fit_to(self, info: Any) -> None:
        self.width = _SPARE + sum(value.size for _, value in _entries(small_arrays_in(info)))

    def may_be_read_later(self, info: Any) -> bool:
        """Whether it costs little, and has more than the environment's word on success."""
        names = {path[0] for path, _ in _entries(small_arrays_in(info))}
        return self.width <= _CHEAP and bool(names - {*SUCCESS, MASK_KEY})

    def packed(self, infos: list[Any]) -> NDArray[np.float64]:
        rows = np.full((len(infos), self.width), np.nan)
        for row, info in zip(rows, infos, strict=True):
            for path, value in _entries(small_arrays_in(info)):
                if (start := self._place(path, value)) is not None:
                    row[start : start + value.size] = value.ravel()
        return rows

    def _place(self, path: tuple[Any, ...], value: Any) -> int | None:
        kind = value.dtype.kind.replace("u", "i")
        if path not in self._places:
            used = sum(math.prod(shape) for _, shape, _ in self._places.values())
            if used + value.size > self.width:
                return None
            self._places[path] = (used, value.shape, kind)
        start, shape, had = self._places[path]
        if kind != had:
            self._places[path] = (start, shape, max(kind, had, key=[*_TYPES].index))
        return start if value.size == math.prod(shape) else None

    def unpacked(self, rows: NDArray[np.float64]) -> dict[Any, Any]:
        """A column for each entry, masked where a row lacks it."""
        info: dict[Any, Any] = {}
        for path, (start, shape, kind) in self._places.items():
            column = rows[:, start : start + math.prod(shape)].reshape(len(rows), *shape)
            absent = np.isnan(column)
            column = np.where(absent, 0, column).astype(_TYPES[kind])
            info = merged(
                info, nested(path, np.ma.array(column, mask=absent) if absent.any() else column)
            )
        return info

    def state_dict(self) -> dict[str, Any]:
        places = [[[*path], at, [*shape], kind] for path, (at, shape, kind) in self._places.items()]
        return {"width": self.width, "places": places}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.width = state["width"]
        self._places = {(*p,): (at, (*shape,), kind) for p, at, shape, kind in state["places"]}
