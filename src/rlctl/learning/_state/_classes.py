"""Finds the class of a saved object among those that exist. A checkpoint imports nothing."""

import enum
import os
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlctl.learning._state._kinds import BUFFERS, COLLECTIONS, file_of, is_a_librarys

FACTORIES: dict[str, Any] = {cls.__name__: cls for cls in (int, float, bool, list, set, dict)}
_CONTAINERS = (*COLLECTIONS, Counter, OrderedDict, defaultdict, types.SimpleNamespace, np.ndarray)


def name_of_class(cls: type) -> str:
    """Without its module, whose name depends on how a user's file was loaded."""
    return cls.__qualname__


def home_of(cls: type) -> dict[str, str]:
    """The field of a node that tells its class from another of the same name."""
    return {} if cls in _CONTAINERS else {"file": os.path.basename(file_of(cls))}


def is_open(cls: type, agent: type) -> bool:
    """Whether a checkpoint may choose the attributes of an object of this class.

    A library's class is not open to that: its attributes are its own, and change with its version.
    """
    is_record = issubclass(cls, tuple) and hasattr(cls, "_fields")
    if cls in _CONTAINERS or is_record or issubclass(cls, (*BUFFERS, enum.Enum)):
        return True
    return not is_a_librarys(cls) or _package(cls) == _package(agent) != "rlctl"


def can_make(cls: type, agent: type) -> bool:
    """Not if dropping the object would run code on what the checkpoint says."""
    return is_open(cls, agent) and not hasattr(cls, "__del__")


def find_class(name: str, file: str | None, agent: type) -> type | None:
    """Of several with that name: one from that `file`, one beside the agent, the latest."""
    found = [c for c in _all_classes() if name_of_class(c) == name and can_make(c, agent)]
    homes = {base.__module__ for base in agent.__mro__[:-1]}
    found.sort(key=lambda cls: (home_of(cls).get("file") == file, cls.__module__ in homes))
    return found[-1] if found else None


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _all_classes() -> Iterator[type]:
    seen, waiting = set(), deque([object])
    while waiting:
        cls = waiting.popleft()
        if id(cls) not in seen:
            seen.add(id(cls))
            waiting += type.__subclasses__(cls)
            if isinstance(getattr(cls, "__module__", None), str):
                yield cls
