"""Calls a goal environment's function on many steps, in the fastest way that is right."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlctl import _core
from rlctl._nested import leaves, map_leaves

# How a batch's info is given: not at all, as a dict of arrays, or as an array of dicts.
_WAYS = ("blind", "columns", "dicts", "rows")
_PROOFS = 8  # batches with unequal answers that are held against single rows at first
_CHECK_EVERY = 512  # and from then on


class GoalFunctionError(ValueError):
    """The function gives no number for a step."""


class Steps(NamedTuple):
    """The first `size` rows of these arrays. `info()` is a dict of arrays, perhaps masked."""

    achieved: Any
    desired: Any
    info: Callable[[], dict[Any, Any]]
    size: int

    def goals(self, rows: Any) -> list[Any]:
        """Copies, since a function may change what it is given."""
        if type(self.achieved) is np.ndarray:
            return [self.achieved[rows].copy(), self.desired[rows].copy()]
        return map_leaves(lambda x: x[rows].copy(), [self.achieved, self.desired], np.ndarray)

    @property
    def has_gaps(self) -> bool:
        return any(True for _ in leaves(self.info(), np.ma.MaskedArray))

    def infos(self) -> list[dict[Any, Any]]:
        info = self.info()
        return [_row(info, row) for row in range(self.size)]


def _row(info: dict[Any, Any], row: int) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for key, column in info.items():
        if isinstance(column, dict):
            found[key] = _row(column, row)
        elif not isinstance(column, np.ndarray):
            found[key] = map_leaves(itemgetter(row), column, np.ndarray)
        elif not np.ma.is_masked(value := column[row]):
            found[key] = np.array(value) if value.ndim else value
    return found


class _Unread(dict[Any, Any]):
    """An info that notes whether a function looks at it."""

    was_read = False

    def _read(self, *_: Any) -> Any:
        self.was_read = True
        raise LookupError("info is needed")

    get = keys = values = items = copy = pop = _read
    __getitem__ = __contains__ = __iter__ = __len__ = _read


class GoalFunction:
    """A function of (achieved_goal, desired_goal, info), whose answer for one row is the truth.

    A way to give it a whole batch is used for as long as it agrees with that.
    """

    def __init__(self, function: Callable[[Any, Any, Any], Any], name: str) -> None:
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")
        self._function, self._name = function, name
        self._way, self._calls, self._proofs = 0, 0, 0
        self.reads_info = self._takes_batches_only = False

    def __call__(self, steps: Steps) -> NDArray[np.float64]:
        self._calls += 1
        is_proven = self._proofs >= _PROOFS and self._calls % _CHECK_EVERY
        truth = None if is_proven else self.row_by_row(steps)
        while _WAYS[self._way] != "rows":
            if _WAYS[self._way] == "columns" and steps.has_gaps:
                break
            found = self._all_at_once(steps)
            if found is not None and truth is None:
                return found
            truth = self.row_by_row(steps) if truth is None else truth
            if found is not None and np.allclose(found, truth, 1e-4, 1e-6):
                self._proofs += bool(truth.min() != truth.max() or self._calls > _CHECK_EVERY)
                return found
            self._way, self._proofs = self._way + 1, 0
        return self.row_by_row(steps) if truth is None else truth

    def _all_at_once(self, steps: Steps) -> NDArray[np.float64] | None:
        way, rows, unread = _WAYS[self._way], slice(steps.size), _Unread()
        achieved, desired = steps.goals(rows)
        info: Any = unread
        if way == "columns":
            info = map_leaves(lambda x: np.array(x[rows]), steps.info(), np.ndarray)
        elif way == "dicts":
            info = np.array(steps.infos(), object)
        try:
            found = np.asarray(self._function(achieved, desired, info), np.float64)
        except Exception:  # which single rows will raise too, unless the batch is the cause
            return None
        fits = found.shape[:1] == (found.size,) == (steps.size,) and _core.all_finite(found)
        return found.reshape(-1) if fits and not unread.was_read else None

    def row_by_row(self, steps: Steps) -> NDArray[np.float64]:
        if not self.reads_info:
            unread = _Unread()
            try:
                found = self._each(steps, [unread] * steps.size)
                if not unread.was_read:
                    return found
            except GoalFunctionError:
                if not unread.was_read:
                    raise
            self.reads_info = True
        return self._each(steps, steps.infos())

    def with_info(self, info: Any, steps: Steps) -> NDArray[np.float64]:
        """For one step, with the environment's own info."""
        return self._each(steps, [info])

    def _each(self, steps: Steps, infos: list[Any]) -> NDArray[np.float64]:
        try:
            return self._numbers(steps, infos, self._takes_batches_only)
        except Exception as error:
            try:
                found = self._numbers(steps, infos, not self._takes_batches_only)
            except Exception:
                cause = f"{type(error).__name__}: {error}"
                raise GoalFunctionError(f"{self._name} fails on one step, with {cause}") from error
            self._takes_batches_only = not self._takes_batches_only
            return found

    def _numbers(self, steps: Steps, infos: list[Any], as_batches: bool) -> NDArray[np.float64]:
        goals = steps.goals(np.s_[: steps.size, None] if as_batches else slice(steps.size))
        if type(goals[0]) is not np.ndarray:
            rows = [map_leaves(itemgetter(i), goals, np.ndarray) for i in range(steps.size)]
            goals = [*zip(*rows, strict=True)]
        numbers = np.array([*map(self._function, *goals, infos)], np.float64).reshape(steps.size)
        if not np.isfinite(numbers).all():
            raise ValueError("it returned None, or a number that is not finite")
        return numbers

    def state_dict(self) -> dict[str, Any]:
        return {"way": self._way, "calls": self._calls, "proofs": self._proofs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._way, self._calls, self._proofs = state["way"], state["calls"], state["proofs"]
