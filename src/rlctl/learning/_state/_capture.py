"""Turns an agent's attributes into a tree of plain data, with notes on what a tree cannot say."""

import enum
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from rlctl._declaring import is_ours
from rlctl.learning._state._classes import FACTORIES, can_make, home_of, is_open, name_of_class
from rlctl.learning._state._generators import generator_state
from rlctl.learning._state._kinds import (
    COLLECTIONS,
    Kind,
    additions_to,
    attributes_of,
    entries_of,
    kept_by,
    kind_of,
)
from rlctl.learning._state._nodes import (
    CLASS,
    LEFT_OUT,
    SAME,
    WHOLE,
    all_plain,
    attribute_path,
    is_left_out,
    is_tagged,
    item_path,
)

_DEEPEST = 64
_DATA = (torch.Tensor, np.ndarray, *COLLECTIONS)


class Capture:
    """One walk over an agent. `built` has the objects that the agent was built with, by path.

    A path's note gives the `class` of what saves itself, or a new tensor's properties. It may say
    that the object was built at another path and comes `from` there, or that it is `new` in place
    of the one that was built here.
    """

    def __init__(self, agent: Any, built: Mapping[str, Any] | None = None) -> None:
        self.notes: dict[str, dict[str, Any]] = defaultdict(dict)
        self.objects: dict[str, Any] = {}
        self.unsaved: dict[str, str] = {}  # what each is
        self._agent, self._built, self._is_first = agent, built or {}, built is None
        self._homes = {id(value): path for path, value in reversed([*self._built.items()])}
        self._paths: dict[int, str] = {id(agent): ""}
        self._additions: dict[str, Any] = {}
        self._depth = 0
        nodes = self._attributes(kept_by(agent), "") | self._additions
        self.nodes = {name: node for name, node in nodes.items() if not is_left_out(node)}
        self._note_replacements()

    def _node(self, value: Any, path: str, is_copy: bool = False) -> Any:
        """`is_copy` is for what a `state_dict` gave, where data has no identity to keep."""
        kind = kind_of(value)
        if kind is Kind.PLAIN or (type(value) is tuple and all_plain(value)):
            return value
        if kind is Kind.FIXED:
            return LEFT_OUT
        if kind is Kind.MEMBER:
            member = value.value if isinstance(value, enum.Flag) else value.name
            return {CLASS: name_of_class(type(value)), "member": member, **home_of(type(value))}
        is_closed = kind is Kind.HOLDER and not is_open(type(value), type(self._agent))
        if kind is Kind.UNSAVABLE or is_closed or self._depth == _DEEPEST:
            self.unsaved[path] = f"a {type(value).__name__}"
            return LEFT_OUT
        if not (isinstance(value, tuple | frozenset) or (is_copy and isinstance(value, _DATA))):
            self.objects[path] = value
            if id(value) in self._paths:
                return {SAME: self._paths[id(value)]}
            self._paths[id(value)] = path
            self._note_origin(value, kind, path)
        self._depth += 1
        node = self._contents(value, kind, path, is_copy)
        self._depth -= 1
        return node

    def _note_origin(self, value: Any, kind: Kind, path: str) -> None:
        """A checkpoint runs no code, so some things need a counterpart in the agent as built."""
        if self._is_first or self._built.get(path) is value:
            return
        if id(value) in self._homes:
            self.notes[path]["from"] = self._homes[id(value)]
        elif kind is Kind.TENSOR:
            if value.requires_grad and value.is_leaf:
                self.notes[path] |= {"learns": True, "parameter": isinstance(value, nn.Parameter)}
            if not value.is_cpu:
                self.notes[path]["on_device"] = True
        elif type(self._built.get(path)) is not type(value):
            needs_code = kind in (Kind.STATEFUL, Kind.GENERATOR)
            if needs_code or (kind is Kind.HOLDER and not can_make(type(value), type(self._agent))):
                self.unsaved[path] = f"a {type(value).__name__} that __init__ does not make"

    def _note_replacements(self) -> None:
        """What saves itself or learns is restored into what it replaced, if that is free."""
        for path, before in self._built.items():
            value = self.objects.get(path, before)
            if id(value) not in self._homes and self._paths[id(value)] == path:
                note = self.notes[path]
                if id(before) in self._paths or not note.keys() & {"class", "learns"}:
                    note["new"] = True

    def _contents(self, value: Any, kind: Kind, path: str, is_copy: bool) -> Any:
        if kind is Kind.HOLDER:
            return self._holder(value, path, is_copy)
        if kind is Kind.ARRAY:
            return value
        if kind is Kind.TENSOR:
            return value if value.is_leaf else value.detach()
        self.notes[path]["class"] = name_of_class(type(value))
        if kind is Kind.GENERATOR:
            return generator_state(value)
        self.notes[path] |= home_of(type(value)) if kind is Kind.BUFFER else {}
        node = value if kind is Kind.BUFFER else self._state_of(value, path)
        for way, owner, attributes in additions_to(value):
            if owner is value or self._paths.setdefault(id(owner), path + way) == path + way:
                for name, part in self._attributes(attributes, path + way).items():
                    self._additions[attribute_path(path + way, name)] = part
        return node

    def _state_of(self, value: Any, path: str) -> Any:
        try:
            state = value.state_dict()
        except Exception:
            if not self._is_first or is_ours(type(value)):
                raise
            return {}  # the user's own may have no state until it is first used
        table = dict(state) if isinstance(state, Mapping) else {WHOLE: state}
        return self._holder(table, path, is_copy=True)

    def _attributes(self, attributes: Mapping[str, Any], path: str) -> dict[str, Any]:
        return {n: self._node(part, attribute_path(path, n)) for n, part in attributes.items()}

    def _holder(self, value: Any, path: str, is_copy: bool) -> Any:
        cls, fields = type(value), self._items(value, path, is_copy)
        if cls in (list, tuple):
            return cls(fields["items"])
        is_table = cls is dict or (is_copy and cls is OrderedDict)
        if is_table and all_plain(fields["keys"]) and not is_tagged(value):
            return dict(zip(fields["keys"], fields["items"], strict=True))
        if isinstance(value, deque):
            fields["maxlen"] = value.maxlen
        elif isinstance(value, np.ndarray):
            fields["shape"] = list(value.shape)
        elif isinstance(value, defaultdict) and value.default_factory in FACTORIES.values():
            fields["factory"] = value.default_factory.__name__  # type: ignore[union-attr]
        if attributes := self._attributes(attributes_of(value), path):
            fields["attributes"] = attributes
        return {CLASS: name_of_class(cls), **home_of(cls), **fields}

    def _items(self, value: Any, path: str, is_copy: bool) -> dict[str, Any]:
        if not isinstance(value, _DATA):
            return {}
        keys: Any = range(value.size if isinstance(value, np.ndarray) else len(value))
        if isinstance(value, dict):
            keys = [self._node(key, f"{path}[key {i}]") for i, key in enumerate(value)]
        items = [item for _, item in entries_of(value)]
        if not all_plain(items):
            paths = (item_path(path, key, i) for i, key in enumerate(keys))
            items = [self._node(x, where, is_copy) for x, where in zip(items, paths, strict=True)]
        return {"keys": keys, "items": items} if isinstance(value, dict) else {"items": items}
