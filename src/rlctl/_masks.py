"""The choices that an action is made of, and reading the masks that say which are legal."""

import functools
import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl._values import (
    BadValueError,
    leaf_spaces,
    name_of_part,
    numbers_of,
    read_mask,
)

MOST_ACTIONS = 4096  # in a list of every combination
Flags = NDArray[np.bool_]


def choices_in(leaf: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The number of values of each choice in one part of an action, and its first value."""
    if isinstance(leaf, spaces.MultiBinary):
        sizes, starts = np.full(leaf.shape, 2), np.zeros(leaf.shape)
    elif isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = getattr(leaf, "nvec", getattr(leaf, "n", 0)), leaf.start
    else:
        sizes = starts = np.zeros(0)
    return np.ravel(sizes).astype(np.int64), np.ravel(starts).astype(np.int64)


def choice_sizes(space: Space[Any]) -> list[int]:
    return [size for _, leaf in leaf_spaces(space) for size in choices_in(leaf)[0].tolist()]


def has_few_combinations(space: Space[Any]) -> bool:
    """Whether it is one array of choices, and a list can hold all that it can be."""
    sizes = [] if space.shape is None else choice_sizes(space)
    return bool(sizes) and sum(map(math.log, sizes)) <= math.log(MOST_ACTIONS + 0.5)


def is_of_combinations(flags: int, space: Space[Any]) -> bool:
    """Whether a mask of this size can only have a flag for each combination of the choices."""
    sizes = choice_sizes(space)
    return has_few_combinations(space) and math.prod(sizes) == flags != sum(sizes)


class MaskReader:
    """Turns a mask into one row of flags.

    One that is nested as the action is has a flag for each value of each choice. Those stay side by
    side if `by_choice`, or if their combinations are too many for a flag each. None is for
    a list of the user's own, whose one row of flags is never Gymnasium's mask of switches.
    """

    def __init__(self, space: Space[Any], field: str, by_choice: bool | None) -> None:
        self._space, self._field = space, field
        self._sizes = choice_sizes(space)
        self._is_one_choice = isinstance(space, spaces.Discrete) or not self._sizes
        self._combines = not by_choice and has_few_combinations(space)
        self._total, self._firsts = sum(self._sizes), np.cumsum([0, *self._sizes[:-1]])
        self._combinations = math.prod(self._sizes) if self._combines else 0
        is_switches = isinstance(space, spaces.MultiBinary) and by_choice is not None
        self._switches = len(self._sizes) if is_switches else -1

    def __call__(self, mask: Any, size: int | None) -> Flags:
        """`size` is None until a first mask has shown it."""
        if not self._is_one_choice and self._is_nested(mask):
            mask = self._read_nested(mask)
            if self._combines:
                parts = np.split(mask, self._firsts[1:])
                mask = functools.reduce(np.logical_and.outer, parts).ravel()
        return read_mask(mask, size, self._field)

    @functools.cached_property
    def _read_nested(self) -> Callable[[Any], Flags]:
        return _nested_reader(self._space, self._field)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_read_nested"}

    def is_by_choice(self, flags: int) -> bool:
        """Whether so many are the flags of several choices, side by side."""
        return flags == self._total != self._combinations and not self._is_one_choice

    def fault(self, flags: Flags) -> str:
        """Why no action is legal, if none is."""
        if not self.is_by_choice(len(flags)):
            return "" if np.count_nonzero(flags) else "allows no action"
        allowed = np.logical_or.reduceat(flags, self._firsts)
        if np.count_nonzero(allowed) == len(allowed):
            return ""
        return f"allows no value of {choice_names(self._space)[allowed.argmin()]}"

    def allowing(self, table: Any) -> Any:
        """Whether each row of a table allows an action."""
        if not self.is_by_choice(table.shape[1]):
            return table.any(axis=1)
        return np.logical_or.reduceat(table != 0, self._firsts, axis=1).all(axis=1)

    def _is_nested(self, mask: Any) -> bool:
        rows = _rows(mask)
        if not all(map(_has_items, rows)):
            return isinstance(mask, Mapping) or rows[0] is not mask
        if isinstance(mask, tuple) and rows[0] is not mask:
            return True
        is_one_row = len(rows) == 1 or all(len(row) == 1 for row in rows)
        return not is_one_row or sum(map(len, rows)) == self._switches


def _nested_reader(space: Any, field: str) -> Callable[[Any], Flags]:
    """None, or a missing key, allows all of that part."""
    sizes = choice_sizes(space)
    if space.shape is not None:
        read = functools.partial(_flags_of_leaf, space, sizes, field)
    else:
        keys = space.spaces if isinstance(space, spaces.Dict) else range(len(space))
        parts = {key: _nested_reader(space[key], f"{field}[{key!r}]") for key in keys}
        read = functools.partial(_flags_of_parts, space, parts, field)
    everything = np.ones(sum(sizes), bool)
    return lambda mask: everything if mask is None or not sizes else read(mask)


def _flags_of_parts(space: Any, parts: dict[Any, Any], field: str, mask: Any) -> Flags:
    if isinstance(space, spaces.Tuple):
        if not _has_items(mask) or len(mask) != len(parts):
            wanted = f"a tuple of {len(parts)}"
            raise BadValueError(f"{field} is {reprlib.repr(mask)}, and must be {wanted}")
        mask = dict(enumerate(mask))
    if not isinstance(mask, Mapping):
        raise BadValueError(f"{field} is {reprlib.repr(mask)}, and must be a dict")
    for key in mask.keys() - parts.keys():
        raise BadValueError(f"{field} has the key {key!r}, and the action has none of that name")
    return np.concatenate([read(mask.get(key)) for key, read in parts.items()])


def _flags_of_leaf(leaf: Any, sizes: list[int], field: str, mask: Any) -> Flags:
    if isinstance(leaf, spaces.MultiBinary):
        held = numbers_of(mask, field).ravel()
        if len(held) != len(sizes):
            return read_mask(held, 2 * len(sizes), field)
        # True and False are more likely to say which switches may be on.
        if held.dtype == bool or np.count_nonzero(held * (held - 1) * (held - 2)):
            raise BadValueError(
                f"{field} has one item for each switch, so as in Gymnasium each must be the number "
                "0 to hold it off, 1 to hold it on, or 2 to leave it free"
            )
        return np.stack([held != 1, held != 0], axis=1).ravel()
    rows = _rows(mask)
    if len(rows) == 1:
        return read_mask(rows[0], sum(sizes), field)
    if len(rows) != len(sizes):
        raise BadValueError(f"{field} has {len(rows)} rows, and there are {len(sizes)} choices")
    return np.concatenate(
        [
            np.ones(size, bool) if row is None else read_mask(row, size, f"{field}[{index}]")
            for index, (row, size) in enumerate(zip(rows, sizes, strict=True))
        ]
    )


def _has_items(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def _rows(mask: Any) -> list[Any]:
    """The innermost sequences of a nesting, in order, with any dict or None that is among them."""
    first = next(iter(mask), 0) if _has_items(mask) else 0
    if _has_items(first) or first is None or isinstance(first, Mapping):
        return [row for part in mask for row in _rows(part)]
    return [mask]


def choice_names(space: Space[Any]) -> list[str]:
    """As in action['machines'][2], in the order of `choice_sizes`."""
    return [
        name_of_part(path, "action") + "".join(f"[{i}]" for i in place)
        for path, leaf in leaf_spaces(space)
        if len(choices_in(leaf)[0])
        for place in np.ndindex(leaf.shape)
    ]
