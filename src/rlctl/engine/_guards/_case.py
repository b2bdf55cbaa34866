"""One way that a call can go: the state that leads to it, and how to do it again."""

import operator
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from numpy.lib.array_utils import byte_bounds
from torch import Tensor

from rlctl._core import ABSENT, all_hold, look, same
from rlctl.engine import _torch_internals as internals
from rlctl.engine._guards._checks import Check, Kind, Origin, checker, formula, stays_in_place
from rlctl.engine._guards._follower import follow
from rlctl.engine._guards._handlers import can_fail, is_handled
from rlctl.engine._guards._templates import Made, Templates
from rlctl.engine._guards._watch import Watch, tensor_attribute
from rlctl.engine._libraries import users_line
from rlctl.engine._snapshot import as_tensor
from rlctl.engine._tape import Tape
from rlctl.engine._torch_modes import mode_queries
from rlctl.engine._trace import ObstacleError, Recorder, Trace, memory_of


class Trial(NamedTuple):
    """A further trace of a case, whether its tape agrees, and how to undo that call."""

    trace: Trace
    agrees: bool
    undo: Callable[[], None]


def _undo(trace: Trace, places: list[Check]) -> None:
    trace.before.restore()
    for place in places:
        place.assign(place.expected)


class Case:
    """One way that a call can go: the checks that lead to it, and how to replay it."""

    def __init__(
        self,
        checks: tuple[Check, ...],
        run: Callable[[], Any],
        tape: Tape | None = None,
        assigns_to: tuple[Check, ...] = (),
        obstacle: str | None = None,  # why there is no tape: `run` then calls the function
        constant: Any = None,  # the result, where `run` gives none
    ) -> None:
        self.checks, self.fits = checks, checker(checks)
        self.run, self.constant, self.tape, self.obstacle = run, constant, tape, obstacle
        self._assigns_to = assigns_to

    def replay(self) -> Any:
        result = self.run()
        return self.constant if result is None else result

    def try_out(self, function: Callable[[], Any], recorder: Recorder) -> Trial:
        """Trace the function once more, with no one following its Python."""
        assert self.tape is not None
        before = [place.as_now() for place in self._assigns_to]
        trace = recorder.run(function)
        agrees = not trace.obstacle and self.tape.performs(trace)
        return Trial(trace, agrees, partial(_undo, trace, before))

    def changes(self) -> list[str]:
        """What is no longer as this case needs it, in words."""
        return [check.describe_change() for check in self.checks if not all_hold((check,))]


class WatchedCall:
    """Calls a function for real, and notes its torch operations and what it does in Python."""

    def __init__(self, function: Callable[[], Any], recorder: Recorder) -> None:
        self._watch = watch = Watch()
        queries = mode_queries(recorder.device).items()
        self._modes = [Check(Kind.CALL, ask, origin=Origin(name)).as_now() for name, ask in queries]
        self._caller: Any = sys._getframe()
        recorder.before_operation = self._before_operation
        try:
            self.trace = recorder.run(lambda: follow(function, watch))
        finally:
            recorder.before_operation = self._caller = None
        self.obstacle = self.trace.obstacle or watch.obstacle
        try:
            if self.obstacle is None:
                self._writes = watch.writes()
                self.obstacle = watch.obstacle or self._lasting_change()
            if self.obstacle is None:
                self._make_templates()
                self._stale = self._stale_tensors()
        except ObstacleError as error:
            self.obstacle = str(error)
        except Exception as error:  # a fault here must not become one of the user's function
            self.obstacle = f"following it failed ({error!r})"

    def _before_operation(self, name: str) -> None:
        if can_fail(name):
            self._watch.may_fail_from_here()
            if is_handled(sys._getframe(), self._caller):
                where = f"{name}; {users_line(sys._getframe())}"
                self._watch.obstruct(f"it handles an error that depends on the data ({where})")

    def _lasting_change(self) -> str | None:
        watch, trace = self._watch, self.trace
        layouts = [check for known in watch.tensors for check in known.layout]
        for check in (*self._modes, *watch.unchanged, *layouts):
            if not all_hold((check,)):
                return f"it changes {check.origin}"
        shared = [byte_bounds(array) for array in watch.arrays]
        for address, line in trace.arrays.items():
            if not any(start <= address <= end for start, end in shared):
                return f"it computes with NumPy, which a tape cannot repeat ({line})"
        for array, origin in watch.read_arrays.values():
            if trace.before.overlaps(*byte_bounds(array)):
                return f"it reads {origin}, which it also changes through a tensor"
        if watch.saves_generator and trace.draws:
            return f"it draws random numbers beside a checkpoint ({watch.saves_generator})"
        return None

    def _make_templates(self) -> None:
        self._templates = templates = Templates(self._watch, self.trace)
        self._assignments, result = [], self.trace.result
        gradients_last = sorted(self._writes, key=lambda write: _is_gradient(write.place))
        try:
            for place, value, number, _ in gradients_last:
                where = str(place.origin)
                if number is None:
                    # A `.grad` stays the tape's own, so that adding to it finds a known tensor.
                    template = templates.of(value, copies=not _is_gradient(place))
                    self._assignments.append((place.assign, template))
            where = str(Origin("its result", self._watch.last_line))
            self._result = templates.of(result, copies=False)
            self._result_is_constant = templates.is_constant(result)
        except ObstacleError as error:
            raise ObstacleError(f"{where} gets {error}") from None

    def undo(self) -> None:
        _undo(self.trace, [write.place for write in self._writes])

    def can_use(self, tape: Tape) -> bool:
        """Whether an older tape does this call, and overwrites nothing that the call hands on."""
        written = {internals.identity(storage) for storage in tape.outputs}
        return tape.serves(self.trace) and written.isdisjoint(self._templates.holds)

    def eager_case(self, function: Callable[[], Any]) -> Case | None:
        """For calls that take the same branches. None if every call would meet the obstacle."""
        # Eager torch is always right, so these checks need not be complete.
        checks = [c for c in self._watch.checks.values() if _decides_a_branch(c.expected)]
        caches = [c for c in self._watch.unchanged if c.kind is Kind.MEMBERS]
        if not (checks or caches or self._watch.branches):
            return None
        return Case((*checks, *caches), function, obstacle=self.obstacle)

    def case(self, tape: Tape) -> Case:
        checks = [*self._checks_in_python(), *self._checks_of_tensors(tape)]
        line = self._watch.last_line
        for tensor in self._templates.place_tensors(tape.tensor_at):
            checks += stays_in_place(tensor, Origin("that it hands out", line))
            flag = tensor_attribute(tensor, "requires_grad", Origin("its result", line))
            checks.append(flag.as_now())
        places = tuple(write.place for write in self._writes)
        run, lock = self._replayer(tape.run), self._watch.lock
        constant = self._result({}) if self._result_is_constant else None
        run = partial(_holding, lock, run) if lock else run
        return Case(tuple(checks), run, tape, places, constant=constant)

    def _replayer(self, run: Callable[[], None]) -> Callable[[], Any]:
        numbers = [(w.place.assign, w.formula) for w in self._writes if w.formula]
        early = [(w.place.assign, w.formula) for w in self._writes if w.formula and w.early]
        assignments, result, is_constant = self._assignments, self._result, self._result_is_constant

        def replay() -> Any:
            counted = early
            try:
                run()
                counted = numbers
            finally:
                # All numbers are computed from the state before the call.
                for assign, value in [(assign, look(number)) for assign, number in counted]:
                    assign(value)
            made: Made = {}
            for assign, template in assignments:
                assign(template(made))
            return None if is_constant else result(made)

        return replay if self._writes or not is_constant else run

    def _checks_in_python(self) -> list[Check]:
        found, checks = self._watch.checks, [*self._modes, *self._watch.unchanged]
        for check in found.values():
            if id(check.expected) not in self._stale:
                implied = all(operand.place in found for operand in check.operands())
                if check.kind is not Kind.FORMULA or not implied:
                    checks.append(check)
            elif _is_gradient(check):
                checks.append(formula(operator.is_, check, None).expecting(False))
            else:
                checks.append(formula(_is_like, check, check.expected).expecting(True))
        return checks

    def _stale_tensors(self) -> set[int]:
        """The ids of those that the call only replaces, so that any like them would do."""
        checks, places = self._watch.checks.values(), defaultdict(list)
        for check in checks:
            if isinstance(check.expected, Tensor):
                places[id(check.expected)].append(check)
        examined = {id(x) for check in checks for x in (check.holder, check.key)}
        return {
            key
            for key, found in places.items()
            if key not in examined and key not in self._watch.compared
            if not self.trace.uses(tensor := found[0].expected)
            if memory_of(tensor) not in self._templates.holds
            if all(look(check) is not tensor for check in found)
        }

    def _checks_of_tensors(self, tape: Tape) -> list[Check]:
        watch, checks = self._watch, []
        covered = set()
        for tensor, origin, layout in watch.tensors:
            if id(tensor) not in self._stale:
                checks += layout
                covered.add(tape.number_of(tensor))
                if watch.differentiates and tensor.is_leaf and tensor.is_floating_point():
                    checks += self._checks_for_autograd(tensor, origin)
        for number, storage in tape.storages.items():
            if number not in covered:
                origin = Origin("that it uses or returns", watch.last_line)
                checks += stays_in_place(as_tensor(storage), origin)
        return checks

    def _checks_for_autograd(self, tensor: Tensor, origin: Origin) -> list[Check]:
        watch = self._watch
        wanted = watch.before(tensor_attribute(tensor, "requires_grad", origin))
        gradient = watch.before(tensor_attribute(tensor, "grad", origin))
        checks = [wanted]
        if gradient.expected is not None and self.trace.uses(gradient.expected):
            checks += [gradient, *stays_in_place(gradient.expected, gradient.origin)]
        if wanted.expected or tensor.requires_grad:
            origin = origin._replace(name=f"the hooks of {origin.name}")
            for name in internals.TENSOR_HOOKS:
                checks.append(hooks := Check(Kind.ATTRIBUTE, tensor, name, origin=origin).as_now())
                if isinstance(hooks.expected, dict):
                    checks.append(Check(Kind.MEMBERS, hooks.expected, origin=origin).as_now())
        return checks


def _decides_a_branch(value: Any) -> bool:
    return value is ABSENT or value is None or type(value) in (bool, str) or same(value, ())


def _holding(lock: Any, replay: Callable[[], Any]) -> Any:
    with lock:
        return replay()


def _is_like(found: Any, tensor: Tensor) -> bool:
    return type(found) is type(tensor) and _facts(found) == _facts(tensor)


_facts = operator.attrgetter("shape", "dtype", "device", "requires_grad")


def _is_gradient(place: Check) -> bool:
    return place.kind is Kind.ATTRIBUTE and isinstance(place.holder, Tensor) and place.key == "grad"
