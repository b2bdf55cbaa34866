"""Works out which place an attribute or an item is, as Python would, but runs no code for it."""

import enum
import types
from collections import defaultdict, namedtuple
from typing import Any

from torch import Tensor, nn

from rlctl._core import ABSENT
from rlctl.engine._guards._arrays import array_attribute, array_item, lend_index
from rlctl.engine._guards._checks import Check, Kind, dict_of_class
from rlctl.engine._guards._nature import Nature, nature_of, own_attributes
from rlctl.engine._guards._watch import UNKNOWN, Seen, Watch
from rlctl.engine._libraries import is_users

_KEPT_BY_TENSORS = ("grad", "requires_grad")
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_FIELD = type(vars(namedtuple("Row", "field"))["field"])
_ALWAYS_KNOWN = (types.ModuleType, type, enum.Enum)
# Their results have `.values` and `.indices`.
_SELECTIONS = tuple(f".{name}(...)" for name in ("max", "min", "topk", "sort", "median"))
_PLAIN_SETTERS = (object.__setattr__, types.SimpleNamespace.__setattr__, nn.Module.__setattr__)


class Computed(Seen):
    """What a Python function is about to give: `value` is that function's code."""


class Use(enum.Enum):
    """What is done with an attribute."""

    READ = enum.auto()
    CALL = enum.auto()
    PROBE = enum.auto()  # it may be absent
    ASSIGN = enum.auto()


def on_class(kind: type, name: str) -> tuple[Any, type | None]:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name], base
    return ABSENT, None


def _is_data_descriptor(found: Any) -> bool:
    return hasattr(type(found), "__set__")


class Lookup:
    """Tells the watch which place each use of an attribute or an item touches."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        # For each name that was used on an unknown value, how many escaped objects have been tried.
        self._tried: dict[tuple[str, Use], int] = defaultdict(int)

    def attribute(self, owner: Seen, attribute: str, use: Use = Use.READ) -> Seen:
        watch, value = self._watch, owner.value
        name = f"{owner.name}.{attribute}"
        watch.settle(owner)
        if value is UNKNOWN:
            if not (attribute in ("values", "indices") and owner.name.endswith(_SELECTIONS)):
                self._of_any_escaped(attribute, use)
            return Seen(name=name)
        if type(value) is super:
            return self._of_super(value, attribute, name)
        if issubclass(type(value), _ALWAYS_KNOWN):
            watch.meet(value, owner.name)
        nature = nature_of(value)
        if nature is Nature.ARRAY and (seen := array_attribute(owner, attribute)):
            return seen
        if nature in (Nature.ARRAY, Nature.OPAQUE):
            watch.escape(owner)
        elif issubclass(type(value), type):
            return self._of_class(value.__mro__, None, attribute, name)
        elif nature is not Nature.FIXED or watch.knows(value) or type(value) is types.ModuleType:
            return self._of_instance(owner, attribute, name)
        return Seen(name=name)

    def _of_super(self, proxy: Any, attribute: str, name: str) -> Seen:
        bases, owner = proxy.__self_class__.__mro__, proxy.__self__
        instance = None if isinstance(owner, type) else Seen(owner, "self")
        later = bases[bases.index(proxy.__thisclass__) + 1 :]
        return self._of_class(later, instance, attribute, name)

    def _of_instance(self, owner: Seen, attribute: str, name: str) -> Seen:
        watch, value = self._watch, owner.value
        found, base = on_class(type(value), attribute)
        attributes = own_attributes(value)
        if isinstance(own_way := on_class(type(value), "__getattribute__")[0], types.FunctionType):
            return Computed(own_way.__code__, name)
        if attribute == "__dict__" and attributes is not None:
            return self.all_attributes(owner)
        if (place := self._outside_dict(value, found, attribute, name)) is not None:
            return watch.read(place) if watch.knows(value) else Seen(name=name)
        # No check is spent on whether a tensor's or a container's own method gets hidden.
        method_stays = (
            isinstance(value, Tensor | dict | list) and base and not is_users(base.__module__)
        )
        if attributes is not None and not _is_data_descriptor(found):
            seen = Seen(attributes.get(attribute, ABSENT), name)
            if watch.knows(value) and (attribute in attributes or not method_stays):
                seen = watch.read(watch.place(Kind.ITEM, attributes, attribute, name))
            if seen.value is not ABSENT:
                return seen
        seen = self._of_class(type(value).__mro__, owner, attribute, name)
        fallback, _ = on_class(type(value), "__getattr__")
        if found is ABSENT and isinstance(fallback, types.FunctionType):
            return Computed(fallback.__code__, name)
        if found is ABSENT and fallback is not ABSENT:
            watch.escape(owner)
        return seen

    def _outside_dict(self, value: Any, found: Any, attribute: str, name: str) -> Check | None:
        """The place of an attribute that is stored, but in no `__dict__`."""
        in_tensor = isinstance(value, Tensor) and attribute in _KEPT_BY_TENSORS and value.is_leaf
        if in_tensor or isinstance(found, types.MemberDescriptorType):
            return self._watch.place(Kind.ATTRIBUTE, value, attribute, name)
        return None

    def _of_class(
        self, bases: tuple[type, ...], instance: Seen | None, attribute: str, name: str
    ) -> Seen:
        for base in bases:
            seen = Seen(vars(base).get(attribute, ABSENT), name)
            if is_users(base.__module__):
                place = self._watch.place(Kind.ITEM, dict_of_class(base), attribute, name)
                seen = self._watch.read(place)
            if seen.value is not ABSENT:
                described = hasattr(type(seen.value), "__get__")
                return self._described(seen.value, instance, name) if described else seen
        return Seen(name=name)

    def _described(self, found: Any, instance: Seen | None, name: str) -> Seen:
        """What a descriptor gives: a method, a property or a field."""
        kind = type(found)
        if kind is staticmethod:
            return Seen(found.__func__, name)
        if instance is None or kind is classmethod:
            plain = kind is types.FunctionType or _is_objects(found)
            return Seen(found if plain else UNKNOWN, name)
        if isinstance(found, property) and isinstance(found.fget, types.FunctionType):
            return Computed(found.fget.__code__, name)
        if kind is _FIELD and self._watch.knows(instance.value):
            self._watch.meet(field := found.__get__(instance.value), name)
            return Seen(field, name)
        of_a_dict = kind is types.MethodDescriptorType and isinstance(instance.value, dict)
        if of_a_dict and found.__name__ in ("get", "items", "values", "update"):
            return Seen(found.__get__(instance.value), instance.name)
        if kind is not types.FunctionType or isinstance(instance.value, dict | list):
            self._watch.escape(instance)
        if _is_objects(found) and found.__name__ not in ("__init__", "__setattr__"):
            self._watch.escape(self.all_attributes(instance))  # as `copy` does, by `__reduce_ex__`
        return Seen(found.__get__(instance.value) if kind is types.FunctionType else UNKNOWN, name)

    def all_attributes(self, owner: Seen) -> Seen:
        attributes = own_attributes(owner.value)
        if attributes is None:
            self._watch.escape(owner)
            return Seen()
        name = f"vars({owner.name})"
        if self._watch.knows(owner.value):
            self._watch.meet(attributes, name)
        return Seen(attributes, name)

    def _of_any_escaped(self, attribute: str, use: Use) -> None:
        """An unknown value may be any object that has escaped, so this reads from them all."""
        watch = self._watch
        while (at := self._tried[attribute, use]) < len(watch.escaped):
            self._tried[attribute, use] += 1
            owner = watch.escaped[at]
            if use is Use.PROBE or self._may_give(owner.value, attribute, use):
                watch.escape(self.attribute(owner, attribute))
            if use is Use.ASSIGN and (place := self._target(owner, attribute)):
                watch.before(place)

    def _may_give(self, value: Any, attribute: str, use: Use) -> bool:
        found, base = on_class(value if isinstance(value, type) else type(value), attribute)
        if self._outside_dict(value, found, attribute, "") or attribute == "__dict__":
            return True
        inherited = found if base and is_users(base.__module__) else ABSENT
        held = (own_attributes(value) or {}).get(attribute, inherited)
        if use is Use.CALL:  # so that `x.mean()` is not taken for `self.mean`
            return callable(held) or hasattr(type(held), "__get__")
        return held is not ABSENT

    def assign_attribute(self, owner: Seen, attribute: str, value: Seen) -> None:
        watch = self._watch
        if owner.value is UNKNOWN:
            self._of_any_escaped(attribute, Use.ASSIGN)
        elif issubclass(type(owner.value), _ALWAYS_KNOWN):
            watch.meet(owner.value, owner.name)
        place = self._target(owner, attribute) if watch.knows(owner.value) else None
        plain = isinstance(owner.value, type) or type(owner.value).__setattr__ in _PLAIN_SETTERS
        if place is None or not plain or isinstance(owner.value, Tensor):  # which C++ reads
            watch.escape(owner)
            watch.settle(value)
        watch.store(place, value)

    def _target(self, owner: Seen, attribute: str) -> Check | None:
        value, name = owner.value, f"{owner.name}.{attribute}"
        if isinstance(value, type):
            return self._watch.place(Kind.ITEM, dict_of_class(value), attribute, name)
        found, _ = on_class(type(value), attribute)
        attributes = own_attributes(value)
        if attributes is None or _is_data_descriptor(found):
            return self._outside_dict(value, found, attribute, name)
        # A module keeps these elsewhere, in Python that is followed.
        if isinstance(value, nn.Module) and any(
            attribute in attributes.get(table, ()) for table in _MODULE_TABLES
        ):
            return None
        return self._watch.place(Kind.ITEM, attributes, attribute, name)

    def item(self, holder: Seen, key: Seen) -> Seen:
        value, at, name = holder.value, key.value, f"{holder.name}[...]"
        if view := array_item(holder, at):
            self._watch.settle(key)
            return view
        if place := self.item_place(holder, key, "__getitem__"):
            return self._watch.read(place)
        if isinstance(method := on_class(type(value), "__getitem__")[0], types.FunctionType):
            return Computed(method.__code__, name)
        if type(value) in (tuple, list) and type(at) is int and -len(value) <= at < len(value):
            return Seen(value[at], f"{holder.name}[{at}]")
        return Seen(name=name)

    def item_place(self, holder: Seen, key: Seen, method: str) -> Check | None:
        """The place of one item, if the container is known and its `method` is the built-in one."""
        value, index = holder.value, key.value
        if value is UNKNOWN or isinstance(value, Tensor):
            lend_index(self._watch, key)
        else:
            self._watch.escape(key)
        found, base = on_class(type(value), method)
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
            return self._watch.place(Kind.ITEM, value, index, f"{holder.name}[{shown}]")
        self._watch.escape(holder)
        return None


def _within(index: Any, sequence: Any) -> bool:
    """A negative index depends on the length too."""
    return type(index) is int and 0 <= index < len(sequence)


def _is_objects(found: Any) -> bool:
    """Whether it is a method that all objects have."""
    return callable(found) and getattr(found, "__objclass__", None) is object
