"""Sorts whatever an agent may keep by how it is saved."""

import enum
import functools
import logging
import re
import sys
import types
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import nn

from rlctl import _core
from rlctl._declaring import is_ours
from rlctl._installed import is_installed
from rlctl.buffers import EpisodeBuffer, FrameStack, ReplayBuffer, SumTree
from rlctl.learning._settings import AgentSettings
from rlctl.learning._state._generators import is_generator

BUFFERS = (ReplayBuffer, EpisodeBuffer, FrameStack, SumTree)
PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)
COLLECTIONS = (list, tuple, deque, set, frozenset, dict)
_FIXED = (
    *(type, types.ModuleType, functools.partial, AgentSettings, Space, PurePath, logging.Logger),
    *(torch.device, torch.dtype, np.dtype, np.random.SeedSequence, range, slice, re.Pattern),
    *(logging.LoggerAdapter, logging.Handler),
)
# What the base classes are given, or hold only from one call to the next.
_NOT_STATE = {"task", "settings", "device", "_keeper"}
_NOT_STATE |= {"_chosen_rows", "_rates", "_Agent__run_clock"}
_EVERY_MODULES = set(vars(nn.Module()))


class Kind(enum.Enum):
    """The way in which a value is saved."""

    PLAIN = enum.auto()
    FIXED = enum.auto()  # code and settings, which building the agent again gives back
    MEMBER = enum.auto()  # of an enumeration
    TENSOR = enum.auto()
    ARRAY = enum.auto()
    GENERATOR = enum.auto()
    BUFFER = enum.auto()
    STATEFUL = enum.auto()  # it has `state_dict` and `load_state_dict`
    HOLDER = enum.auto()  # a collection, or an object that is no more than its attributes
    UNSAVABLE = enum.auto()


def kind_of(value: Any) -> Kind:
    kind = _kind_of_class(type(value))  # type: ignore[arg-type]
    if kind is Kind.TENSOR and not _is_dense(value):
        return Kind.UNSAVABLE
    if kind is Kind.ARRAY and value.dtype.hasobject:
        return Kind.HOLDER if value.dtype == object else Kind.UNSAVABLE
    return Kind.STATEFUL if kind is Kind.HOLDER and _saves_through_another(value) else kind


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_meta)


def _saves_through_another(value: Any) -> bool:
    with suppress(AttributeError, KeyError):  # the `__getattr__` of a dict often raises the second
        return callable(value.load_state_dict) and callable(value.state_dict)
    return False


@functools.lru_cache(maxsize=1024)
def _kind_of_class(cls: type) -> Kind:
    if hasattr(cls, "state_dict") and hasattr(cls, "load_state_dict"):
        return Kind.STATEFUL
    by_base: list[tuple[Any, Kind]] = [
        (enum.Enum, Kind.MEMBER),
        (PLAIN, Kind.PLAIN),
        (_FIXED, Kind.FIXED),
        (np.ma.MaskedArray, Kind.UNSAVABLE),
        (torch.Tensor, Kind.TENSOR),
        (np.ndarray, Kind.ARRAY),
        (BUFFERS, Kind.BUFFER),
        (torch.Size, Kind.FIXED),
        ((*COLLECTIONS, types.SimpleNamespace), Kind.HOLDER),
    ]
    for bases, kind in by_base:
        if issubclass(cls, bases):
            return kind
    if is_generator(cls):
        return Kind.GENERATOR
    if is_ours(cls):
        return Kind.FIXED
    if _is_written_in_python(cls):
        return Kind.HOLDER
    return Kind.FIXED if "__call__" in dir(cls) else Kind.UNSAVABLE


def _is_written_in_python(cls: type) -> bool:
    """Only then do an object's attributes hold all of its state."""
    is_heap_type, is_immutable = cls.__flags__ & 1 << 9, cls.__flags__ & 1 << 8
    constructors = (vars(base).get("__new__") for base in cls.__mro__[:-1])
    is_native = any(isinstance(new, types.BuiltinFunctionType) for new in constructors)
    return bool(is_heap_type) and not is_immutable and not is_native


def is_a_librarys(cls: type) -> bool:
    if is_ours(cls) or cls.__module__ in sys.builtin_module_names:
        return True
    file = file_of(cls)
    return bool(file) and is_installed(file)


def file_of(cls: type) -> str:
    """Empty for a class of a notebook, or of Python itself."""
    return getattr(sys.modules.get(cls.__module__), "__file__", None) or ""


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in slots too."""
    found = dict(attributes := getattr(value, "__dict__", {}))
    _core.unshare_keys(attributes)
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def kept_by(agent: Any) -> dict[str, Any]:
    return {n: part for n, part in attributes_of(agent).items() if n not in _NOT_STATE}


def additions_to(value: Any) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """The attributes that a user's buffer or network has, and that its own saving leaves out.

    Each is the way to their owner, as "" or ".layer", the owner, and the attributes.
    """
    if isinstance(value, BUFFERS):
        yield "", value, {n: v for n, v in attributes_of(value).items() if n not in value._rebuilt}
    elif isinstance(value, nn.Module):
        for name, module in value.named_modules():
            if not is_a_librarys(type(module)):
                added = {n: v for n, v in vars(module).items() if n not in _EVERY_MODULES}
                yield f".{name}" if name else "", module, added


def entries_of(value: Any) -> Iterator[tuple[Any, Any]]:
    """A collection's items, each with its key or index."""
    if isinstance(value, dict):
        return iter(value.items())
    if isinstance(value, np.ndarray):
        return enumerate(value.flat)
    return enumerate(value if isinstance(value, COLLECTIONS) else ())
