"""The numbers and flags in `info`, gathered into one figure for each episode."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from rlctl import _core
from rlctl._errors import InputError, suggest, warn
from rlctl._values import MASK_KEY

KINDS = ("last", "mean", "sum")
MOST = 64
_MOST_KEYS = 1024  # that are remembered, so that keys which never repeat cannot fill the memory
_DEEPEST = 3
# What Gymnasium's own wrappers and conventions put there. The time of an episode never repeats.
SUCCESS = ("is_success", "success")
_USUAL = dict.fromkeys(SUCCESS, "last")
_USUAL |= dict.fromkeys((MASK_KEY, "TimeLimit.truncated", "final_obs", "final_info"), "off")
_USUAL |= dict.fromkeys(("episode.r", "episode.l", "episode.t"), "off")
_IGNORED = -1

Info = dict[str, float]


def chosen_kinds(table: Any, prefix: str = "") -> dict[str, str]:
    """The setting `info`, checked, with a dotted name for what is nested."""
    kinds: dict[str, str] = {}
    for key, kind in table.items():
        if isinstance(kind, Mapping):
            kinds |= chosen_kinds(kind, f"{prefix}{key}.")
            continue
        kind = kinds[f"{prefix}{key}"] = "off" if kind is False else str(kind).lower()
        if kind not in (choices := (*KINDS, "off")):
            raise InputError(f"info.{prefix}{key} cannot be {kind!r}. {suggest(kind, choices)}")
    return kinds


def mean_figures(each: Iterable[Info | None]) -> Info:
    """Of every figure, over those that have it."""
    found: dict[str, list[float]] = {}
    for figures in filter(None, each):
        for name, value in figures.items():
            found.setdefault(name, []).append(value)
    return {name: fmean(found[name]) for name in sorted(found)}


def with_zeros(info: Info | None, events: Collection[str]) -> Info | None:
    """A flag or a sum that an episode never gave is 0: a crash is told only when it happens."""
    return dict(sorted((dict.fromkeys(events, 0.0) | (info or {})).items())) if events else info


class Ledger:
    """The last value, the sum and the count of each figure, in each environment's episode.

    A flag's figure is its last value and a number's is its mean, unless `chosen` says otherwise.
    """

    def __init__(self, num_envs: int, chosen: Mapping[str, str], events: set[str]) -> None:
        """The names of flags and sums are added to `events`."""
        self.kinds: dict[str, str] = {}  # by name, in the order of the columns
        self._table = np.zeros((MOST, 3, num_envs))
        self._columns = _Columns(self.kinds, _USUAL | dict(chosen), events)
        # Of a row and its info. Text and all else that is no finite number are passed over.
        self.add = _core.figure_adder(self._table, self._columns.known, self._columns.assign)

    def add_rows(self, info: Mapping[Any, Any], rows: Any, known: Any = None) -> None:
        """A vector environment's info, for the rows that are flagged."""
        known = self._columns.known if known is None else known
        for key, values in info.items():
            if str(key).startswith("_") and str(key)[1:] in info:
                continue  # Gymnasium's flags for the rows that have that key
            if not isinstance(values, dict | np.ndarray) or known.get(key) == _IGNORED:
                continue
            flags = info.get(f"_{key}", rows)
            are_flags = isinstance(flags, np.ndarray) and flags.dtype == bool
            given = rows & flags if are_flags and flags.shape == rows.shape else rows
            if isinstance(values, dict):
                inner = known.get(key, None) or self._columns.assign(known, key, values)
                if isinstance(inner, dict):
                    self.add_rows(values, given, inner)
            elif values.size == len(rows) and given.any():
                self._add_column(known, key, values.reshape(-1), given)

    def _add_column(self, known: dict[Any, Any], key: Any, values: Any, given: Any) -> None:
        first = values[given.argmax()]
        if values.dtype.kind == "O" and _core.numbers_in({key: first}):
            numbers = _core.numbers_in(dict(enumerate(values.tolist())))
            values = np.array([numbers.get(row, np.nan) for row in range(len(values))], float)
        if values.dtype.kind not in "biuf":
            return
        column = known[key] if key in known else self._columns.assign(known, key, first)
        if isinstance(column, int) and column != _IGNORED:
            last, total, count = self._table[column]
            given = given & np.isfinite(values)
            np.copyto(last, values, where=given)
            np.add(total, values, out=total, where=given)
            count += given

    def clear(self, rows: Any) -> None:
        self._table[: len(self.kinds), :, rows] = 0

    def latest(self, row: int) -> Iterator[tuple[str, float, float, float]]:
        """Each figure that the episode has had, with its last value, its sum and its count."""
        columns = zip(self.kinds, self._table[: len(self.kinds), :, row].tolist(), strict=True)
        return ((name, last, total, count) for name, (last, total, count) in columns if count)

    def of_episode(self, row: int) -> Info | None:
        figures = {}
        for name, last, total, count in sorted(self.latest(row)):
            kind = self.kinds[name]
            value = last if kind == "last" else total if kind == "sum" else total / count
            if abs(value) < 1e300:  # so that a mean over episodes is finite too
                figures[name] = value
        return figures or None


class _Columns:
    """Gives each key of an info its column. `known` is nested as the info is."""

    def __init__(self, kinds: dict[str, str], chosen: Mapping[str, str], events: set[str]) -> None:
        self.known: dict[Any, Any] = {}
        self._kinds, self._chosen, self._events = kinds, chosen, events
        self._paths: dict[int, tuple[str, ...]] = {id(self.known): ()}
        self._keys, self._has_warned = 0, False

    def assign(self, known: dict[Any, Any], key: Any, value: Any) -> Any:
        path = (*self._paths[id(known)], str(key))
        name = ".".join(path).encode("utf-8", "backslashreplace").decode()
        is_flag = isinstance(value, bool | np.bool_)
        kind = self._chosen.get(name, "last" if is_flag else "mean")
        # Room is kept for those that the user has named.
        is_full = len(self._kinds) + len(self._awaited() - {name}) >= MOST
        place: Any = _IGNORED
        if kind == "off" or len(path) > _DEEPEST:
            pass
        elif isinstance(value, dict):
            if self._keys < _MOST_KEYS:
                place = {}
                self._paths[id(place)] = path
        elif name in self._kinds or not is_full:
            self._kinds.setdefault(name, kind)
            place = list(self._kinds).index(name)
            if is_flag or kind == "sum":
                self._events.add(name)
        elif not self._has_warned:
            self._has_warned = True
            warn(
                f"info has more than {MOST} figures. {name} and further new ones are left out, "
                "unless you name them, as in --set info.NAME=mean."
            )
        if self._keys < _MOST_KEYS or place != _IGNORED:
            known[key], self._keys = place, self._keys + 1
        return place

    def _awaited(self) -> set[str]:
        chosen = self._chosen.items()
        named = {name for name, kind in chosen if kind != "off" and _USUAL.get(name) != kind}
        return set(sorted(named - self._kinds.keys())[: MOST - 1])
