"""Tells values apart by the state that they can hold."""

import decimal
import enum
import functools
import re
import threading
import types
import typing
import weakref
from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np
import torch

from rlctl.engine._libraries import is_library, is_users


class Nature(enum.Enum):
    """The kind of state that a value can hold."""

    FIXED = enum.auto()  # holds nothing that could change what a call does
    TENSOR = enum.auto()
    ARRAY = enum.auto()
    CONTAINER = enum.auto()
    OBJECT = enum.auto()  # keeps all its state in attributes: modules, classes and functions too
    OPAQUE = enum.auto()  # has state that cannot be seen: an iterator, a file, a random generator


_FIXED = (
    *(types.NoneType, types.EllipsisType, int, float, complex, str, bytes, range, slice),
    *(enum.Enum, decimal.Decimal, re.Pattern, types.CodeType, types.UnionType, types.GenericAlias),
    *(types.MethodDescriptorType, types.WrapperDescriptorType),
    *(np.generic, np.dtype, np.ufunc, type(np.sum)),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.finfo, torch.iinfo),
    *(torch.Size, torch.Generator, torch.ScriptFunction),
)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
CACHE = type(functools.cache(int))
LOCKS = (type(threading.Lock()), type(threading.RLock()))
# Each shows a dict, and holds nothing else.
WINDOWS = frozenset(
    {types.MappingProxyType}
    | {
        type(getattr(kind(), name)())
        for kind in (dict, OrderedDict)
        for name in ("keys", "values", "items")
    }
)
# Built-in classes that add no hidden state to those that derive from them.
_SEE_THROUGH = frozenset(
    {object, type, typing.Generic, types.SimpleNamespace, types.ModuleType, types.FunctionType}
    | {types.MethodType, functools.partial, weakref.ref, OrderedDict, defaultdict, *_CONTAINERS}
    | {CACHE, *WINDOWS}
)
_IMMUTABLE_TYPE = 1 << 8  # a flag of classes that are written in C

OUTWARD_BUILTINS = (print, input, open, breakpoint, eval, exec, globals, locals)


def nature_of(value: Any) -> Nature:
    kind: Any = type(value)
    if issubclass(kind, types.ModuleType):
        return Nature.FIXED if is_library(value.__name__) else Nature.OBJECT
    if issubclass(kind, type):
        if is_library(value.__module__):
            return Nature.FIXED
        hidden = [base for base in _written_in_c(value) if not is_library(base.__module__)]
        return Nature.OPAQUE if hidden else Nature.OBJECT
    if kind is types.BuiltinFunctionType and is_library(value.__module__):
        return Nature.OPAQUE if value in OUTWARD_BUILTINS else Nature.FIXED
    return _nature_of_instances(kind)


@functools.lru_cache(maxsize=1024)
def _nature_of_instances(kind: type) -> Nature:
    if issubclass(kind, _FIXED) or kind is object:
        return Nature.FIXED
    if issubclass(kind, torch.Tensor):
        return Nature.TENSOR
    if issubclass(kind, np.ndarray):
        return Nature.ARRAY
    if not _SEE_THROUGH.issuperset(_written_in_c(kind)):
        return Nature.OPAQUE
    return Nature.CONTAINER if issubclass(kind, _CONTAINERS) else Nature.OBJECT


def _written_in_c(kind: type) -> list[type]:
    return [
        base
        for base in kind.__mro__
        if base.__flags__ & _IMMUTABLE_TYPE
        or isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
    ]


def users_classes(kind: type) -> list[type]:
    """Those that the user wrote, of a class and its bases."""
    return [base for base in kind.__mro__ if is_users(base.__module__)]


def own_attributes(value: Any) -> dict[str, Any] | None:
    """An instance's `__dict__`, found without running any of its code."""
    if isinstance(value, type) or not type(value).__dictoffset__:
        return None
    return typing.cast(dict[str, Any], object.__getattribute__(value, "__dict__"))
