"""Follows one frame's bytecode, to tell the watch what it reads and assigns.

It mirrors the top of Python's stack, as far as that comes from loads and from arithmetic
on numbers. At any other instruction all of it escapes. That is always safe, so an instruction
that a later Python adds costs at worst some needless checks.
"""

import dis
import operator
import sys
from collections.abc import Callable
from functools import lru_cache
from types import BuiltinMethodType, CodeType, FrameType, ModuleType
from typing import Any

import torch

from rlctl._core import ABSENT
from rlctl.engine._guards._checks import Check, Kind, formula
from rlctl.engine._guards._lookup import Computed, Lookup, shares_an_array
from rlctl.engine._guards._nature import OUTWARD_BUILTINS
from rlctl.engine._guards._watch import NUMBERS, UNKNOWN, Seen, Watch
from rlctl.engine._libraries import users_line

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_DEEPEST_FORMULA = 6
_REFLECTIVE = frozenset(
    map(id, (getattr, hasattr, setattr, delattr, vars, operator.attrgetter, operator.methodcaller))
)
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

    def __call__(self, frame: FrameType, event: str, result: Any) -> "Frame | None":
        watch = self._watch
        if event == "return":
            self._return(result)
            return None
        if watch.obstacle:
            return None
        try:
            if event == "opcode":
                self._awaited = None
                step = self._steps.get(frame.f_lasti)
                if step or self._stack:
                    watch.line = self._line
                    step[0](self, step[1]) if step else self._lose_track()
            elif event == "exception":
                self._lose_track()
        except Exception as error:  # a fault here must not become one of the user's function
            watch.obstruct(f"following it failed ({error!r})")
        return self

    def _line(self) -> str:
        return users_line(self._frame)

    def _return(self, result: Any) -> None:
        parent = self._parent
        if parent and parent._awaited is self._frame.f_code and parent._stack:
            parent._stack[-1] = Seen(result, parent._stack[-1].name)
        # Its locals must go now: autograd copies a gradient that anything still refers to.
        self._frame.f_trace, self._watch.line = None, str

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
        self._watch.obstruct(f"what it reads cannot be followed ({construct}; {self._line()})")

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
            self._stack.append(Seen(variables.get(name, UNKNOWN), name))

    def _store_local(self, _: Any) -> None:
        self._watch.settle(self._pop())

    def _store_and_load_local(self, names: tuple[str, str]) -> None:
        stored = self._pop()
        self._watch.settle(stored)
        if names[0] == names[1]:
            self._stack.append(Seen(stored.value, names[0]))
        else:
            self._load_local(names[1])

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
        return self._lookup.place(Kind.ITEM, self._frame.f_globals, name, name)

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

    def _load_attribute(self, name: str) -> None:
        self._push(self._attribute(self._pop(), name))

    def _attribute(self, owner: Seen, name: str) -> Seen:
        value = owner.value
        if name in _RESEEDS and (
            isinstance(value, torch.Generator) or (value is UNKNOWN and name == "manual_seed")
        ):
            self._watch.obstruct(f"it seeds or saves a random generator ({self._line()})")
        # The recorder sees these too, but not in a backward pass's hooks.
        if name in _READS_VALUES and not self.library and self._watch.differentiates:
            self._watch.obstruct(f"it reads a tensor's values in Python ({name}; {self._line()})")
        if self.library and isinstance(value, ModuleType):
            return Seen(vars(value).get(name, UNKNOWN), name)
        return self._lookup.attribute(owner, name)

    def _store_attribute(self, name: str) -> None:
        owner = self._pop()
        self._lookup.assign_attribute(owner, name, self._pop())

    def _delete_attribute(self, name: str) -> None:
        self._lookup.assign_attribute(self._pop(), name, Seen())

    def _load_item(self, _: Any) -> None:
        key, holder = self._pop(), self._pop()
        self._push(self._lookup.item(holder, key))

    def _store_item(self, _: Any) -> None:
        key, holder = self._pop(), self._pop()
        self._watch.store(self._lookup.item_place(holder, key, "__setitem__"), self._pop())

    def _contains(self, _: Any) -> None:
        holder, key = self._pop(), self._pop()
        if not isinstance(holder.value, dict):
            self._stack += [key, holder]
            return self._replace(2)
        if place := self._lookup.item_place(holder, key, "__contains__"):
            self._watch.settle(self._watch.read(place))
        self._stack.append(Seen())

    def _compute(self, symbol: str) -> None:
        right, left = self._pop(), self._pop()
        function = _OPERATORS.get(symbol)
        if function and type(left.value) in NUMBERS and type(right.value) in NUMBERS:
            try:
                return self._push(self._combined(function, left, right))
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
        parts = [seen.value for seen in self._stack[-count:]]
        self._replace(count)
        if len(parts) == count and all(type(part) in (str, int) for part in parts):
            self._stack[-1] = Seen("".join(map(str, parts)))

    def _combined(self, function: Callable[[Any, Any], Any], left: Seen, right: Seen) -> Seen:
        value = function(left.value, right.value)
        if left.formula is None and right.formula is None:
            return Seen(value)
        operands = [x.value if x.formula is None else x.formula for x in (left, right)]
        seen = Seen(value, left.name, formula(function, *operands))
        if _depth(seen.formula) <= _DEEPEST_FORMULA:
            return seen
        self._watch.settle(seen)
        return Seen(value)

    def _test_truth(self, leaves_answer: bool) -> None:
        tested = self._pop()
        if tested.formula is not None and type(tested.value) is not bool:
            tested = self._combined(operator.ne, tested, Seen(0))
        self._watch.escape(tested)
        if leaves_answer:
            self._stack.append(Seen())

    def _test_identity(self, count: int) -> None:
        for _ in range(count):
            self._watch.settle(self._pop())
        if count == 2:
            self._stack.append(Seen())

    def _copy(self, depth: int) -> None:
        self._stack.append(self._stack[-depth] if depth <= len(self._stack) else Seen())

    def _swap(self, depth: int) -> None:
        stack = self._stack
        stack[:0] = [Seen()] * (depth - len(stack))
        stack[-1], stack[-depth] = stack[-depth], stack[-1]

    def _call(self, count: int) -> None:
        if count < len(self._stack):
            function, *arguments = self._stack[-count - 1 :]
            result = self._built_in(function, arguments) if arguments else None
            if result is not None:
                del self._stack[-count - 1 :]
                return self._push(result)
        self._replace(count + 1)

    def _built_in(self, callee: Seen, arguments: list[Seen]) -> Seen | None:
        """The result of a built-in function that touches less than all of its arguments."""
        watch, function = self._watch, callee.value
        first, *rest = arguments
        by_name = bool(rest) and type(rest[0].value) is str
        if function is isinstance or function is callable or (function is type and not rest):
            watch.settle(first)
            known = function is type and first.value is not UNKNOWN
            result = Seen(type(first.value), f"type({first.name})") if known else Seen()
        elif function is getattr and by_name:
            result = self._attribute(first, rest[0].value)
            if isinstance(result, Computed) and len(rest) > 1:
                result = Seen()  # it may raise, for the default to take its place
        elif function is hasattr and by_name:
            watch.settle(self._attribute(first, rest[0].value))
            result = Seen()
        elif function is setattr and by_name and len(rest) == 2:
            self._lookup.assign_attribute(first, rest[0].value, rest.pop())
            result = Seen()
        elif function is vars:
            result = self._lookup.all_attributes(first)
        elif function is str and type(first.value) is int:
            watch.settle(first)
            result = Seen(str(first.value))
        elif type(function) is BuiltinMethodType and function.__name__ == "get":
            place = self._lookup.item_place(Seen(function.__self__, callee.name), first, "get")
            result = watch.read(place) if place else Seen()
        elif shares_an_array(function) and hasattr(type(first.value), "__array_interface__"):
            result = Seen()
        else:
            return None
        for argument in rest:
            watch.escape(argument)
        return result


def _depth(number: Any) -> int:
    if isinstance(number, Check) and number.kind is Kind.FORMULA:
        return 1 + max(map(_depth, number.key))
    return 0


Step = tuple[Callable[[Frame, Any], None], Any]

_BY_NAME: dict[str, Callable[[Frame, Any], None]] = {
    **dict.fromkeys(("NOP", "RESUME", "PRECALL", "KW_NAMES", "PUSH_NULL"), Frame._ignore),
    **dict.fromkeys(("NOT_TAKEN", "JUMP_FORWARD"), Frame._ignore),
    **dict.fromkeys(("LOAD_CONST", "LOAD_SMALL_INT"), Frame._load_constant),
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_LOAD_FAST"), Frame._load_local),
    **dict.fromkeys(("LOAD_FAST_BORROW", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"), Frame._load_local),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD"), Frame._load_attribute),
    "STORE_FAST": Frame._store_local,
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
    **dict.fromkeys(("BUILD_TUPLE", "BUILD_LIST"), Frame._replace),
}


def _step(instruction: dis.Instruction) -> Step | None:
    name, argument = instruction.opname, instruction.argval
    if name in _BY_NAME:
        return _BY_NAME[name], argument
    if name == "BINARY_OP":
        symbol = instruction.argrepr.removesuffix("=")
        return (Frame._load_item if symbol == "[]" else Frame._compute), symbol
    if name == "CALL_KW":  # the keywords' names are one more argument
        return Frame._call, argument + 1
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
