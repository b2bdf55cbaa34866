"""Puts a captured tree back into an agent: in place, wherever something may hold the memory."""

import copy
import enum
import functools
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from rlctl.learning._state._classes import FACTORIES, find_class, name_of_class
from rlctl.learning._state._generators import set_generator_state
from rlctl.learning._state._kinds import (
    BUFFERS,
    COLLECTIONS,
    PLAIN,
    Kind,
    additions_to,
    attributes_of,
    entries_of,
    kind_of,
)
from rlctl.learning._state._nodes import (
    CLASS,
    SAME,
    WHOLE,
    MisfitError,
    all_plain,
    attribute_path,
    entries,
    is_left_out,
    is_tagged,
    item_path,
)

_ABSENT = object()


class _NoCounterpartError(Exception):
    """A saved object that only the user's code could make again."""


class Restore:
    """One walk over a state. `built` and `notes` are as in `Capture`."""

    def __init__(
        self,
        agent: Any,
        built: Mapping[str, Any],
        nodes: Mapping[str, Any],
        notes: Mapping[str, dict[str, Any]],
    ) -> None:
        self.lost: list[str] = []  # the attributes that cannot be made again, and stay as they are
        self._agent, self._built, self._notes = agent, built, notes
        self._built_ids = set(map(id, built.values()))
        self._restored: dict[str, Any] = {"": agent}
        self._filled: set[int] = set()
        self._find_class = functools.cache(functools.partial(find_class, agent=type(agent)))
        self._by_owner: dict[str, dict[str, Any]] = defaultdict(dict)
        for path, node in nodes.items():
            owner, _, name = path.rpartition(".")
            self._by_owner[owner][name] = node
        self._attributes(agent, self._by_owner[""], "")

    def has_restored(self, path: str) -> bool:
        return path in self._restored

    def _attributes(self, owner: Any, nodes: Mapping[str, Any], path: str) -> None:
        current = attributes_of(owner)
        for name, node in nodes.items():
            where, live = attribute_path(path, name), current.get(name, _ABSENT)
            try:
                if not is_left_out(node) and (value := self._value(node, live, where)) is not live:
                    _set(owner, name, value)
            except _NoCounterpartError:
                self.lost.append(where)

    def _value(self, node: Any, live: Any, path: str, is_copy: bool = False) -> Any:
        """What belongs at `path`, where `live` is. `is_copy` is for a `load_state_dict`."""
        if isinstance(node, PLAIN):
            return node
        if is_left_out(node) or (is_tagged(node) and SAME in node):
            if (found := self._restored.get(node.get(SAME), live)) is _ABSENT:
                raise _NoCounterpartError
            return found
        note = self._notes.get(path, {})
        if not is_copy or "class" in note:
            live = self._counterpart(live, path, note)
        if isinstance(node, np.ndarray):
            value: Any = node if is_copy else _array(node, live)
        elif isinstance(node, torch.Tensor):
            value = node if is_copy else self._tensor(node, live, note)
        elif isinstance(node, BUFFERS):
            value = self._buffer(node, live, path, note)
        elif "class" in note:
            value = self._by_its_state(node, live, path, note["class"])
        else:
            value = self._holder(node, live, path, is_copy)
        self._restored[path] = value
        return value

    def _counterpart(self, live: Any, path: str, note: Mapping[str, Any]) -> Any:
        """The object to restore into."""
        if "from" in note:
            live = self._built.get(note["from"], live)
        elif id(live) in self._built_ids or note.get("new"):
            live = self._built.get(path, _ABSENT)
        if id(live) in self._filled or note.get("new"):
            return _another(live)
        if kind_of(live) not in (Kind.PLAIN, Kind.UNSAVABLE):
            self._filled.add(id(live))
        return live

    def _tensor(self, node: torch.Tensor, live: Any, note: Mapping[str, Any]) -> torch.Tensor:
        device = self._agent.device if note.get("on_device") else "cpu"
        if isinstance(live, torch.Tensor):
            device = live.device
            is_expanded = any(
                n > 1 and not s for n, s in zip(live.shape, live.stride(), strict=True)
            )
            if (live.shape, live.dtype) == (node.shape, node.dtype) and not is_expanded:
                live.detach().copy_(node)
                return live
        tensor = node.detach().to(device, copy=True).requires_grad_(note.get("learns", False))
        return nn.Parameter(tensor) if note.get("parameter") else tensor

    def _buffer(self, saved: Any, live: Any, path: str, note: Mapping[str, Any]) -> Any:
        """The user's own class stays, and takes over the saved contents."""
        fits = isinstance(live, BUFFERS) and live._kind == saved._kind
        if not fits or note.get("class", saved._kind) not in map(name_of_class, type(live).__mro__):
            cls = self._class(note["class"], note) if "class" in note else type(saved)
            if not issubclass(cls, BUFFERS):
                raise _NoCounterpartError
            live = object.__new__(cls)
        live._take_over(saved)
        if "class" not in note:  # format 1, where a pickled buffer may bring additions of its own
            vars(live).update(*(added for _, _, added in additions_to(saved)))
        return self._with_additions(live, path)

    def _by_its_state(self, node: Any, live: Any, path: str, class_name: str) -> Any:
        kind, own_name = kind_of(live), name_of_class(type(live))
        if kind not in (Kind.GENERATOR, Kind.STATEFUL):
            raise _NoCounterpartError
        if isinstance(live, torch.optim.Optimizer) and class_name not in ("", own_name):
            raise MisfitError(f"its {path} is of the class {class_name}, not {own_name}")
        self._restored[path] = live
        try:
            if kind is Kind.GENERATOR:
                set_generator_state(live, node)
            else:
                state = self._holder(node, _state_now(live), path, is_copy=True)
                live.load_state_dict(state.get(WHOLE, state))
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise MisfitError(f"for its {path}, {_reason(error)}") from error
        return self._with_additions(live, path)

    def _with_additions(self, value: Any, path: str) -> Any:
        self._restored[path] = value
        for way, owner, _ in additions_to(value):
            self._restored[path + way] = owner
            self._attributes(owner, self._by_owner[path + way], path + way)
        return value

    def _class(self, name: str, fields: Mapping[str, Any]) -> Any:
        if (cls := self._find_class(name, fields.get("file"))) is None:
            raise _NoCounterpartError
        return cls

    def _holder(self, node: Any, live: Any, path: str, is_copy: bool) -> Any:
        fields = node if is_tagged(node) else {}
        fits = name_of_class(type(live)) == fields.get(CLASS, type(node).__name__)
        cls: Any = type(live) if fits else self._class(node[CLASS], node) if fields else type(node)
        if issubclass(cls, enum.Enum):
            return cls(node["member"]) if issubclass(cls, enum.Flag) else cls[node["member"]]
        attributes, lost = fields.get("attributes", {}), len(self.lost)
        if issubclass(cls, tuple | frozenset):
            base: Any = tuple if issubclass(cls, tuple) else frozenset
            value = base.__new__(cls, self._items(node, live, path, is_copy))
        else:
            value = (copy.copy(live) if is_copy else live) if fits else _ABSENT
            value = self._restored[path] = (
                value if _has_room(value, fields) else _empty(cls, fields)
            )
            if isinstance(value, dict):
                pairs = self._pairs(node, live, path, is_copy)
                value.clear()
                for key, item in pairs:
                    value[key] = item
            elif isinstance(value, (*COLLECTIONS, np.ndarray)):
                _fill(value, self._items(node, live, path, is_copy))
        self._attributes(value, attributes, path)
        if not fits and (len(self.lost) > lost or any(map(is_left_out, attributes.values()))):
            del self.lost[lost:]  # half of a new object is worse than none
            raise _NoCounterpartError
        return value

    def _items(self, node: Any, live: Any, path: str, is_copy: bool) -> list[Any]:
        items = [item for _, item in entries(node)]
        if all_plain(items):
            return items
        current = dict(entries_of(live)) if kind_of(live) is Kind.HOLDER else {}
        return [
            self._value(item, current.get(i, _ABSENT), item_path(path, i), is_copy)
            for i, item in enumerate(items)
        ]

    def _pairs(self, node: Any, live: Any, path: str, is_copy: bool) -> list[tuple[Any, Any]]:
        current, pairs = live if isinstance(live, dict) else {}, []
        keys = dict(enumerate(current))
        for i, (key_node, item) in enumerate(entries(node)):
            key = self._value(key_node, keys.get(i, _ABSENT), f"{path}[key {i}]")
            counterpart = current.get(key, _ABSENT)
            # The inner one of two nested defaultdicts has a factory that only the outer can give.
            is_inner = (
                is_tagged(item) and item.get(CLASS) == "defaultdict" and "factory" not in item
            )
            if is_inner and isinstance(current, defaultdict) and current.default_factory:
                counterpart = current.default_factory()
            where = item_path(path, key_node, i)
            pairs.append((key, self._value(item, counterpart, where, is_copy)))
        return pairs


def _state_now(saver: Any) -> dict[str, Any]:
    """What its `state_dict` gives now, which has the buffers to restore into."""
    try:
        return dict(saver.state_dict())
    except Exception:  # the user's own may have no state until it is first used
        return {}


def _reason(error: Exception) -> str:
    if isinstance(error, MisfitError):
        return error.reason
    if isinstance(error, KeyError):
        return f"it has no {error}"
    return str(error).strip().rpartition("\n")[2].strip().rstrip(".")


def _array(node: np.ndarray, live: Any) -> np.ndarray:
    is_free = isinstance(live, np.ndarray) and live.flags.writeable
    if not is_free or (live.shape, live.dtype) != (node.shape, node.dtype):
        return node.copy()
    live[...] = node
    return live


def _set(owner: Any, name: str, value: Any) -> None:
    """Past a frozen class's refusal, and a module's registering."""
    if hasattr(owner, "__dict__") and not hasattr(type(owner), name):
        vars(owner)[name] = value
    else:
        object.__setattr__(owner, name, value)


def _another(live: Any) -> Any:
    """An object like `live`, which is not free to be overwritten."""
    kind = kind_of(live)
    if kind is Kind.HOLDER:
        return copy.copy(live)
    return copy.deepcopy(live) if kind in (Kind.STATEFUL, Kind.GENERATOR) else _ABSENT


def _has_room(live: Any, fields: Mapping[str, Any]) -> bool:
    if isinstance(live, np.ndarray):
        return live.dtype == object and list(live.shape) == fields["shape"]
    return live.maxlen == fields["maxlen"] if isinstance(live, deque) else live is not _ABSENT


def _empty(cls: Any, fields: Mapping[str, Any]) -> Any:
    """Made without its own `__new__` and `__init__`, whose arguments are unknown."""
    if cls is np.ndarray:
        return np.empty(fields["shape"], object)
    base: Any = next(base for base in cls.__mro__ if not hasattr(base.__new__, "__code__"))
    value = base.__new__(cls)
    if isinstance(value, deque):
        deque.__init__(value, (), fields["maxlen"])
    elif isinstance(value, defaultdict):
        if fields.get("factory") not in FACTORIES:
            raise _NoCounterpartError
        value.default_factory = FACTORIES[fields["factory"]]
    return value


def _fill(collection: Any, items: list[Any]) -> None:
    if isinstance(collection, np.ndarray):
        for index, item in zip(np.ndindex(collection.shape), items, strict=True):
            collection[index] = item
        return
    base: Any = next(kind for kind in (list, deque, set) if isinstance(collection, kind))
    base.clear(collection)
    (set.update if base is set else base.extend)(collection, items)
