"""Checked private copies of the values that pass between an environment and an agent."""

import functools
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl._core import all_finite, finite_copier
from rlctl._errors import InputError

Reader = Callable[[Any], Any]

LARGEST_REWARD = 3e38  # about the most that float32 holds


class BadValueError(Exception):
    """A value that its space rules out. The world adds the step, and raises a RunError."""


def reader(space: Space, field: str) -> Reader:
    """A function that copies a value into the exact form of `space`, or says why it cannot."""
    if isinstance(space, spaces.Discrete):
        return _integer_reader(space, field)
    if isinstance(space, spaces.MultiDiscrete):
        return _choices_reader(space, field)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return _array_reader(space, field)
    if isinstance(space, spaces.Dict):
        return _dict_reader(space, field)
    if isinstance(space, spaces.Tuple):
        return _tuple_reader(space, field)
    raise InputError(
        f"The space of {field} is {space}, which has no fixed size. Use a wrapper to turn it "
        "into Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of those."
    )


def read_reward(value: Any, field: str) -> float:
    if not isinstance(value, float | int | np.floating | np.integer):
        value = _numbers(value, field)
        if value.size != 1:
            raise BadValueError(f"{field} has shape {value.shape}, and must be one number")
        value = value.item()
    if not math.isfinite(value):
        raise BadValueError(f"{field} is {_fault(value)}")
    if abs(float(value)) >= LARGEST_REWARD:
        raise BadValueError(f"{field} is {value:g}, too large to learn from")
    return float(value)


def read_mask(value: Any, size: int | None, field: str) -> NDArray[np.bool_]:
    """One flag for each action. `size` is None until a first mask has shown it."""
    if isinstance(value, tuple) and value and np.ndim(value[0]) == 1:
        # Gymnasium masks each part of a MultiDiscrete space; agents choose from their product.
        parts = [_numbers(part, field).astype(bool) for part in value]
        value = functools.reduce(np.logical_and.outer, parts).ravel()
    mask = _numbers(value, field)
    if mask.ndim != 1 or size not in (None, len(mask)):
        wanted = "one flag for each action" if size is None else f"shape {(size,)}"
        raise BadValueError(f"{field} has shape {mask.shape}, and must have {wanted}")
    if not all_finite(mask):
        raise BadValueError(f"{field} holds {_fault(mask)}, where 1 is legal and 0 is not")
    return mask.astype(bool)


def stack(space: Space, values: Sequence[Any]) -> Any:
    """Many values of `space` as one array, or as nested lists of arrays for a nested space."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [stack(space[key], [value[key] for value in values]) for key in _keys(space)]
    return np.array(values, dtype=space.dtype).reshape(len(values), *(space.shape or ()))


def unstack(space: Space, stacked: Any) -> list[Any]:
    """The inverse of `stack`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return list(np.asarray(stacked))
    keys = _keys(space)
    columns = [unstack(space[key], part) for key, part in zip(keys, stacked, strict=True)]
    rows = list(zip(*columns, strict=True))
    if isinstance(space, spaces.Tuple):
        return rows
    return [dict(zip(keys, row, strict=True)) for row in rows]


def _keys(space: spaces.Dict | spaces.Tuple) -> list[Any]:
    return list(space.spaces) if isinstance(space, spaces.Dict) else list(range(len(space)))


def _integer_reader(space: spaces.Discrete, field: str) -> Reader:
    low = int(space.start)
    high = low + int(space.n)

    def read(value: Any) -> int:
        if type(value) is not int:
            exact = isinstance(value, np.integer)
            value = int(value if exact else _converted(value, (), np.dtype(np.int64), field))
        if low <= value < high:
            return value
        raise BadValueError(f"{field} is {value}, outside {space}")

    return read


def _array_reader(space: Space, field: str) -> Reader:
    shape, dtype = space.shape or (), np.dtype(space.dtype)
    model = np.broadcast_to(np.zeros((), dtype), shape)
    return finite_copier(model, lambda value: _converted(value, shape, dtype, field))


def _choices_reader(space: spaces.MultiDiscrete, field: str) -> Reader:
    read_array = _array_reader(space, field)
    low, high = space.start, space.start + (space.nvec - 1)

    def read(value: Any) -> NDArray[Any]:
        value = read_array(value)
        if np.count_nonzero((value < low) | (value > high)):
            raise BadValueError(f"{field} is {value.tolist()}, outside {space}")
        return value

    return read


def _dict_reader(space: spaces.Dict, field: str) -> Reader:
    parts = [(key, reader(part, f"{field}[{key!r}]")) for key, part in space.spaces.items()]

    def read(value: Any) -> dict[str, Any]:
        if type(value) is not dict and not isinstance(value, Mapping):
            raise BadValueError(f"{field} is {reprlib.repr(value)}, and its space is a Dict")
        try:
            return {key: read_part(value[key]) for key, read_part in parts}
        except KeyError as missing:
            raise BadValueError(f"{field} lacks the key {missing}") from None

    return read


def _tuple_reader(space: spaces.Tuple, field: str) -> Reader:
    parts = [reader(part, f"{field}[{index}]") for index, part in enumerate(space.spaces)]

    def read(value: Any) -> tuple[Any, ...]:
        is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != len(parts):
            raise BadValueError(
                f"{field} is {reprlib.repr(value)}, and its space is a Tuple of {len(parts)}"
            )
        return tuple([read_part(part) for read_part, part in zip(parts, value, strict=True)])

    return read


def _converted(value: Any, shape: tuple[int, ...], dtype: np.dtype, field: str) -> NDArray[Any]:
    given = _numbers(value, field)
    if given.shape != shape:
        raise BadValueError(f"{field} has shape {given.shape}, and its space has shape {shape}")
    if not all_finite(given):
        raise BadValueError(f"{field} {'holds' if shape else 'is'} {_fault(given)}")
    with np.errstate(over="ignore", invalid="ignore"):
        array = given.astype(dtype, order="C")
    if not (all_finite(array) if dtype.kind == "f" else np.array_equal(array, given)):
        raise BadValueError(f"{field} holds a value that its space's {dtype} cannot hold")
    return array


def _numbers(value: Any, field: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
    except (ValueError, TypeError):
        pass
    raise BadValueError(f"{field} is {reprlib.repr(value)}, where numbers are expected")


def _fault(value: Any) -> str:
    return "NaN" if np.isnan(value).any() else "infinity"
