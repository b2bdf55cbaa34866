"""One way that a call can go: the state that leads to it, and how to do it again."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlctl._core import ABSENT, all_hold, look, same
from rlctl.engine import _torch_internals as internals
from rlctl.engine._guards._checks import Check, Kind, Origin, checker, formula, stays_in_place
from rlctl.engine._guards._follower import follow
from rlctl.engine._guards._templates import Made, Templates
from rlctl.engine._guards._watch import Watch, tensor_attribute
from rlctl.engine._snapshot import as_tensor
from rlctl.engine._tape import Tape
from rlctl.engine._trace import ObstacleError, Recorder, Trace


class Trial(NamedTuple):
    trace: Trace
    agrees: bool
    undo: Callable[[], None]


def _undo(trace: Trace, places: list[Check]) -> None:
    trace.before.restore()
    for place in places:
        place.assign(place.expected)


class Case:
    def __init__(
        self,
        checks: tuple[Check, ...],
        replay: Callable[[], Any],
        tape: Tape | None = None,
        assigns_to: tuple[Check, ...] = (),
        obstacle: str | None = None,  # why there is no tape: `replay` then calls the function
    ) -> None:
        self.checks, self.fits = checks, checker(checks)
        self.replay, self.tape, self.obstacle = replay, tape, obstacle
        self._assigns_to = assigns_to

    def try_out(self, function: Callable[[], Any], recorder: Recorder) -> "Trial":
        """Trace the function once more, with no one following its Python."""
        assert self.tape is not None
        before = [place.as_now() for place in self._assigns_to]
        trace = recorder.run(function)
        agrees = not trace.obstacle and self.tape.performs(trace)
        return Trial(trace, agrees, partial(_undo, trace, before))

    def changes(self) -> list[str]:
        """What is no longer as this case needs it, in words."""
        return [check.describe_change() for check in self.checks if not all_hold((check,))]


def _modes(device: torch.device) -> list[Check]:
    modes: dict[str, Callable[[], Any]] = {
        "torch's gradient mode": torch.is_grad_enabled,
        "torch's autocast mode": internals.autocast_query(),
        "torch's default dtype": torch.get_default_dtype,
    }
    if internals.autocast_query()():
        modes["torch's autocast device"] = partial(torch.is_autocast_enabled, device.type)
        modes["torch's autocast dtype"] = partial(torch.get_autocast_dtype, device.type)
    return [Check(Kind.CALL, ask, origin=Origin(name)).as_now() for name, ask in modes.items()]


class WatchedCall:
    """Calls a function for real, and notes its torch operations and what it does in Python."""

    def __init__(self, function: Callable[[], Any], recorder: Recorder) -> None:
        self._watch = watch = Watch()
        self._modes = _modes(recorder.device)
        self.trace = recorder.run(lambda: follow(function, watch))
        self.obstacle = self.trace.obstacle or watch.obstacle
        # Whether a call in another state may not meet the obstacle.
        self.may_differ = any(check.kind is Kind.FORMULA for check in watch.checks.values())
        try:
            if self.obstacle is None:
                self._writes = watch.writes()
                self.obstacle = watch.obstacle or self._lasting_change()
            if self.obstacle is None:
                self._make_templates()
                self._stale = {id(c.expected) for c in watch.checks.values() if self._is_stale(c)}
        except ObstacleError as error:
            self.obstacle, self.may_differ = str(error), True  # it may be setting things up
        except Exception as error:  # a fault here must not become one of the user's function
            self.obstacle = f"following it failed ({error!r})"

    def _lasting_change(self) -> str | None:
        layouts = [check for known in self._watch.tensors for check in known.layout]
        for check in (*self._modes, *layouts):
            if not all_hold((check,)):
                return f"it changes {check.origin}"
        shared = {array.__array_interface__["data"][0] for array in self._watch.arrays}
        for address, line in self.trace.arrays.items():
            if address not in shared:
                return f"it computes with NumPy, which a tape cannot repeat ({line})"
        return None

    def _make_templates(self) -> None:
        self._templates = templates = Templates(self._watch, self.trace)
        self._assignments, result = [], self.trace.result
        try:
            for place, value, number in self._writes:
                where = str(place.origin)
                if number is None:
                    # A `.grad` stays the tape's own, so that adding to it finds a known tensor.
                    template = templates.of(value, copies=not _is_gradient(place))
                    self._assignments.append((place.assign, template))
            where = "its result"
            self._result = templates.of(result, copies=False)
            self._result_is_constant = templates.is_constant(result)
        except ObstacleError as error:
            raise ObstacleError(f"{where} gets {error}") from None

    def undo(self) -> None:
        _undo(self.trace, [write.place for write in self._writes])

    def eager_case(self, function: Callable[[], Any]) -> Case:
        """For calls that take the same branches. Eager torch is always right, so that will do."""
        plain = (True, False, None, ABSENT, ())
        checks = [c for c in self._watch.checks.values() if any(same(c.expected, x) for x in plain)]
        return Case(tuple(checks), function, obstacle=self.obstacle)

    def case(self, tape: Tape) -> Case:
        self._templates.place_tensors(tape.tensor_at)
        checks = (*self._checks_in_python(), *self._checks_of_tensors(tape))
        places = tuple(write.place for write in self._writes)
        return Case(checks, self._replayer(tape.run), tape, places)

    def _replayer(self, run: Callable[[], None]) -> Callable[[], Any]:
        numbers = [(w.place.assign, w.formula) for w in self._writes if w.formula is not None]
        assignments, result = self._assignments, self._result
        constant = result({}) if self._result_is_constant else ABSENT

        def replay_tape() -> Any:
            run()
            return constant

        def replay() -> Any:
            run()
            # All numbers are computed from the state before the call.
            for assign, value in [(assign, look(number)) for assign, number in numbers]:
                assign(value)
            made: Made = {}
            for assign, template in assignments:
                assign(template(made))
            return result(made) if constant is ABSENT else constant

        return replay if self._writes or constant is ABSENT else replay_tape

    def _checks_in_python(self) -> tuple[Check, ...]:
        checks = [
            formula(operator.is_, check, None).expecting(False)
            if _is_gradient(check) and id(check.expected) in self._stale
            else check
            for check in self._watch.checks.values()
        ]
        return (*self._modes, *checks)

    def _is_stale(self, check: Check) -> bool:
        """Whether it is a `.grad` that the call only drops, so that any tensor would do."""
        gradient = check.expected
        return (
            _is_gradient(check)
            and gradient is not None
            and not self.trace.uses(gradient)
            and look(check) is not gradient
            and id(gradient) not in self._templates.holds
        )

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
                checks += stays_in_place(as_tensor(storage), Origin("that it uses or returns"))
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


def _is_gradient(place: Check) -> bool:
    return place.kind is Kind.ATTRIBUTE and isinstance(place.holder, Tensor) and place.key == "grad"
