"""The account of what one call read and assigned, among the things that were there before it."""

import functools
import gc
import types
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rlctl._core import ABSENT, look, same
from rlctl.engine._guards._checks import (
    Check,
    Kind,
    Origin,
    array_stays_in_place,
    dict_of_class,
    formula,
    name_of_member,
    stays_in_place,
)
from rlctl.engine._guards._nature import (
    CACHE,
    LOCKS,
    WINDOWS,
    Nature,
    nature_of,
    own_attributes,
    users_classes,
)
from rlctl.engine._libraries import users_line
from rlctl.engine._torch_internals import TENSOR_HOOKS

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
    early: bool = False  # whether it comes before any operation that can fail


class KnownTensor(NamedTuple):
    """A tensor that was there before the call, and that the function has reached."""

    tensor: Tensor
    origin: Origin
    layout: list[Check]  # as it was before the call


class Watch:
    """The account of what one call read and assigned in Python.

    An object is *known* once the function has reached it from what was there before the call.
    It has *escaped* once it went where the follower cannot see: into a call, say. From then on,
    any value of unknown origin may be that object. An array that escapes is *read*, and its
    contents are checked, unless it is sure to turn up in a variable before anything uses it.
    """

    def __init__(self) -> None:
        self.frame: types.FrameType | None = None  # the one that is running
        self.in_library = False  # whether that is a library's
        self.last_line = ""  # the user's that returned last
        self.obstacle: str | None = None
        self.differentiates = False
        self.branches = False  # whether the user's code tests any condition
        self.saves_generator = ""  # the line at which torch's checkpointing does
        self.checks: dict[Any, Check] = {}
        self.unchanged: list[Check] = []  # checks on what a replay could not change
        self.tensors: list[KnownTensor] = []
        self.compared: set[int] = set()  # the ids of the tensors whose identity it tests
        self.arrays: list[NDArray[Any]] = []
        self.read_arrays: dict[int, tuple[NDArray[Any], Origin]] = {}
        self.unread: list[Seen] = []  # arrays
        self.lent: list[Seen] = []  # arrays that escape unless the running instruction is torch's
        self.lock: Any = None  # the one that it takes
        self.escaped: list[Seen] = []  # those that have attributes
        self._known: dict[int, Seen] = {}
        self._escaped: dict[int, bool] = {}  # whether the arrays in each are still unread
        self._early: dict[Any, tuple[Check, Seen]] | None = None
        self._before: dict[Any, Check] = {}  # each place as it was when first touched
        self._copies: dict[int, tuple[dict[Any, Any], dict[Any, Any], Origin]] = {}
        self._stored: dict[Any, tuple[Check, Seen]] = {}
        self._cells: dict[tuple[types.CodeType, str], list[Any]] = defaultdict(list)

    def obstruct(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def line(self) -> str:
        return users_line(self.frame)

    def origin(self, name: str) -> Origin:
        return Origin(name, self.line())

    def place(self, kind: Kind, holder: Any, key: Any, name: str) -> Check:
        return Check(kind, holder, key, None, self.origin(name))

    def knows(self, value: Any) -> bool:
        return id(value) in self._known

    def name_of(self, value: Any, default: str) -> str:
        """The name by which the function first came to it."""
        return self._known[id(value)].name if self.knows(value) else default

    def meet(self, value: Any, name: str) -> None:
        if id(value) in self._known:
            return
        nature, kind = nature_of(value), type(value)
        # An enumeration's member, say, can have attributes of the user's.
        users_instance = own_attributes(value) is not None and users_classes(kind)
        if nature is Nature.FIXED and not users_instance:
            return
        self._known[id(value)] = Seen(value, name)
        if users_instance:
            self.read(self.place(Kind.ATTRIBUTE, value, "__class__", f"the class of {name}"))
        if nature is Nature.TENSOR:
            self._meet_tensor(value, self.origin(name))
        elif nature is Nature.ARRAY:
            self.arrays.append(value)
            self.unchanged += array_stays_in_place(value, self.origin(name))
        elif issubclass(kind, type):
            self._meet_class(value)
        elif kind is CACHE:
            self._meet_cache(value, name)
        elif kind in WINDOWS:
            self.meet(gc.get_referents(value)[0], name)
        elif kind in (staticmethod, classmethod, property):
            for function in filter(callable, gc.get_referents(value)):
                self.meet(function, name)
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

    def take_in(self, value: Any, name: str, unread: bool = False) -> None:
        """Meet a value that goes straight on to where the follower cannot see."""
        self.meet(value, name)
        self.escape(Seen(value, name), unread)

    def _meet_tensor(self, tensor: Tensor, origin: Origin) -> None:
        self.tensors.append(KnownTensor(tensor, origin, stays_in_place(tensor, origin)))
        # Autograd reads and changes these in C++.
        for attribute in ("grad", "requires_grad") if tensor.is_leaf else ():
            self.before(tensor_attribute(tensor, attribute, origin))
        for leaf in leaves_behind([tensor.grad_fn]):
            self.meet(leaf, f"the base of {origin.name}")
        for hooks in (getattr(tensor, name) for name in TENSOR_HOOKS):
            self.take_in(hooks, f"the hooks of {origin.name}")

    def _meet_class(self, kind: type) -> None:
        """Python calls special methods with no instruction that loads them."""
        for base in users_classes(kind):
            table = dict_of_class(base)
            special = [name for name, x in table.items() if name[:2] == "__" and callable(x)]
            for name in ("__call__", *special):
                self.read(self.place(Kind.ITEM, table, name, f"{base.__name__}.{name}"))

    def _meet_cache(self, function: Any, name: str) -> None:
        parts = [x for x in gc.get_referents(function) if x is not vars(function)]
        table = [part for part in parts if type(part) is dict][-1]
        name = f"the cache of {name}"
        self.unchanged.append(self.place(Kind.MEMBERS, table, None, name).as_now())
        bounded = function.cache_info().maxsize is not None  # then its table holds only links
        for part in parts if bounded else (function.__wrapped__, *table.values()):
            if part is not table and not isinstance(part, type):
                self.take_in(part, name)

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
        places = [self.place(Kind.ATTRIBUTE, cell, "cell_contents", name) for cell in cells]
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

    def may_update(self, holder: dict[Any, Any], name: str) -> None:
        """Note that any item may be assigned. Those that change are found afterwards."""
        for key in self._copy_of(holder, self.origin(name)):
            self.settle(self.read(self.place(Kind.ITEM, holder, key, f"{name}[{key!r}]")))

    def may_fail_from_here(self) -> None:
        if self._early is None:
            self._early = dict(self._stored)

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

    def settle_type(self, seen: Seen) -> None:
        """Note that it depends only on there being such a number."""
        if type(seen.value) is bool:
            self.settle(seen)
        elif seen.formula is not None:
            self.settle(Seen(True, formula=formula(isinstance, seen.formula, type(seen.value))))

    def escape(self, seen: Seen, unread: bool = False) -> None:
        self.settle(seen)
        value, name = seen.value, seen.name
        if type(value) is types.BuiltinMethodType and value.__module__ is None:
            owner = value.__self__
            if self.knows(value):
                self.meet(owner, name)
            if nature_of(owner) is not Nature.OBJECT or not self.knows(value):
                value = owner
        elif type(value) in WINDOWS:
            value = gc.get_referents(value)[0]
        if issubclass(type(value), np.ndarray):
            return self._escape_array(Seen(value, name), unread)
        if id(value) not in self._known:
            return self._escape_arguments(value, name, unread)
        if self._escaped.get(id(value)) in (False, unread):
            return
        self._escaped[id(value)] = unread
        nature = nature_of(value)
        if nature is Nature.OPAQUE:
            self.obstruct(f"it uses {self.origin(name)}, {_opaque(value)}")
        elif nature is Nature.CONTAINER:
            self._sweep(value, name, unread)
        if isinstance(value, types.MethodType):
            if not isinstance(value.__func__, types.FunctionType):
                self.escape(Seen(value.__self__, name))
        elif not isinstance(value, types.FunctionType):
            self._expose(Seen(value, name))

    def _expose(self, seen: Seen) -> None:
        self.escaped.append(seen)
        if (attributes := own_attributes(seen.value)) is not None:
            self._copy_of(attributes, self.origin(seen.name))
        kind = type(seen.value)
        if not isinstance(seen.value, type) and nature_of(kind) is Nature.OBJECT:
            self.take_in(kind, kind.__name__)

    def _escape_arguments(self, packed: Any, name: str, unread: bool) -> None:
        """The user's `*args`, `**kwargs` and new tuples hold values that have not escaped yet."""
        if not self.in_library and type(packed) in (tuple, dict):
            for part in packed.values() if type(packed) is dict else packed:
                if type(part) is not dict or self.knows(part):
                    self.escape(Seen(part, self.name_of(part, name)), unread)

    def _escape_array(self, seen: Seen, unread: bool) -> None:
        """It may be a new view of a known one."""
        if unread:
            return self.unread.append(seen)
        for array in self.arrays:
            if id(array) in self.read_arrays or not np.may_share_memory(array, seen.value):
                continue
            origin = self.origin(f"the NumPy array {self.name_of(array, seen.name)}")
            if array.nbytes > _LARGEST_ARRAY or array.dtype.hasobject:
                return self.obstruct(f"it computes with {origin}")
            self.read_arrays[id(array)] = array, origin
            content = self.before(Check(Kind.CALL, array.tobytes, None, None, origin))
            self.checks[content.place] = content

    def _sweep(self, holder: Any, name: str, unread: bool) -> None:
        """Note that the function may read, or change, all that a container holds."""
        place = self.place(Kind.MEMBERS, holder, None, name)
        if len(holder) > _MOST_MEMBERS:
            return self.obstruct(f"it uses {place.origin}, which has too many items to check")
        place = self._before.get(place.place) or place.expecting(self._members_before(place))
        if not isinstance(holder, tuple | frozenset):
            self.checks[place.place] = self._before[place.place] = place
        for at, member in enumerate(place.expected):
            if type(member) in LOCKS:
                self.meet(member, name)
            elif type(member) not in (*NUMBERS, str):
                self.take_in(member, name_of_member(name, holder, place.expected, at), unread)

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
                for operand in number.operands():
                    kind = type(self.before(operand).expected)
                    self.settle(Seen(True, formula=formula(isinstance, operand, kind)))
                early = self._early is None or self._early.get(key) is self._stored[key]
                writes.append(Write(before, value, number, early))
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
                    named = origin._replace(name=key) if type(key) is str else origin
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


def leaves_behind(nodes: Iterable[Any]) -> Iterator[Tensor]:
    """The tensors that a backward pass from these nodes of autograd would reach."""
    waiting, visited = list(nodes), {None}
    while waiting:
        if (node := waiting.pop()) not in visited:
            visited.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable


def _opaque(value: Any) -> str:
    if isinstance(value, type | types.BuiltinFunctionType):
        return "which is no torch operation"
    return f"whose state cannot be checked (a {type(value).__name__})"
