"""Works out which place an attribute or an item is, as Python would, but runs no code for it."""

import types
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from rlctl._core import ABSENT
from rlctl.engine._guards._checks import Check, Kind
from rlctl.engine._guards._nature import Nature, nature_of, own_attributes
from rlctl.engine._guards._watch import NUMBERS, UNKNOWN, Seen, Watch
from rlctl.engine._libraries import is_library, is_standard

_KEPT_BY_TENSORS = ("grad", "requires_grad")
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_ARRAY_FACTS = ("shape", "dtype", "ndim", "size")
_PLAIN_SETTERS = (object.__setattr__, types.SimpleNamespace.__setattr__, nn.Module.__setattr__)


class Computed(Seen):
    """An attribute that a Python function gives: `value` is that function's code."""


def _on_class(kind: type, name: str) -> tuple[Any, type | None]:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name], base
    return ABSENT, None


def _is_data_descriptor(found: Any) -> bool:
    return hasattr(type(found), "__set__")


class Lookup:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        # For each name that was used on an unknown value, how many escaped objects have been tried.
        self._tried: dict[tuple[str, bool], int] = defaultdict(int)

    def place(self, kind: Kind, holder: Any, key: Any, name: str) -> Check:
        return Check(kind, holder, key, None, self._watch.origin(name))

    def attribute(self, owner: Seen, attribute: str) -> Seen:
        watch, value = self._watch, owner.value
        name = f"{owner.name}.{attribute}"
        watch.settle(owner)
        if value is UNKNOWN:
            self._of_any_escaped(attribute, assigning=False)
            return Seen(name=name)
        if isinstance(value, types.ModuleType | type):
            watch.meet(value, owner.name)
        nature = nature_of(value)
        if nature is Nature.ARRAY and attribute in _ARRAY_FACTS:
            return Seen(name=name)
        if nature in (Nature.ARRAY, Nature.OPAQUE):
            watch.escape(owner)
        elif isinstance(value, type):
            return self._of_class(value, None, attribute, name)
        elif nature is not Nature.FIXED or isinstance(value, types.ModuleType):
            return self._of_instance(owner, attribute, name)
        return Seen(name=name)

    def _of_instance(self, owner: Seen, attribute: str, name: str) -> Seen:
        watch, value = self._watch, owner.value
        found, _ = _on_class(type(value), attribute)
        attributes = own_attributes(value)
        if attribute == "__dict__" and attributes is not None:
            return self.all_attributes(owner)
        if (place := self._outside_dict(value, found, attribute, name)) is not None:
            return watch.read(place) if watch.knows(value) else Seen(name=name)
        methods_stay = isinstance(value, Tensor | dict | list) and found is not ABSENT
        if attributes is not None and not _is_data_descriptor(found) and not methods_stay:
            seen = Seen(attributes.get(attribute, ABSENT), name)
            if watch.knows(value):
                seen = watch.read(self.place(Kind.ITEM, attributes, attribute, name))
            if seen.value is not ABSENT:
                return seen
        if found is not ABSENT:
            return self._of_class(type(value), owner, attribute, name)
        fallback, _ = _on_class(type(value), "__getattr__")
        if isinstance(fallback, types.FunctionType):
            return Computed(fallback.__code__, name)
        if fallback is not ABSENT:
            watch.escape(owner)
        return Seen(name=name)

    def _outside_dict(self, value: Any, found: Any, attribute: str, name: str) -> Check | None:
        """The place of an attribute that is stored, but in no `__dict__`."""
        in_tensor = isinstance(value, Tensor) and attribute in _KEPT_BY_TENSORS and value.is_leaf
        if in_tensor or isinstance(found, types.MemberDescriptorType):
            return self.place(Kind.ATTRIBUTE, value, attribute, name)
        return None

    def _of_class(self, kind: type, instance: Seen | None, attribute: str, name: str) -> Seen:
        watch = self._watch
        found, base = _on_class(kind, attribute)
        seen = Seen(found, name)
        home = (base or kind).__module__
        if not is_library(home) and not is_standard(home):
            holder = base if type(found) in NUMBERS else kind  # a counter has one place
            seen = watch.read(self.place(Kind.ATTRIBUTE, holder, attribute, name))
        if found is ABSENT:
            return Seen(name=name)
        if not hasattr(type(found), "__get__"):
            return seen
        if instance is None or isinstance(found, classmethod | staticmethod):
            return seen if seen.value is not found else Seen(name=name)
        if isinstance(found, property) and isinstance(found.fget, types.FunctionType):
            return Computed(found.fget.__code__, name)
        if attribute == "get" and isinstance(found, types.MethodDescriptorType):
            return Seen(found.__get__(instance.value), instance.name)
        if not isinstance(found, types.FunctionType) or issubclass(kind, dict | list):
            self._give_to_c(instance, found)
        return Seen(name=name)

    def _give_to_c(self, instance: Seen, descriptor: Any) -> None:
        self._watch.escape(instance)
        if getattr(descriptor, "__objclass__", None) is object and callable(descriptor):
            self._watch.escape(self.all_attributes(instance))  # as `copy` does, by `__reduce_ex__`

    def all_attributes(self, owner: Seen) -> Seen:
        attributes = own_attributes(owner.value)
        if attributes is None:
            self._watch.escape(owner)
            return Seen()
        name = f"vars({owner.name})"
        if self._watch.knows(owner.value):
            self._watch.meet(attributes, name)
        return Seen(attributes, name)

    def _of_any_escaped(self, attribute: str, assigning: bool) -> None:
        """An unknown value may be any object that has escaped, so this reads from them all."""
        watch = self._watch
        while (at := self._tried[attribute, assigning]) < len(watch.escaped):
            self._tried[attribute, assigning] += 1
            owner = watch.escaped[at]
            value = owner.value
            found, _ = _on_class(value if isinstance(value, type) else type(value), attribute)
            stored = attribute in (own_attributes(value) or ()) or (
                isinstance(value, type)
                and found is not ABSENT
                and not hasattr(type(found), "__get__")
            )
            if stored or self._outside_dict(value, found, attribute, "") or attribute == "__dict__":
                watch.escape(self.attribute(owner, attribute))
            elif assigning and (place := self._target(owner, attribute)):
                watch.before(place)

    def assign_attribute(self, owner: Seen, attribute: str, value: Seen) -> None:
        watch = self._watch
        if owner.value is UNKNOWN:
            self._of_any_escaped(attribute, assigning=True)
        elif isinstance(owner.value, types.ModuleType | type):
            watch.meet(owner.value, owner.name)
        place = self._target(owner, attribute) if watch.knows(owner.value) else None
        plain = isinstance(owner.value, type) or type(owner.value).__setattr__ in _PLAIN_SETTERS
        if place is None or not plain:
            watch.escape(owner)
            watch.settle(value)
        watch.store(place, value)

    def _target(self, owner: Seen, attribute: str) -> Check | None:
        value, name = owner.value, f"{owner.name}.{attribute}"
        if isinstance(value, type):
            return self.place(Kind.ATTRIBUTE, value, attribute, name)
        found, _ = _on_class(type(value), attribute)
        attributes = own_attributes(value)
        if attributes is None or _is_data_descriptor(found):
            return self._outside_dict(value, found, attribute, name)
        # A module keeps these elsewhere, in Python that is followed.
        if isinstance(value, nn.Module) and any(
            attribute in attributes.get(table, ()) for table in _MODULE_TABLES
        ):
            return None
        return self.place(Kind.ITEM, attributes, attribute, name)

    def item(self, holder: Seen, key: Seen) -> Seen:
        if place := self.item_place(holder, key, "__getitem__"):
            return self._watch.read(place)
        # A method's `*args` hold its object, which has not escaped.
        packed = type(holder.value) is tuple and _within(key.value, holder.value)
        return Seen(holder.value[key.value] if packed else UNKNOWN, f"{holder.name}[...]")

    def item_place(self, holder: Seen, key: Seen, method: str) -> Check | None:
        """The place of one item, if the container is known and its `method` is the built-in one."""
        self._watch.escape(key)
        value, index = holder.value, key.value
        found, base = _on_class(type(value), method)
        plain_key = nature_of(index) is Nature.FIXED or isinstance(index, Tensor | type)
        if (
            self._watch.knows(value)
            and not isinstance(found, types.FunctionType)
            and index is not UNKNOWN
            and not isinstance(index, slice)
            and plain_key
            and (isinstance(value, dict) or (base in (list, tuple) and _within(index, value)))
        ):
            shown = key.name if isinstance(index, Tensor) else repr(index)
            return self.place(Kind.ITEM, value, index, f"{holder.name}[{shown}]")
        self._watch.escape(holder)
        return None


def _within(index: Any, sequence: Any) -> bool:
    """A negative index depends on the length too."""
    return type(index) is int and 0 <= index < len(sequence)


def shares_an_array(function: Any) -> bool:
    """Whether it makes a tensor on a NumPy array's own memory, which a tape then reads anew."""
    return any(function is f for f in (torch.from_numpy, torch.as_tensor, torch.tensor))
