"""Gymnasium spaces of fixed size, to and from strict JSON."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

# A few bytes of JSON could otherwise ask for any amount of memory.
_MAX_ELEMENTS = 2**27


def unsupported(space: object) -> TypeError:
    return TypeError(
        f"{space!r} is not a space of fixed size. "
        "Use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them."
    )


def space_to_json(space: Space[Any]) -> dict[str, Any]:
    """Data that `json.dumps(..., allow_nan=False)` accepts and `space_from_json` turns back."""
    if isinstance(space, spaces.Dict):
        for key in space.spaces:
            if not isinstance(key, str | int):
                raise TypeError(f"a Dict space's keys must be strings or integers, not {key!r}")
        items = [[key, space_to_json(child)] for key, child in space.spaces.items()]
        return {"type": "Dict", "spaces": items}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_to_json(child) for child in space.spaces]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    arrays: dict[str, Any]
    if isinstance(space, spaces.Box):
        kind, arrays = "Box", {"low": space.low, "high": space.high}
        if space.low.dtype.kind == "i" and not space.is_bounded():
            # The bounds hold the dtype's limits where they were given as infinite.
            arrays["low"] = np.where(space.bounded_below, space.low.astype(object), -np.inf)
            arrays["high"] = np.where(space.bounded_above, space.high.astype(object), np.inf)
    elif isinstance(space, spaces.Discrete):
        kind, arrays = "Discrete", {"n": space.n, "start": space.start}
    elif isinstance(space, spaces.MultiDiscrete):
        kind, arrays = "MultiDiscrete", {"nvec": space.nvec, "start": space.start}
    else:
        raise unsupported(space)
    return {
        "type": kind,
        "dtype": np.dtype(space.dtype).name,
        "shape": list(_checked_shape(space.shape or ())),
        **{name: _array_to_json(np.asarray(array)) for name, array in arrays.items()},
    }


def space_from_json(data: dict[str, Any]) -> Space[Any]:
    """The space that `space_to_json` described. Anything else is a ValueError."""
    try:
        return _parse(data)
    except (ArithmeticError, AssertionError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"not a valid description of a space: {error!r}") from error


def _parse(data: dict[str, Any]) -> Space[Any]:
    kind = data["type"]
    if kind == "Dict":
        # Given as pairs, the keys keep their order; a dict would be sorted.
        return spaces.Dict([(key, _parse(child)) for key, child in data["spaces"]])
    if kind == "Tuple":
        return spaces.Tuple([_parse(child) for child in data["spaces"]])
    if kind == "MultiBinary":
        return spaces.MultiBinary(data["n"])
    dtype, shape = np.dtype(str(data["dtype"])), _checked_shape(data["shape"])
    if dtype.kind not in "biuf":
        raise ValueError(f"a space cannot have dtype {dtype}")

    def array(name: str) -> NDArray[Any]:
        return _array_from_json(data[name], shape, dtype)

    if kind == "Box":
        box = spaces.Box(array("low"), array("high"), shape, dtype.type)
        if dtype.kind == "i":
            box.bounded_below = np.isfinite(_array_from_json(data["low"], shape, np.dtype(float)))
            box.bounded_above = np.isfinite(_array_from_json(data["high"], shape, np.dtype(float)))
        return box
    # Older versions of Gymnasium have no dtype for Discrete.
    options: dict[str, Any] = {} if dtype == np.int64 else {"dtype": dtype.type}
    if kind == "Discrete":
        return spaces.Discrete(int(array("n")), start=int(array("start")), **options)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(array("nvec"), start=array("start"), **options)
    raise ValueError(f"{kind!r} is not a known kind of space")


def _array_to_json(array: NDArray[Any]) -> Any:
    """One number if all are equal, as in an image's bounds; else all of them, flattened."""
    flat = array.ravel()
    if flat.dtype.kind == "f":
        flat = flat.astype(np.float64)
    if flat.size and (flat == flat[0]).all():
        return _number_to_json(flat[:1].tolist()[0])
    return [_number_to_json(value) for value in flat.tolist()]


def _number_to_json(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


def _array_from_json(values: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    if isinstance(values, list):
        return np.array([_number_from_json(value, dtype) for value in values], dtype).reshape(shape)
    return np.full(shape, _number_from_json(values, dtype), dtype)


def _number_from_json(value: float | str, dtype: np.dtype[Any]) -> float:
    if isinstance(value, int | float):
        return value
    if dtype.kind == "i":
        return {"-inf": np.iinfo(dtype).min, "inf": np.iinfo(dtype).max}[value]
    return float(value)


def _checked_shape(sizes: Any) -> tuple[int, ...]:
    shape = tuple(map(int, sizes))
    if math.prod(shape) > _MAX_ELEMENTS:
        raise ValueError(f"a space of shape {shape} is too large to be described")
    return shape
