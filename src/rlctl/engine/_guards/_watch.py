"""The account of what one call read and assigned, among the things that were there before it."""

import functools
import gc
import types
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rlctl._core import ABSENT, look, same
from rlctl.engine._guards._checks import (
    Check,
    Kind,
    Origin,
    formula,
    name_of_member,
    stays_in_place,
)
from rlctl.engine._guards._nature import Nature, nature_of, own_attributes

UNKNOWN: Any = object()
NUMBERS = (bool, int, float)
_MOST_MEMBERS = 10_000
_LARGEST_ARRAY = 1 << 16  # bytes


class Seen(NamedTuple):
    """A value that the function has in hand."""

    value: Any = UNKNOWN
    name: str = "a value"
    # How a number follows from the state before the call. The check on it waits until it is used,
    # so that `updates % 100 == 0` depends on the answer and not on `updates`.
    formula: Check | None = None


class Write(NamedTuple):
    """An assignment to repeat. `place` expects what was there before the call."""

    place: Check
    value: Any
    formula: Check | None = None


class KnownTensor(NamedTuple):
    tensor: Tensor
    origin: Origin
    layout: list[Check]  # as it was before the call


class Watch:
    """An object is *known* once the function has reached it from what was there before the call.

    It has *escaped* once it went where the follower cannot see: into a call, say. From then on,
    any value of unknown origin may be that object.
    """

    def __init__(self) -> None:
        self.line: Callable[[], str] = str  # gives the user's line that is running
        self.obstacle: str | None = None
        self.differentiates = False
        self.checks: dict[Any, Check] = {}
        self.tensors: list[KnownTensor] = []
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.escaped: list[Seen] = []  # those that have attributes
        self._known: dict[int, Any] = {}
        self._escaped: set[int] = set()
        self._before: dict[Any, Check] = {}  # each place as it was when first touched
        self._copies: dict[int, tuple[dict[Any, Any], dict[Any, Any], Origin]] = {}
        self._stored: dict[Any, tuple[Check, Seen]] = {}
        self._cells: dict[tuple[types.CodeType, str], list[Any]] = defaultdict(list)

    def obstruct(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def origin(self, name: str) -> Origin:
        return Origin(name, self.line())

    def knows(self, value: Any) -> bool:
        return id(value) in self._known

    def meet(self, value: Any, name: str) -> None:
        if id(value) in self._known or (nature := nature_of(value)) is Nature.FIXED:
            return
        self._known[id(value)] = value
        if nature is Nature.TENSOR:
            self._meet_tensor(value, self.origin(name))
        elif nature is Nature.ARRAY:
            self.arrays.append(value)
        elif isinstance(value, types.FunctionType):
            self._meet_function(value, name)
        elif isinstance(value, types.MethodType):
            self.meet(value.__self__, name.rpartition(".")[0] or "self")
            self.meet(value.__func__, name)
        elif isinstance(value, functools.partial):
            for part in (value.func, value.args, value.keywords):
                self.take_in(part, name)
        elif isinstance(value, weakref.ref):
            self.take_in(value(), name)

    def take_in(self, value: Any, name: str) -> None:
        """Meet a value that goes straight on to where the follower cannot see."""
        self.meet(value, name)
        self.escape(Seen(value, name))

    def _meet_tensor(self, tensor: Tensor, origin: Origin) -> None:
        self.tensors.append(KnownTensor(tensor, origin, stays_in_place(tensor, origin)))
        # Autograd reads and changes these in C++.
        for attribute in ("grad", "requires_grad") if tensor.is_leaf else ():
            self.before(tensor_attribute(tensor, attribute, origin))

    def _meet_function(self, function: types.FunctionType, name: str) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for code in nested_code(function.__code__) if cells else ():
            for variable in cells.keys() & code.co_freevars:
                self._cells[code, variable].append(cells[variable])
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self.meet(default, f"a default of {name}")

    def find_function(self, code: types.CodeType) -> None:
        """Meet the closure that a frame runs, where C called it: a dunder method, or a hook."""
        variables = set(code.co_freevars) - {"__class__"}
        if any((code, variable) not in self._cells for variable in variables):
            for referrer in gc.get_referrers(code):
                if isinstance(referrer, types.FunctionType):
                    self.meet(referrer, code.co_name)

    def cells(self, code: types.CodeType, name: str, value: Any) -> list[Check]:
        """The known cells that this variable may be."""
        cells = {id(cell): cell for cell in self._cells.get((code, name), ())}.values()
        places = [Check(Kind.ATTRIBUTE, c, "cell_contents", None, self.origin(name)) for c in cells]
        return [place for place in places if look(place) is value]

    def before(self, place: Check) -> Check:
        """The place, expecting what it held before the call."""
        key = place.place
        if key not in self._before:
            if place.kind is Kind.ITEM and isinstance(place.holder, dict):
                value = self._copy_of(place.holder, place.origin).get(place.key, ABSENT)
            else:
                value = look(place)
            self._before[key] = place.expecting(value)
        return self._before[key]

    def _copy_of(self, holder: dict[Any, Any], origin: Origin) -> dict[Any, Any]:
        if id(holder) not in self._copies:
            self._copies[id(holder)] = holder, dict(dict.items(holder)), origin
        return self._copies[id(holder)][1]

    def read(self, place: Check) -> Seen:
        name, value, key = place.origin.name, look(place), place.place
        if key in self._stored:
            return Seen(value, name, self._formula_in(key, value))
        before = self.before(place).expected
        if same(value, before):
            if type(value) in NUMBERS:
                return Seen(value, name, place)
            self.meet(value, name)
        self.checks.setdefault(key, place.expecting(before))
        return Seen(value, name)

    def store(self, place: Check | None, value: Seen) -> None:
        """Note an assignment. No `place` is one that the call made, or that is not known."""
        if place is None or value.formula is None:
            self.escape(value)
        if place is not None:
            self.before(place)
            self._stored[place.place] = place, value

    def _formula_in(self, key: Any, value: Any) -> Check | None:
        stored = self._stored[key][1]
        if same(value, stored.value):
            return stored.formula
        self.settle(stored)  # something unseen has assigned to it since
        return None

    def settle(self, seen: Seen) -> None:
        """Note that the function depends on this very number."""
        if seen.formula is not None:
            self.checks.setdefault(seen.formula.place, seen.formula.expecting(seen.value))

    def escape(self, seen: Seen) -> None:
        self.settle(seen)
        value, name = seen.value, seen.name
        if type(value) is types.BuiltinMethodType and value.__module__ is None:
            owner = value.__self__
            if self.knows(value):
                self.meet(owner, name)
            if nature_of(owner) is not Nature.OBJECT or not self.knows(value):
                value = owner
        if id(value) not in self._known or id(value) in self._escaped:
            return
        self._escaped.add(id(value))
        nature = nature_of(value)
        if nature is Nature.OPAQUE:
            self.obstruct(f"it uses {self.origin(name)}, {_opaque(value)}")
        elif nature is Nature.ARRAY:
            self._escape_array(value, self.origin(name))
        elif nature is Nature.CONTAINER:
            self.sweep(value, name)
        if isinstance(value, types.MethodType):
            if not isinstance(value.__func__, types.FunctionType):
                self.escape(Seen(value.__self__, name))
        elif not isinstance(value, types.FunctionType):
            self._expose(Seen(value, name))

    def _expose(self, seen: Seen) -> None:
        self.escaped.append(seen)
        if (attributes := own_attributes(seen.value)) is not None:
            self._copy_of(attributes, self.origin(seen.name))
        if not isinstance(seen.value, type):
            kind = type(seen.value)
            if nature_of(kind) is Nature.OBJECT:
                self.take_in(kind, kind.__name__)

    def _escape_array(self, array: np.ndarray[Any, Any], origin: Origin) -> None:
        if array.nbytes > _LARGEST_ARRAY or array.dtype.hasobject:
            return self.obstruct(f"it computes with the NumPy array {origin}")
        origin = origin._replace(name=f"the NumPy array {origin.name}")
        content = self.before(Check(Kind.CALL, array.tobytes, None, None, origin))
        self.checks[content.place] = content

    def sweep(self, holder: Any, name: str) -> None:
        """Note that the function may read, or change, all that a container holds."""
        place = Check(Kind.MEMBERS, holder, None, None, self.origin(name))
        if place.place in self.checks:
            return
        if len(holder) > _MOST_MEMBERS:
            return self.obstruct(f"it uses {place.origin}, which has too many items to check")
        members = self._members_before(place)
        if not isinstance(holder, tuple | frozenset):
            self.checks[place.place] = self._before[place.place] = place.expecting(members)
        for at, member in enumerate(members):
            if nature_of(member) is not Nature.FIXED:
                self.take_in(member, name_of_member(name, holder, members, at))

    def _members_before(self, place: Check) -> tuple[Any, ...]:
        holder = place.holder
        members = list(look(place))
        stored = [p for p, _ in self._stored.values() if p.holder is holder]
        if isinstance(holder, list):
            for item in stored:
                members[item.key] = self.before(item).expected
        elif isinstance(holder, dict) and (stored or id(holder) in self._copies):
            copy = self._copy_of(holder, place.origin)
            order = dict.fromkeys([*members[::2], *copy])
            members = [part for key in order if key in copy for part in (key, copy[key])]
        return tuple(members)

    def writes(self) -> list[Write]:
        """What the call assigned. An assignment that changed nothing becomes a check instead."""
        swept = {id(p.holder) for p in self._before.values() if p.kind is Kind.MEMBERS}
        for place in list(self._unannounced_changes(swept)):
            if place.place not in self._stored:
                self.checks.setdefault(place.place, self.before(place))
                self._stored[place.place] = place, Seen()
        writes = []
        for key, (place, _) in self._stored.items():
            before, value = self.before(place), look(place)
            number = self._formula_in(key, value)
            if id(place.holder) in swept and place.kind is Kind.ITEM:
                self.settle(Seen(value, formula=number))
            elif number is not None:
                for operand in _operands(number):
                    kind = type(self.before(operand).expected)
                    self.settle(Seen(True, formula=formula(isinstance, operand, kind)))
                writes.append(Write(before, value, number))
            elif same(value, before.expected):
                self.checks.setdefault(place.place, before)
            elif place.kind is Kind.CALL:
                self.obstruct(f"it changes {place.origin}")
            else:
                writes.append(Write(before, value))
        return writes

    def is_new(self, value: Any) -> bool:
        """Whether the call made it."""
        if isinstance(value, type | types.ModuleType):
            return False
        return not self.knows(value) and nature_of(value) is not Nature.FIXED

    def _unannounced_changes(self, swept: set[int]) -> Iterator[Check]:
        for holder, copy, origin in self._copies.values():
            for key in () if id(holder) in swept else {**copy, **holder}:
                if not same(dict.get(holder, key, ABSENT), copy.get(key, ABSENT)):
                    named = origin._replace(name=f"{key}" if type(key) is str else origin.name)
                    yield Check(Kind.ITEM, holder, key, None, named)
        for place in self._before.values():
            covered = place.kind is Kind.ITEM and id(place.holder) in swept
            if not covered and not same(look(place), place.expected):
                yield place


def tensor_attribute(tensor: Tensor, name: str, origin: Origin) -> Check:
    return Check(Kind.ATTRIBUTE, tensor, name, None, origin._replace(name=f"{origin.name}.{name}"))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code, and that of each function which it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _operands(number: Check) -> Iterator[Check]:
    if number.kind is not Kind.FORMULA:
        yield number
        return
    for operand in number.key:
        if isinstance(operand, Check):
            yield from _operands(operand)


def _opaque(value: Any) -> str:
    if isinstance(value, type | types.BuiltinFunctionType):
        return "which is no torch operation"
    return f"whose state cannot be checked (a {type(value).__name__})"
