"""Follows a NumPy array on its way to torch. A tape reads that memory anew at each replay.

Any other use of an array reads its contents in Python, which must then stay as they are.
"""

from types import BuiltinMethodType, EllipsisType, NoneType
from typing import Any

import numpy as np
import torch

from rlctl.engine._guards._watch import UNKNOWN, Seen, Watch

_FACTS = ("shape", "dtype", "ndim", "size")
_VIEWS = ("reshape", "ravel", "squeeze", "transpose", "swapaxes", "view")
_VIEWERS = (np.asarray, np.ascontiguousarray, np.expand_dims, np.reshape, np.atleast_2d)
_SHARERS = (torch.from_numpy, torch.as_tensor, torch.tensor, torch.asarray, torch.Tensor)


def shares_an_array(function: Any) -> bool:
    """Whether it begins with a tensor on an array's own memory, as `torch.FloatTensor` does too."""
    return any(function is f for f in _SHARERS) or type(function) is type(torch.FloatTensor)


def array_attribute(array: Seen, attribute: str) -> Seen | None:
    """An attribute that says nothing of the contents."""
    if type(array.value) is np.ndarray and attribute in (*_FACTS, *_VIEWS, "T"):
        return Seen(getattr(array.value, attribute), array.name)
    return None


def array_item(array: Seen, index: Any) -> Seen | None:
    """A row or a slice."""
    if type(array.value) is not np.ndarray:
        return None
    parts = index if type(index) is tuple else (index,)
    plain = all(type(part) in (int, slice, NoneType, EllipsisType) for part in parts)
    return _view(array, array.value.__getitem__, index) if plain else None


def array_call(callee: Seen, arguments: list[Seen]) -> Seen | None:
    """The result of a call that does not read the array that it works on."""
    function, values = callee.value, [argument.value for argument in arguments]
    if type(function) is BuiltinMethodType and type(function.__self__) is np.ndarray:
        array = Seen(function.__self__, callee.name)
        return _view(array, function, *values) if function.__name__ in _VIEWS else None
    if not values or type(values[0]) is not np.ndarray:
        return None
    if function is len and values[0].ndim:
        return Seen(len(values[0]))
    if any(function is f for f in _VIEWERS):
        return _view(arguments[0], function, *values)
    return Seen() if shares_an_array(function) and values[0].ndim else None


def _view(array: Seen, function: Any, *arguments: Any) -> Seen | None:
    if any(argument is UNKNOWN for argument in arguments):
        return None
    try:
        view = function(*arguments)
    except (TypeError, ValueError, IndexError):
        return None
    is_view = type(view) is np.ndarray and np.may_share_memory(view, array.value)
    return Seen(view, array.name) if is_view else None


def lend_index(watch: Watch, index: Seen) -> None:
    """Let an index escape. The arrays in it wait, in case it turns out to be a tensor's."""
    watch.settle(index)
    several = type(index.value) is tuple and not watch.knows(index.value)
    for part in index.value if several else (index.value,):
        if type(part) is np.ndarray and part.ndim:
            watch.lent.append(Seen(part, index.name))
        else:
            watch.escape(Seen(part, index.name))
