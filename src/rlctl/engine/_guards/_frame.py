"""Follows one frame's bytecode, to tell the watch what it reads and assigns.

It mirrors the top of Python's stack, as far as that comes from loads and from arithmetic
on numbers. At any other instruction all of it escapes. That is always safe, so an instruction
that a later Python adds costs at worst some needless checks.
"""

import dis
import inspect
import operator
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import BuiltinMethodType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from rlctl._core import ABSENT, same
from rlctl.engine._guards._arrays import array_call, shares_an_array
from rlctl.engine._guards._checks import Check, Kind
from rlctl.engine._guards._formulas import OPERATORS, combined
from rlctl.engine._guards._lookup import Computed, Lookup, Use, on_class
from rlctl.engine._guards._nature import LOCKS, OUTWARD_BUILTINS
from rlctl.engine._guards._watch import NUMBERS, UNKNOWN, Seen, Watch
from rlctl.engine._libraries import is_users
from rlctl.engine._torch_internals import PASS_ARGUMENTS_ON

_REFLECTIVE = frozenset(
    map(id, (getattr, hasattr, setattr, delattr, vars, operator.attrgetter, operator.methodcaller))
) | {id(object.__getattribute__)}
_RESUMES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_READS_VALUES = ("tolist", "numpy")
_RESEEDS = ("manual_seed", "seed", "set_state", "get_state")


class Frame:
    """Mirrors one frame's stack. A library's globals are taken to be constants."""

    def __init__(
        self, watch: Watch, lookup: Lookup, frame: FrameType, parent: "Frame | None", library: bool
    ) -> None:
        self.library, self._parent, self._frame = library, parent, frame
        self._watch, self._lookup = watch, lookup
        self._steps = _steps_of(frame.f_code)
        self._stack: list[Seen] = []
        self._awaited: CodeType | None = None  # what computes the value on top of the stack
        self._is_awaited = parent is not None and parent._awaited is frame.f_code
        self._result: Seen | None = None  # what it returns, if that is awaited
        # The variables that hold a formula, and those that the awaited frame begins with.
        self._numbers: dict[str, Seen] = parent._given if parent and self._is_awaited else {}
        self._given: dict[str, Seen] = {}
        self._has_keywords = False  # whether the next call has
        self._unseen: str | None = None  # the variable on top of the stack, which was just stored
        self.foresees = False  # whether the running instruction is accounted for, with all it calls

    def __call__(self, frame: FrameType, event: str, result: Any) -> "Frame | None":
        watch = self._watch
        if event == "return":
            self._return(result)
            return None
        if watch.obstacle:
            return None
        try:
            watch.frame, watch.in_library = frame, self.library
            while watch.lent:
                watch.escape(watch.lent.pop())
            if event == "opcode":
                if self._awaited or self._unseen or self.foresees:
                    self._finish_instruction()
                if step := self._steps.get(frame.f_lasti):
                    step[0](self, step[1])
                elif self._stack:
                    self._lose_track()
            elif event == "exception":
                self._lose_track()
                if isinstance(result[1], AttributeError) and not self.library:
                    self._lookup.attribute(Seen(), result[1].name or "", Use.PROBE)
        except Exception as error:  # a fault here must not become one of the user's function
            watch.obstruct(f"following it failed ({error!r})")
        return self

    def _finish_instruction(self) -> None:
        if self._unseen and self._stack:
            self._stack.pop()
            self._load_local(self._unseen)
        self._awaited, self._given, self._unseen, self.foresees = None, {}, None, False

    def _obstruct(self, reason: str, *details: str) -> None:
        self._watch.obstruct(f"{reason} ({'; '.join((*details, self._watch.line()))})")

    def _return_value(self, _: Any) -> None:
        if self._is_awaited:
            self._result = self._pop()
            if not self.library and self._parent and self._parent.library:
                self._watch.escape(self._result)  # only the user's frames look into a new tuple
        if not self.library:
            self._watch.last_line = self._watch.line()
        self._lose_track()

    def _return(self, result: Any) -> None:
        if self._result and self._parent and self._parent._stack:
            name = self._parent._stack.pop().name
            self._parent._stack.append(Seen(result, name, self._result.formula))
        # Its locals must go now: autograd copies a gradient that anything still refers to.
        self._frame.f_trace = self._watch.frame = self._result = None

    def _lose_track(self, _: Any = None) -> None:
        self._release(len(self._stack))

    def _release(self, count: int) -> None:
        """Let so many values from the top of the stack escape."""
        above = Seen()
        for _ in range(count):
            seen = self._pop()
            if id(seen.value) in _REFLECTIVE:
                self._reflect(seen, above)
            self._watch.escape(above := seen)

    def _reflect(self, function: Seen, owner: Seen) -> None:
        """Allow for a function that gets at attributes whose names are not known."""
        if owner.value is not UNKNOWN and not isinstance(function.value, type):
            self._watch.escape(self._lookup.all_attributes(owner))
        elif not self.library:
            self._give_up(function.name)

    def _give_up(self, construct: str) -> None:
        self._obstruct("what it reads cannot be followed", construct)

    def _pop(self) -> Seen:
        return self._stack.pop() if self._stack else Seen()

    def _push(self, seen: Seen) -> None:
        if isinstance(seen, Computed):
            self._awaited, seen = seen.value, Seen(name=seen.name)
        self._stack.append(Seen(name=seen.name) if seen.value is ABSENT else seen)

    def _ignore(self, _: Any) -> None:
        pass

    def _load_constant(self, value: Any) -> None:
        self._stack.append(Seen(value))

    def _load_local(self, names: str | tuple[str, ...]) -> None:
        variables = self._frame.f_locals
        for name in (names,) if isinstance(names, str) else names:
            value, number = variables.get(name, UNKNOWN), self._numbers.get(name)
            if number and same(value, number.value):
                self._stack.append(number)
            else:
                shown = self._watch.name_of(value, name) if self.library else name
                self._stack.append(Seen(value, shown))

    def _store_local(self, names: str | tuple[str, ...]) -> None:
        for name in (names,) if isinstance(names, str) else names:
            stored = self._pop()
            self._numbers.pop(name, None)
            if self.library or self._frame.f_code.co_flags & _RESUMES:
                self._watch.settle(stored)
            elif stored.formula is not None:
                self._numbers[name] = stored

    def _store_and_load_local(self, names: tuple[str, str]) -> None:
        self._store_local(names[0])
        self._stack.append(Seen())
        self._unseen = names[1]

    def _use_local_unseen(self, names: str | tuple[str, ...]) -> None:
        for name in (names,) if isinstance(names, str) else names:
            self._watch.settle(self._numbers.pop(name, Seen()))
        self._lose_track()

    def _cells(self, name: str) -> list[Check]:
        return self._watch.cells(self._frame.f_code, name, self._frame.f_locals.get(name, ABSENT))

    def _load_cell(self, name: str) -> None:
        candidates = [self._watch.read(cell) for cell in self._cells(name)]
        if len(candidates) == 1:
            return self._push(candidates[0])
        for seen in candidates:
            self._watch.settle(seen)
        self._load_local(name)

    def _store_cell(self, name: str) -> None:
        cells = self._cells(name)
        for cell in cells:
            self._watch.before(cell)
        self._watch.store(cells[0] if len(cells) == 1 else None, self._pop())

    def _global(self, name: str) -> Check:
        return self._watch.place(Kind.ITEM, self._frame.f_globals, name, name)

    def _load_global(self, name: str) -> None:
        frame = self._frame
        if name not in frame.f_globals:
            value = frame.f_builtins.get(name, UNKNOWN)
            if not self.library and any(value is builtin for builtin in OUTWARD_BUILTINS):
                self._watch.meet(value, name)
            self._stack.append(Seen(value, name))
        elif self.library:
            self._stack.append(Seen(frame.f_globals[name], name))
        else:
            self._push(self._watch.read(self._global(name)))

    def _store_global(self, name: str) -> None:
        self._watch.store(None if self.library else self._global(name), self._pop())

    def _import(self, name: str) -> None:
        self._lose_track()
        if not self.library:
            for module in {name, name.partition(".")[0]} & sys.modules.keys():
                self._watch.take_in(sys.modules[module], module)

    def _import_from(self, name: str) -> None:
        self._lose_track()
        self._lookup.attribute(Seen(), name)

    def _load_attribute(self, name: str, use: Use = Use.READ) -> None:
        self._push(self._attribute(self._pop(), name, use))

    def _load_from_super(self, name: str) -> None:
        instance, kind, function = self._pop(), self._pop(), self._pop()
        self._stack += [function, kind, instance]
        self._call(2)
        self._load_attribute(name)

    def _attribute(self, owner: Seen, name: str, use: Use = Use.READ) -> Seen:
        value = owner.value
        if name in _RESEEDS and (
            isinstance(value, torch.Generator) or (value is UNKNOWN and name == "manual_seed")
        ):
            if self._is_checkpointing():
                self._watch.saves_generator = self._watch.line()
            else:
                self._obstruct("it seeds or saves a random generator")
        # The recorder sees these too, but not in a backward pass's hooks.
        if name in _READS_VALUES and not self.library and self._watch.differentiates:
            self._obstruct("it reads a tensor's values in Python", name)
        if self.library and isinstance(value, ModuleType):
            return Seen(vars(value).get(name, UNKNOWN), name)
        return self._lookup.attribute(owner, name, use)

    def _is_checkpointing(self) -> bool:
        if self._frame.f_globals.get("__name__") == "torch.utils.checkpoint":
            return True
        return self.library and self._parent is not None and self._parent._is_checkpointing()

    def _store_attribute(self, name: str) -> None:
        owner = self._pop()
        self._lookup.assign_attribute(owner, name, self._pop())

    def _delete_attribute(self, name: str) -> None:
        self._lookup.assign_attribute(self._pop(), name, Seen())

    def _load_item(self, _: Any) -> None:
        key, holder = self._pop(), self._pop()
        self._push(self._lookup.item(holder, key))

    def _load_slice(self, _: Any) -> None:
        self._build_slice(2)
        self._load_item(None)

    def _build_slice(self, count: int) -> None:
        self._build(count, (int, type(None)), lambda parts: slice(*parts))

    def _build_tuple(self, count: int) -> None:
        parts = self._stack[-count:] if count and not self.library else []
        if not parts or len(parts) < count or any(seen.value is UNKNOWN for seen in parts):
            return self._replace(count)
        for seen in parts:
            self._watch.settle(seen)
        self._stack[-count:] = [Seen(tuple(seen.value for seen in parts))]

    def _iterate(self, _: Any) -> None:
        """The items of a container go to variables, where they are seen."""
        whole = self._pop()
        self._watch.escape(whole, not self.library and not isinstance(whole.value, np.ndarray))
        self._lose_track()

    def _unpack(self, count: int | None) -> None:
        if not self.library and (not self._stack or self._stack[-1].value is UNKNOWN):
            # It may be a small array that is taken apart, as in `for low, high in bounds`.
            for seen in self._watch.unread:
                if count is None or (seen.value.shape[-1:] == (count,) and seen.value.size <= 64):
                    self._watch.escape(seen)
        self._iterate(None)

    def _enter(self, _: Any) -> None:
        """A replay holds the lock throughout. With two, that could end in a deadlock."""
        manager = self._stack[-1].value if self._stack else None
        watch = self._watch
        if type(manager) in LOCKS and watch.knows(manager) and watch.lock in (None, manager):
            watch.lock = self._pop().value
        self._lose_track()

    def _store_item(self, _: Any) -> None:
        key, holder = self._pop(), self._pop()
        self._watch.store(self._lookup.item_place(holder, key, "__setitem__"), self._pop())

    def _contains(self, _: Any) -> None:
        holder, key = self._pop(), self._pop()
        if not isinstance(holder.value, dict):
            self._stack += [key, holder]
            return self._replace(2)
        if place := self._lookup.item_place(holder, key, "__contains__"):
            self._watch.settle_type(self._watch.read(place))
        self._stack.append(Seen())

    def _compute(self, symbol: str) -> None:
        right, left = self._pop(), self._pop()
        function = OPERATORS.get(symbol)
        if function and type(left.value) in NUMBERS and type(right.value) in NUMBERS:
            try:
                return self._push(combined(self._watch, function, left, right))
            except (ArithmeticError, TypeError):
                pass  # the function is about to raise it
        self._stack += [left, right]
        if symbol == "+" and type(left.value) is type(right.value) is str:
            return self._join_text(2)
        self._replace(2)

    def _replace(self, count: int) -> None:
        """For an instruction that makes one value, which is not known, out of so many."""
        self._release(count)
        self._stack.append(Seen())

    def _join_text(self, count: int) -> None:
        """Text is mirrored for the sake of `getattr(self, f"critic_{i}")`."""
        self._build(count, (str, int), lambda parts: "".join(map(str, parts)))

    def _build(self, count: int, kinds: tuple[type, ...], make: Callable[[Any], Any]) -> None:
        parts = [seen.value for seen in self._stack[-count:]]
        self._replace(count)
        if len(parts) == count and all(type(part) in kinds for part in parts):
            self._stack[-1] = Seen(make(parts))

    def _test_truth(self, leaves_answer: bool) -> None:
        tested = self._pop()
        self._watch.branches |= not self.library
        if tested.formula is not None and type(tested.value) is not bool:
            tested = combined(self._watch, operator.ne, tested, Seen(0))
        self._watch.escape(tested)
        if leaves_answer:
            self._stack.append(Seen())

    def _test_identity(self, count: int) -> None:
        tested = [self._pop() for _ in range(count)]
        self._watch.branches |= not self.library
        with_none = count == 1 or any(seen.value is None for seen in tested)
        for seen in tested:
            self._watch.settle_type(seen) if with_none else self._watch.settle(seen)
        if not with_none:
            self._watch.compared.update(id(seen.value) for seen in tested)
        if count == 2:
            self._stack.append(Seen())

    def _copy(self, depth: int) -> None:
        self._stack.append(self._stack[-depth] if depth <= len(self._stack) else Seen())

    def _swap(self, depth: int) -> None:
        stack = self._stack
        stack[:0] = [Seen()] * (depth - len(stack))
        stack[-1], stack[-depth] = stack[-depth], stack[-1]

    def _name_keywords(self, _: Any) -> None:
        self._has_keywords = True

    def _call_with_keywords(self, count: int) -> None:
        self._release(1)  # their names
        self._has_keywords = True
        self._call(count)

    def _call(self, count: int) -> None:
        has_keywords, self._has_keywords = self._has_keywords, False
        if count >= len(self._stack):
            return self._replace(count + 1)
        callee, *arguments = self._stack[-count - 1 :]
        result = self._without_reading(callee, arguments) or self._built_in(callee, arguments)
        result = result or self._in_python(callee, arguments, has_keywords)
        if result is None:
            self._release(count + 1)
        else:
            del self._stack[-count - 1 :]
        self._push(result or Seen(name=f"{callee.name}(...)"))

    def _without_reading(self, callee: Seen, arguments: list[Seen]) -> Seen | None:
        """The result of a call that passes an array on, or a view of it."""
        if callee.value is map and len(arguments) == 2 and shares_an_array(arguments[0].value):
            batch = arguments[1].value
            if isinstance(batch, tuple | list) and all(
                type(x) is np.ndarray and x.ndim for x in batch
            ):
                self._watch.escape(arguments[1], unread=True)
                return Seen()
        if result := array_call(callee, arguments):
            self.foresees = True
            for argument in arguments:
                self._watch.settle(argument)
            for argument in arguments[1:]:
                self._watch.escape(argument)
        return result

    def _in_python(self, callee: Seen, arguments: list[Seen], has_keywords: bool) -> Seen | None:
        """Await a Python function. The user's is followed, so its arguments need not escape."""
        function, first = callee.value, 1
        if type(function) is MethodType:
            function = function.__func__
        elif type(function) is FunctionType:
            first = 0
        else:
            function = on_class(type(function), "__call__")[0]
        if type(function) is not FunctionType or (code := function.__code__).co_flags & _RESUMES:
            return None
        self._watch.escape(callee)
        users = not self.library and is_users(function.__globals__.get("__name__"))
        names = code.co_varnames[first : code.co_argcount] if users and not has_keywords else ()
        for at, argument in enumerate(arguments):
            if not users:
                self._watch.escape(argument, unread=code.co_name in PASS_ARGUMENTS_ON)
            elif argument.formula and at < len(names) and names[at] not in code.co_cellvars:
                self._given[names[at]] = argument
            else:
                self._watch.settle(argument)
        return Computed(code, f"{callee.name}(...)")

    def _built_in(self, callee: Seen, arguments: list[Seen]) -> Seen | None:
        """The result of a built-in function that touches less than all of its arguments."""
        watch, function = self._watch, callee.value
        if function is super and not self.library:
            return self._super(*(argument.value for argument in arguments))
        of_a_dict = type(function) is BuiltinMethodType and isinstance(function.__self__, dict)
        if not arguments:
            window = of_a_dict and function.__name__ in ("items", "values")
            return Seen(function(), callee.name) if window else None
        probe = Use.READ if self.library else Use.PROBE
        first, *rest = arguments
        by_name = bool(rest) and type(rest[0].value) is str
        if function is isinstance or function is callable or (function is type and not rest):
            watch.settle_type(first)
            known = function is type and first.value is not UNKNOWN
            result = Seen(type(first.value), f"type({first.name})") if known else Seen()
        elif function is getattr and by_name:
            result = self._attribute(first, rest[0].value, probe if rest[1:] else Use.READ)
            if isinstance(result, Computed) and len(rest) > 1:
                result = Seen()  # it may raise, for the default to take its place
        elif function is hasattr and by_name:
            watch.settle_type(self._attribute(first, rest[0].value, probe))
            result = Seen()
        elif (function is setattr or function is object.__setattr__) and by_name and len(rest) == 2:
            self._lookup.assign_attribute(first, rest[0].value, rest.pop())
            result = Seen()
        elif function is vars:
            result = self._lookup.all_attributes(first)
        elif function is str and type(first.value) is int:
            watch.settle(first)
            result = Seen(str(first.value))
        elif of_a_dict and function.__name__ == "update" and watch.knows(function.__self__):
            watch.may_update(function.__self__, callee.name)
            result, rest = Seen(), arguments
        elif of_a_dict and function.__name__ == "get":
            place = self._lookup.item_place(Seen(function.__self__, callee.name), first, "get")
            result = watch.read(place) if place else Seen()
        else:
            return None
        for argument in rest:
            watch.escape(argument)
        return result

    def _super(self, *arguments: Any) -> Seen | None:
        if not arguments:
            variables, names = self._frame.f_locals, self._frame.f_code.co_varnames
            arguments = tuple(variables.get(name) for name in ("__class__", *names[:1]))
        try:
            return Seen(super(*arguments), "super()") if len(arguments) == 2 else None
        except TypeError:
            return None


Step = tuple[Callable[[Frame, Any], None], Any]

_BY_NAME: dict[str, Callable[[Frame, Any], None]] = {
    **dict.fromkeys(("NOP", "RESUME", "PRECALL", "PUSH_NULL"), Frame._ignore),
    **dict.fromkeys(("NOT_TAKEN", "JUMP_FORWARD"), Frame._ignore),
    **dict.fromkeys(("LOAD_CONST", "LOAD_SMALL_INT"), Frame._load_constant),
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_LOAD_FAST"), Frame._load_local),
    **dict.fromkeys(("LOAD_FAST_BORROW", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"), Frame._load_local),
    **dict.fromkeys(("STORE_FAST", "STORE_FAST_STORE_FAST"), Frame._store_local),
    "LOAD_ATTR": Frame._load_attribute,
    "LOAD_METHOD": partial(Frame._load_attribute, use=Use.CALL),
    "LOAD_SUPER_ATTR": Frame._load_from_super,
    "STORE_FAST_LOAD_FAST": Frame._store_and_load_local,
    "LOAD_DEREF": Frame._load_cell,
    "STORE_DEREF": Frame._store_cell,
    "LOAD_GLOBAL": Frame._load_global,
    "STORE_GLOBAL": Frame._store_global,
    "STORE_ATTR": Frame._store_attribute,
    "DELETE_ATTR": Frame._delete_attribute,
    "BINARY_SUBSCR": Frame._load_item,
    "STORE_SUBSCR": Frame._store_item,
    "CONTAINS_OP": Frame._contains,
    "COMPARE_OP": Frame._compute,
    "IMPORT_NAME": Frame._import,
    "IMPORT_FROM": Frame._import_from,
    "COPY": Frame._copy,
    "SWAP": Frame._swap,
    "CALL": Frame._call,
    "BUILD_STRING": Frame._join_text,
    "KW_NAMES": Frame._name_keywords,
    "CALL_KW": Frame._call_with_keywords,
    "RETURN_VALUE": Frame._return_value,
    "BUILD_LIST": Frame._replace,
    "BUILD_TUPLE": Frame._build_tuple,
    "BUILD_SLICE": Frame._build_slice,
    "BINARY_SLICE": Frame._load_slice,
    "GET_ITER": Frame._iterate,
    "UNPACK_SEQUENCE": Frame._unpack,
    "BEFORE_WITH": Frame._enter,
}


def _step(instruction: dis.Instruction) -> Step | None:
    name, argument = instruction.opname, instruction.argval
    if name == "LOAD_ATTR" and sys.version_info >= (3, 12) and (instruction.arg or 0) & 1:
        name = "LOAD_METHOD"
    if name in _BY_NAME:
        return _BY_NAME[name], argument
    if instruction.opcode in dis.haslocal:
        return Frame._use_local_unseen, argument
    if name == "BINARY_OP":
        symbol = instruction.argrepr.removesuffix("=")
        return (Frame._load_item if symbol == "[]" else Frame._compute), symbol
    if name in ("BUILD_MAP", "BUILD_CONST_KEY_MAP"):
        return Frame._replace, 2 * argument if name == "BUILD_MAP" else argument + 1
    if name == "UNPACK_EX":
        return Frame._unpack, None
    if name == "DELETE_GLOBAL":
        return Frame._give_up, f"del {argument}"
    if name == "FORMAT_SIMPLE" or (name == "FORMAT_VALUE" and instruction.arg == 0):
        return Frame._join_text, 1
    if name == "MATCH_CLASS":
        return Frame._give_up, "a class in a match statement"
    if name in ("TO_BOOL", "UNARY_NOT"):
        return Frame._test_truth, True
    if name.startswith("POP_JUMP"):
        return (Frame._test_identity, 1) if name.endswith("NONE") else (Frame._test_truth, False)
    return (Frame._test_identity, 2) if name == "IS_OP" else None


@lru_cache(maxsize=2048)
def _steps_of(code: CodeType) -> dict[int, Step]:
    """What to do before the instruction at each offset."""
    steps: dict[int, Step] = {}
    prefixes: list[int] = []
    for instruction in dis.get_instructions(code):
        prefixes.append(instruction.offset)
        if instruction.opname != "EXTENDED_ARG":
            # Of an instruction with prefixes, some Pythons report only the first.
            steps.update(dict.fromkeys(prefixes[1:], (Frame._ignore, None)))
            if step := _step(instruction):
                steps[prefixes[0]] = step
            prefixes = []
    return steps
