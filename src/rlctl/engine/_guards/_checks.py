"""The checks that run before a replay. C++ performs them."""

import ctypes
import gc
import operator
import re
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray
from torch import Tensor

from rlctl._core import ABSENT, look, same, stamped, unshare_keys
from rlctl.engine._torch_fields import MOST_DIMS, tensor_fields
from rlctl.engine._torch_internals import TENSOR_HOOKS


class Kind(IntEnum):
    """The way in which a check looks at its holder."""

    ITEM = 0  # holder[key]
    ATTRIBUTE = 1  # holder.key
    CALL = 2  # holder()
    FORMULA = 3  # holder(*key), where each of the two operands is a Check or a constant
    MEMBERS = 4  # all that a container holds, in order
    METHOD = 5  # holder.key()


_LAYOUT = (
    *((Kind.METHOD, "data_ptr"), (Kind.METHOD, "stride")),
    *((Kind.ATTRIBUTE, "shape"), (Kind.ATTRIBUTE, "dtype")),
)
_CLASSES: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()  # by their dicts
# How libraries get at what the user knows as an attribute.
_DETOURS = (r"vars\((.*)\)\['(\w+)'\]", r"()\._(?:modules|parameters|buffers)\['(\w+)'\]")


class Origin(NamedTuple):
    """What the function calls a value, and the user's line that came to it."""

    name: str
    line: str = ""

    def __str__(self) -> str:
        name = self.name
        for detour in _DETOURS:
            name = re.sub(detour, r"\1.\2", name)
        name = re.sub(r"\.(\d+)\b", r"[\1]", name)
        return f"{name} ({self.line})" if self.line else name


class Check(NamedTuple):
    """Somewhere to look, and what must be there."""

    kind: Kind
    holder: Any
    key: Any = None
    expected: Any = None
    origin: Origin = Origin("")

    def expecting(self, value: Any) -> "Check":
        return Check(self.kind, self.holder, self.key, value, self.origin)

    def as_now(self) -> "Check":
        return self.expecting(look(self))

    @property
    def place(self) -> tuple[Any, ...]:
        """Equal for two checks that look at the same thing."""
        key = self.key
        if self.kind is Kind.FORMULA:
            key = tuple(x.place if isinstance(x, Check) else (type(x), x) for x in key)
        elif isinstance(key, Tensor):
            key = (Tensor, id(key))
        return self.kind, id(self.holder), key

    def operands(self) -> Iterator["Check"]:
        """The places that a number is computed from."""
        if self.kind is not Kind.FORMULA:
            yield self
            return
        for operand in self.key:
            if isinstance(operand, Check):
                yield from operand.operands()

    def describe_change(self) -> str:
        """In words, for a check that does not hold."""
        origin, was = self.origin, self.expected
        if self.kind is Kind.MEMBERS:
            now = look(self)
            if len(now) != len(was):
                return f"what is in {origin} keeps changing"
            at = next(at for at in range(len(now)) if not same(now[at], was[at]))
            name = name_of_member(origin.name, self.holder, was, at)
            origin, was = origin._replace(name=name), was[at]
        if isinstance(was, Tensor):
            return f"the tensor {origin} keeps being replaced"
        return f"{origin} keeps changing"

    def assign(self, value: Any) -> None:
        """Put `value` there. ABSENT deletes."""
        kind, holder, key = self[:3]
        if id(holder) in _CLASSES:
            kind, holder = Kind.ATTRIBUTE, _CLASSES[id(holder)]
        if kind is Kind.MEMBERS:
            _refill(holder, value)
        elif value is not ABSENT:
            (setattr if kind is Kind.ATTRIBUTE else operator.setitem)(holder, key, value)
        elif look(self) is not ABSENT:
            (delattr if kind is Kind.ATTRIBUTE else operator.delitem)(holder, key)


def dict_of_class(kind: type) -> dict[str, Any]:
    """What the class itself defines. It is only read: `Check.assign` goes through the class."""
    (table,) = gc.get_referents(vars(kind))
    _CLASSES[id(table)] = kind
    return table  # type: ignore[no-any-return]


def name_of_member(name: str, holder: Any, members: tuple[Any, ...], at: int) -> str:
    key = members[at - at % 2] if isinstance(holder, dict) else at
    return f"{name}[{key!r}]" if isinstance(key, str | int) else f"{name}[...]"


def _refill(holder: Any, members: tuple[Any, ...]) -> None:
    holder.clear()
    if isinstance(holder, dict):
        for key, value in zip(members[::2], members[1::2], strict=True):
            holder[key] = value
    else:
        holder.update(members) if isinstance(holder, set) else holder.extend(members)


def formula(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Check:
    origin = left.origin if isinstance(left, Check) else right.origin
    return Check(Kind.FORMULA, function, (left, right), None, origin)


def stays_in_place(tensor: Tensor, origin: Origin) -> list[Check]:
    """Checks that the tensor still is the same view of the same memory."""
    origin = origin._replace(name=f"the memory of the tensor {origin.name}")
    return [Check(kind, tensor, name, None, origin).as_now() for kind, name in _LAYOUT]


def array_stays_in_place(array: NDArray[Any], origin: Origin) -> list[Check]:
    origin = origin._replace(name=f"the memory of the NumPy array {origin.name}")
    # In NumPy's ABI the address comes first. Its Python names for it take a microsecond.
    address = ctypes.c_void_p.from_address(id(array) + object.__basicsize__)
    places = [(array, "shape"), (array, "strides"), (array, "dtype"), (address, "value")]
    return [Check(Kind.ATTRIBUTE, *place, origin=origin).as_now() for place in places]


def checker(checks: Iterable[Check]) -> Callable[[], bool]:
    """A function that says whether all hold. It skips those whose holder has not changed."""
    groups: dict[int, tuple[Any, list[Check]]] = {}
    for check in checks:
        unshare_keys(check.holder)
        holder = check.holder if _has_stamp(check) else None
        groups.setdefault(id(holder), (holder, []))[1].append(check)
    grouped = tuple((holder, tuple(members)) for holder, members in groups.values())
    return partial(stamped(grouped, tensor_fields() or ()), grouped)


def _has_stamp(check: Check) -> bool:
    kind, holder, key = check[:3]
    if isinstance(holder, dict):
        # Reordering an OrderedDict leaves the dict beneath as it is.
        ordered = (
            kind is Kind.MEMBERS and isinstance(holder, OrderedDict) and len(check.expected) > 2
        )
        return kind in (Kind.ITEM, Kind.MEMBERS) and not ordered
    if isinstance(holder, Tensor) and tensor_fields() and holder.dim() <= MOST_DIMS:
        return (kind, key) in _LAYOUT or key in TENSOR_HOOKS or key == "requires_grad"
    return False
