"""The choices that an action is made of, and reading the masks that say which are legal."""

import functools
import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl._values import (
    BadValueError,
    is_in_order,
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
    side if `by_choice`, or if their combinations are too many for a flag each.
    """

    def __init__(self, space: Space[Any], field: str, by_choice: bool) -> None:
        self._space, self._field = space, field
        self._sizes = choice_sizes(space)
        self._is_one_choice = isinstance(space, spaces.Discrete) or not self._sizes
        self._combines = not by_choice and has_few_combinations(space)
        self._total, self._firsts = sum(self._sizes), np.cumsum([0, *self._sizes[:-1]])
        self._combinations = math.prod(self._sizes) if self._combines else 0
        self._is_by_choice = not (self._is_one_choice or self._combines)

    def __call__(self, mask: Any, size: int | None) -> Flags:
        """`size` is None until a first mask has shown it."""
        if not self._is_one_choice and self._is_nested(mask):
            mask = self._flags(self._space, mask, self._field)
            if self._combines:
                parts = np.split(mask, self._firsts[1:])
                mask = functools.reduce(np.logical_and.outer, parts).ravel()
        return read_mask(mask, size, self._field)

    def is_by_choice(self, flags: int) -> bool:
        """Whether so many are the flags of several choices, side by side."""
        is_known = self._is_by_choice or flags != self._combinations
        return flags == self._total and not self._is_one_choice and is_known

    def fault(self, flags: Flags) -> str:
        """Why no action is legal, if none is."""
        if not self.is_by_choice(len(flags)):
            return "" if np.count_nonzero(flags) else "allows no action"
        allowed = np.logical_or.reduceat(flags, self._firsts)
        if np.count_nonzero(allowed) == len(allowed):
            return ""
        return f"allows no value of {choice_names(self._space)[allowed.argmin()]}"

    def allowing(self, table: Any) -> Flags:
        """Whether each row of a table allows an action."""
        if not self.is_by_choice(table.shape[1]):
            return table.any(axis=1)
        return np.logical_or.reduceat(table != 0, self._firsts, axis=1).all(axis=1)

    def _is_nested(self, mask: Any) -> bool:
        if isinstance(mask, np.ndarray) and mask.dtype != object:
            is_row = mask.ndim < 2 or is_in_order(mask.shape, (mask.size,))
            is_gymnasiums = isinstance(self._space, spaces.MultiBinary) and self._is_by_choice
            return not is_row or (is_gymnasiums and mask.size == len(self._sizes))
        if isinstance(mask, tuple | list | np.ndarray):
            return any(x is None or isinstance(x, Mapping) or _has_items(x) for x in mask[:1]) and (
                isinstance(mask, tuple)
                or (len(mask) > 1 and any(np.size(x) > 1 for x in _rows(mask)))
            )
        return isinstance(mask, Mapping)

    def _flags(self, space: Any, mask: Any, field: str) -> Flags:
        """None, or a missing key, allows all of that part."""
        sizes = choice_sizes(space)
        if mask is None or not sizes:
            return np.ones(sum(sizes), bool)
        if space.shape is not None:
            return _flags_of_leaf(space, sizes, mask, field)
        is_dict = isinstance(space, spaces.Dict)
        keys = list(space.spaces if is_dict else range(len(space)))
        fits = isinstance(mask, Mapping) if is_dict else _has_items(mask) and len(mask) == len(keys)
        if not fits:
            wanted = "a dict" if is_dict else f"a tuple of {len(keys)}"
            raise BadValueError(f"{field} is {reprlib.repr(mask)}, and must be {wanted}")
        for key in (key for key in mask if key not in keys) if is_dict else ():
            raise BadValueError(
                f"{field} has the key {key!r}, and the action has none of that name"
            )
        given = [mask.get(key) for key in keys] if is_dict else mask
        pairs = zip(keys, given, strict=True)
        return np.concatenate([self._flags(space[k], x, f"{field}[{k!r}]") for k, x in pairs])


def _has_items(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def _rows(mask: Any) -> list[Any]:
    """The innermost sequences of a nesting, in order."""
    if isinstance(mask, Mapping):
        return [[0, 0]]
    if _has_items(mask) and len(mask) and (_has_items(mask[0]) or mask[0] is None):
        return [row for part in mask for row in _rows(part)]
    return [mask]


def _flags_of_leaf(leaf: Any, sizes: list[int], mask: Any, field: str) -> Flags:
    if isinstance(leaf, spaces.MultiBinary) and np.size(numbers_of(mask, field)) == len(sizes):
        held = numbers_of(mask, field).ravel()  # as Gymnasium has it
        if held.dtype == bool or not np.isin(held, (0, 1, 2)).all():
            raise BadValueError(
                f"{field} has one item for each switch, so each must be the number 0 to hold it "
                "off, 1 to hold it on, or 2 to leave it free"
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


def choice_names(space: Space[Any]) -> list[str]:
    """As in action['machines'][2], in the order of `choice_sizes`."""
    return [
        name_of_part(path, "action") + "".join(f"[{i}]" for i in place)
        for path, leaf in leaf_spaces(space)
        if len(choices_in(leaf)[0])
        for place in np.ndindex(leaf.shape)
    ]
