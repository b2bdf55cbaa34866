"""The values of a Gymnasium space: their parts, rows of them, and checked private copies."""

import math
import numbers
import reprlib
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl import _core
from rlctl._errors import InputError
from rlctl._nested import leaves

Path = tuple[str | int, ...]
Reader = Callable[[Any], Any]

MASK_KEY = "action_mask"
LARGEST_REWARD = 3e38  # about the most that float32 holds


class BadValueError(Exception):
    """A value that its space rules out. The source adds the step, and raises a RunError."""


def leaf_spaces(space: Space[Any], path: Path = ()) -> list[tuple[Path, Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    parts: Any = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return [leaf for key, part in parts for leaf in leaf_spaces(part, (*path, key))]


def map_space(function: Callable[[Any], Any], space: Space[Any]) -> Any:
    """Dicts and tuples like the space's values, with `function(leaf_space)` at each leaf."""
    if isinstance(space, spaces.Dict):
        return {key: map_space(function, part) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_space(function, part) for part in space.spaces)
    return function(space)


def nested_like(space: Space[Any], items: Iterable[Any]) -> Any:
    remaining = iter(items)
    return map_space(lambda _: next(remaining), space)


def pick(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def name_of_part(path: Path, whole: str = "obs") -> str:
    return whole + "".join(f"[{key!r}]" for key in path)


def zeros(space: Space[Any], *axes: int) -> Any:
    return map_space(lambda leaf: np.zeros((*axes, *leaf.shape), leaf.dtype), space)


def stack(space: Space[Any], values: Sequence[Any]) -> Any:
    """Many values as one, with a row for each in every array."""
    arrays = (
        np.array([pick(value, path) for value in values], leaf.dtype).reshape(-1, *leaf.shape)
        for path, leaf in leaf_spaces(space)
    )
    return nested_like(space, arrays)


def unstack(space: Space[Any], stacked: Any) -> list[Any]:
    """A copy of each row, with an int for a Discrete part."""
    columns = [
        array.tolist() if isinstance(leaf, spaces.Discrete) else [*map(np.array, array)]
        for (_, leaf), array in zip(leaf_spaces(space), leaves(stacked, np.ndarray), strict=True)
    ]
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return columns[0]
    return [nested_like(space, row) for row in zip(*columns, strict=True)]


def rows_of(space: Space[Any], actions: Any) -> Any:
    """A sequence of the rows of a list, an array, or a nesting of arrays."""
    return unstack(space, actions) if isinstance(actions, dict | tuple) else actions


def setter(space: Space[Any], target: Any, of_leaf: Any = _core.setter) -> Callable[[Any], None]:
    """A function that copies a value, nested as the space is, into the arrays of `target`."""
    parts = [(path, of_leaf(pick(target, path))) for path, _ in leaf_spaces(space)]

    def set_parts(value: Any) -> None:
        for path, set_part in parts:
            set_part(pick(value, path))

    return set_parts if isinstance(target, dict | tuple) else parts[0][1]


def row_writer(space: Space[Any], target: Any, read: Reader) -> Callable[[int, Any], None]:
    """A function that puts a value into one row of `target`, as `read` would check it."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return _core.row_writer(target, read)
    parts = [(path, pick(target, path)) for path, _ in leaf_spaces(space)]

    def write(row: int, value: Any) -> None:
        value = read(value)
        for path, array in parts:
            array[row] = pick(value, path)

    return write


def reader(space: Space, field: str, rows: tuple[int, ...] = ()) -> Reader:
    """A function that copies a value, or `rows` of them, into the exact form of `space`."""
    if isinstance(space, spaces.Discrete) and not rows:
        return _integer_reader(space, field)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _choices_reader(space, field, rows)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return _array_reader(space, field, rows)
    if isinstance(space, spaces.Dict):
        return _dict_reader(space, field, rows)
    if isinstance(space, spaces.Tuple):
        return _tuple_reader(space, field, rows)
    raise InputError(
        f"The space of {field} is {space}, which has no fixed size. Use a wrapper to turn it "
        "into Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of those."
    )


def read_reward(value: Any, field: str) -> float:
    if not isinstance(value, float | int | np.floating | np.integer):
        value = numbers_of(value, field)
        if value.size != 1:
            raise BadValueError(f"{field} has shape {value.shape}, and must be one number")
        value = value.item()
    if type(value) is int and value.bit_length() > 1000:  # which no float holds
        raise BadValueError(f"{field} is too large to learn from")
    if not math.isfinite(value):
        raise BadValueError(f"{field} is {_fault(value)}")
    if abs(float(value)) >= LARGEST_REWARD:
        raise BadValueError(f"{field} is {value:g}, too large to learn from")
    return float(value)


def read_flag(value: Any, field: str) -> bool:
    flags = numbers_of(value, field)
    if flags.size != 1:
        raise BadValueError(f"{field} has shape {flags.shape}, and must be one true or false")
    if flags.item() != flags.item():
        raise BadValueError(f"{field} is NaN")
    return bool(flags.item())


def one_for_each(value: Any, count: int, field: str) -> NDArray[Any]:
    array = numbers_of(value, field)
    if array.size != count:
        raise BadValueError(f"{field} has shape {array.shape}, and there are {count} environments")
    return array.reshape(count)


def read_mask(value: Any, size: int | None, field: str) -> NDArray[np.bool_]:
    """One flag for each action. `size` is None until a first mask has shown it."""
    mask = numbers_of(value, field)
    if mask.ndim > 1 and is_in_order(mask.shape, (mask.size,)):
        mask = mask.reshape(-1)
    if mask.ndim != 1 or size not in (None, len(mask)):
        wanted = "one flag for each action" if size is None else f"shape {(size,)}"
        raise BadValueError(f"{field} has shape {mask.shape}, and must have {wanted}")
    if not _core.all_finite(mask):
        raise BadValueError(f"{field} holds {_fault(mask)}, where 1 is legal and 0 is not")
    return mask.astype(bool)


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


def _array_reader(space: Space, field: str, rows: tuple[int, ...]) -> Reader:
    shape, dtype = (*rows, *(space.shape or ())), np.dtype(space.dtype)
    model = np.broadcast_to(np.zeros((), dtype), shape)
    return _core.finite_copier(model, lambda value: _converted(value, shape, dtype, field))


def _choices_reader(space: Any, field: str, rows: tuple[int, ...]) -> Reader:
    read_array = _array_reader(space, field, rows)
    low, high = space.start, space.start + ((space.nvec if space.shape else space.n) - 1)

    def read(value: Any) -> NDArray[Any]:
        value = read_array(value)
        if np.count_nonzero(outside := (value < low) | (value > high)):
            wrong = value[outside.nonzero()[0][0]] if rows else value
            raise BadValueError(f"{field} is {wrong.tolist()}, outside {space}")
        return value

    return read


def _dict_reader(space: spaces.Dict, field: str, rows: tuple[int, ...]) -> Reader:
    parts = [(key, reader(part, f"{field}[{key!r}]", rows)) for key, part in space.spaces.items()]

    def read(value: Any) -> dict[str, Any]:
        # A pandas row or table has keys too, though it is no Mapping.
        if type(value) is not dict and not hasattr(value, "keys"):
            raise BadValueError(f"{field} is {reprlib.repr(value)}, and its space is a Dict")
        try:
            return {key: read_part(value[key]) for key, read_part in parts}
        except KeyError as missing:
            raise BadValueError(f"{field} lacks the key {missing}") from None

    return read


def _tuple_reader(space: spaces.Tuple, field: str, rows: tuple[int, ...]) -> Reader:
    parts = [reader(part, f"{field}[{index}]", rows) for index, part in enumerate(space.spaces)]

    def read(value: Any) -> tuple[Any, ...]:
        is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != len(parts):
            raise BadValueError(
                f"{field} is {reprlib.repr(value)}, and its space is a Tuple of {len(parts)}"
            )
        return tuple([read_part(part) for read_part, part in zip(parts, value, strict=True)])

    return read


def _converted(value: Any, shape: tuple[int, ...], dtype: np.dtype, field: str) -> NDArray[Any]:
    given = numbers_of(value, field)
    if given.shape != shape:
        if not is_in_order(given.shape, shape):
            raise BadValueError(f"{field} has shape {given.shape}, and its space has shape {shape}")
        given = given.reshape(shape)
    if given.dtype == dtype and _core.all_finite(array := given.copy()):  # only its layout differs
        return array
    if not _core.all_finite(given):
        raise BadValueError(f"{field} {'holds' if shape else 'is'} {_fault(given)}")
    with np.errstate(over="ignore", invalid="ignore"):
        array = given.astype(dtype, order="C")
    if not (_core.all_finite(array) if dtype.kind == "f" else np.array_equal(array, given)):
        raise BadValueError(f"{field} holds a value that its space's {dtype} cannot hold")
    return array


def is_in_order(given: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether two shapes differ only by axes of length 1, so that no number changes its place."""
    return [n for n in given if n != 1] == [n for n in wanted if n != 1]


def numbers_of(value: Any, field: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
    except (ValueError, TypeError, RuntimeError):  # The last is torch's, for a gradient.
        pass
    try:
        return np.array(_plain(value))
    except _NoNumberError as error:
        (item,) = error.args
        said = "is" if item is value else "holds"
        raise BadValueError(
            f"{field} {said} {reprlib.repr(item)}, where numbers are expected"
        ) from None
    except OverflowError:
        raise BadValueError(f"{field} holds a number that is too large") from None
    except (ValueError, TypeError, RuntimeError):  # rows of several lengths, say
        raise BadValueError(
            f"{field} is {reprlib.repr(value)}, where numbers are expected"
        ) from None


class _NoNumberError(Exception):
    """Carries the first item of a value that is no number."""


def _plain(value: Any) -> Any:
    """Python's own numbers, in lists that are nested as `value` is. Text is never parsed."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, np.timedelta64):
        real: Any = value
        # Whole numbers stay exact beyond 2**53, where floats do not.
        is_whole = math.isfinite(real) and abs(real) < 2**63 and real == int(real)
        return int(real) if is_whole else float(real)
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if hasattr(value, "detach") and hasattr(value, "cpu"):  # a tensor
        tensor = value.detach().cpu()
        if not tensor.is_complex():
            return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    elif hasattr(value, "__array__") and not isinstance(value, np.generic):
        array = np.asarray(value)
        if array.dtype.kind in "biufO":
            return _plain(array.tolist())
    raise _NoNumberError(value)


def _fault(value: Any) -> str:
    return "NaN" if np.isnan(value).any() else "infinity"
