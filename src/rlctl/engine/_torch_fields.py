"""Finds where this build of torch keeps a tensor's address and shape, for cpp/bindings/stamps.cpp.

Nothing about the layout is assumed: each field is found by changing it and seeing which word of
memory changes. If one is not found, tensors get no stamps, and their checks run at each call.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from rlctl.engine import _torch_internals as internals

MOST_DIMS = 5  # torch keeps the sizes of a tensor with more elsewhere
_WORD = 8
_FARTHEST = 64


class TensorFields(NamedTuple):
    """Positions in words: within the Python object, its C++ tensor, and what that points to."""

    object_words: int
    impl: int
    storage: int  # the stamp of the C++ tensor begins here, after its reference counts
    impl_words: int
    data: int  # within the storage
    autograd: int
    requires_grad: int  # within the autograd record


def _word(address: int, position: int) -> int:
    return ctypes.c_uint64.from_address(address + _WORD * position).value


def _holding(address: int, value: int) -> int:
    return next(at for at in range(_FARTHEST) if _word(address, at) == value)


def _changed_by(address: int, change: Callable[[bool], object], start: int = 0) -> int:
    """The first word that `change` switches. It stops there, and so reads within the object."""
    for at in range(start, _FARTHEST):
        change(False)
        before = _word(address, at)
        change(True)
        if _word(address, at) != before:
            return at
    raise LookupError


@cache
def tensor_fields() -> TensorFields | None:
    try:
        with torch.inference_mode(False):
            return _find()
    except (StopIteration, LookupError, AttributeError, RuntimeError, ValueError):
        return None


def _find() -> TensorFields:
    whole = torch.zeros(64, dtype=torch.float32, device="cpu")
    tensor, storage = whole.detach(), internals.identity(whole.untyped_storage())
    impl, object_words = internals.identity(tensor), internals.tensor_object_size() // _WORD
    start = _holding(impl, storage)

    def position_of(view: Callable[[bool], Tensor]) -> int:
        return _changed_by(impl, lambda other: setattr(tensor, "data", view(other)), start)

    ones = (1,) * MOST_DIMS
    last_stride = position_of(lambda other: whole.as_strided(ones, (*ones[1:], 1 + other)))
    offset = position_of(lambda other: whole[other:][:1])
    dtype = position_of(lambda other: whole.view(torch.int32 if other else torch.float32))
    end = max(last_stride, offset, dtype) + 1

    tensor.data = whole
    empty = [at for at in range(start, end) if _word(impl, at) == 0]
    tensor.requires_grad_()
    (autograd,) = [at for at in empty if _word(impl, at)]
    flag = _changed_by(_word(impl, autograd), tensor.requires_grad_)
    pointer, data = _holding(id(tensor), impl), _holding(storage, whole.data_ptr())
    # The hooks are pointers in the Python object.
    tensor.register_hook(print)
    tensor.register_post_accumulate_grad_hook(print)
    hooks = [_holding(id(tensor), id(getattr(tensor, name))) for name in internals.TENSOR_HOOKS]
    if max(pointer, *hooks) >= object_words:
        raise LookupError
    return TensorFields(object_words, pointer, start, end, data, autograd, flag)
