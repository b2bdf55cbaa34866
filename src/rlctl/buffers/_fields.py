"""Describes spaces to the extension, and converts or explains the values that it does not expect.

The extension calls the functions here by name whenever a value is not already in its stored form.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl._values import map_space
from rlctl.buffers._spaces import unsupported

MAX_COUNT = 2**31
MAX_FRAMES = MAX_ENVS = 2**16


@dataclass(frozen=True)
class Leaf:
    """The type and shape of one array in a space's values."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def describe(space: Space[Any]) -> Any:
    """The space as dicts and tuples of leaves."""
    return map_space(_leaf, space)


def _leaf(space: Space[Any]) -> Leaf:
    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        # By name, it is the native-order instance that arrays share, and compares by identity.
        return Leaf(np.dtype(np.dtype(space.dtype).name), space.shape or ())
    raise unsupported(space)


def native_seed(seed: int | None) -> int:
    if seed is not None:
        seed = whole_number("seed", seed, 0, None)
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])


def whole_number(name: str, value: Any, lowest: int = 1, highest: int | None = MAX_COUNT) -> int:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)  # 1e6 is a common way to write a capacity.
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if number < lowest or (highest is not None and number > highest):
        limits = f"at least {lowest}" if highest is None else f"from {lowest} to {highest:,}"
        raise ValueError(f"{name} must be {limits}, not {number:,}")
    return number


def real_number(name: str, value: Any, lowest: float, highest: float) -> float:
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not lowest <= float(value) <= highest:
        raise ValueError(f"{name} must be from {lowest:g} to {highest:g}, not {value}")
    return float(value)


def refuse_choice(name: str, value: object, choices: Sequence[str]) -> NoReturn:
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def convert(
    name: str, value: Any, dtype: np.dtype[Any], shape: tuple[int, ...] | None
) -> NDArray[Any]:
    """`value` as a contiguous array. Floats may be rounded; nothing else may be lost."""
    array = _as_numbers(name, value)
    if shape is not None and array.shape != shape:
        if [size for size in array.shape if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
        array = array.reshape(shape)
    if np.can_cast(array.dtype, dtype):
        return np.asarray(array, dtype, order="C")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C")
        lost = np.isinf(converted) & ~np.isinf(array) if dtype.kind == "f" else converted != array
    if lost.any():
        raise ValueError(f"{name} holds {array[lost].flat[0]}, which does not fit in {dtype}")
    return converted


def _as_numbers(name: str, value: Any) -> NDArray[Any]:
    try:
        if hasattr(value, "detach"):  # A torch tensor, perhaps on a device or in a graph.
            value = value.detach().cpu()
            if value.is_floating_point() and value.element_size() < 4:
                value = value.float()  # NumPy has no bfloat16.
            value = value.numpy()
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        found = f"an array of {array.dtype}" if array.ndim else f"{value!r:.60}"
        raise TypeError(f"{name} must hold real numbers, not {found}")
    return array


def tuple_item(name: str, value: Any, size: int, index: int) -> Any:
    is_array = getattr(value, "ndim", 0) > 0
    if isinstance(value, str | bytes) or not (isinstance(value, Sequence) or is_array):
        raise TypeError(f"{name} must be a tuple of {size}, not {type(value).__name__}")
    if len(value) != size:
        raise ValueError(f"{name} must have {size} parts, not {len(value)}")
    return value[index]


def dict_item(name: str, value: Any, keys: list[Any], index: int) -> Any:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict with keys {keys}, not {type(value).__name__}")
    if set(value) != set(keys):
        raise ValueError(f"{name} must have the keys {keys}, not {list(value)}")
    return value[keys[index]]


def refuse_output(name: str, value: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NoReturn:
    wanted = f"{name} in out must be a NumPy array of {dtype} with shape {shape}"
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{wanted}, not {type(value).__name__}")
    if value.dtype != dtype or value.shape != shape:
        raise ValueError(f"{wanted}, not of {value.dtype} with shape {value.shape}")
    raise ValueError(f"{name} in out must be writable, aligned and C-contiguous")


def stack_steps(name: str, description: Any, steps: Any) -> Any:
    """A list of a Dict or Tuple space's values, regrouped as one list for each leaf."""
    if isinstance(description, Leaf) or not isinstance(steps, list):
        return steps
    if isinstance(description, dict):
        keys = list(description)
        return {
            key: stack_steps(
                f"{name}[{key!r}]", child, [dict_item(name, step, keys, index) for step in steps]
            )
            for index, (key, child) in enumerate(description.items())
        }
    size = len(description)
    return tuple(
        stack_steps(f"{name}[{index}]", child, [tuple_item(name, s, size, index) for s in steps])
        for index, child in enumerate(description)
    )
