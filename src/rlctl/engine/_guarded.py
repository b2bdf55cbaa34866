"""A recorded function that may do something else at any call."""

from collections import Counter
from collections.abc import Callable
from threading import get_ident

import torch

from rlctl.engine._guards._case import Case, WatchedCall
from rlctl.engine._recorded import Recorded, Result
from rlctl.engine._tape import Tape
from rlctl.engine._torch_adam import fused_adam
from rlctl.engine._trace import ObstacleError, Recorder, Trace, under_way

_MOST_CASES = 12
_LONGEST_GAP = 32_768  # calls between two traces
_ADVICE = "Keep what changes in a tensor that stays in place, and change its contents."


def _never() -> bool:
    return False


class Allowance:
    """Lets something happen `burst` times in a row, and once in `every` calls in the long run."""

    def __init__(self, burst: int, every: int) -> None:
        self._burst, self._every = burst, every
        self._paid_off_at = 0

    def allows(self, call: int) -> bool:
        self._paid_off_at = max(self._paid_off_at, call) + self._every
        return self._paid_off_at - call <= self._burst * self._every


class Guarded(Recorded[Result]):
    """Replays a tape only while all that the function read in Python is as it was.

    When no case fits, the function is traced again. Now and then it is traced anyway, as a net
    under the checks. Counts of calls decide all this, never the clock, so that a run repeats.
    """

    def __init__(self, function: Callable[[], Result], engine: str, device: torch.device) -> None:
        super().__init__(function, engine, device)
        self._cases: list[Case] = []  # the one that fitted last comes first
        self._fits: Callable[[], bool] = _never  # whether that one does, and has a tape
        self._last_confirmed = 0  # the last call that a trace has vouched for
        self._last_obstacle = -1  # the last call whose trace met one
        # A trace costs as much as some dozens of eager calls.
        self._new_cases, self._eager_calls = Allowance(10, 100), Allowance(2, 10)
        self._changes: Counter[str] = Counter()

    def __call__(self) -> Result:
        # The tape of an outer function needs these operations.
        if under_way and get_ident() in under_way:
            return self._function()
        self._calls += 1
        if self._calls < self._next_trace and self._fits():
            result = self._replay()
            return self._result if result is None else result
        if self.engine == "eager":
            return self._function()
        case = self._fitting_case()
        if case and case.obstacle and self._last_obstacle == self._calls - 1:
            self._cases.remove(case)  # that call may have been setting things up
            return self._add_case()
        if case is None:
            return self._add_case() if self._may_add_a_case() else self._function()
        if case.obstacle:
            self._count_eager_call(case.obstacle)
            return case.replay()
        self._prefer(case)
        return case.replay() if self._calls < self._next_trace else self._confirm(case)

    def _fitting_case(self) -> Case | None:
        fitting = [case for case in self._cases if case.fits()]
        return next((case for case in fitting if case.tape), fitting[0] if fitting else None)

    def _prefer(self, case: Case) -> None:
        self._cases = [case, *(other for other in self._cases if other is not case)][:_MOST_CASES]
        self._tapes = [case.tape for case in self._cases if case.tape]
        if case.tape:
            self._fits, self._replay, self._result = case.fits, case.run, case.constant

    def _may_add_a_case(self) -> bool:
        if self._cases:
            # Old changes fade, so that the one which goes on is the one that is named.
            self._changes = Counter({text: n * 0.7 for text, n in self._changes.items()})
            self._changes.update(dict.fromkeys(self._cases[0].changes(), 1))
        self._cases = [case for case in self._cases if not case.tape or case.tape.is_intact]
        self._fits = _never
        if self._new_cases.allows(self._calls):
            return True
        reasons = [text for text, _ in self._changes.most_common(1)] or ["its state keeps changing"]
        self._fall_back(reasons[0], _ADVICE)
        return False

    def _count_eager_call(self, obstacle: str) -> None:
        """A rare branch, such as one that prints, runs eagerly and leaves the rest recorded."""
        if not self._eager_calls.allows(self._calls):
            self._fall_back(obstacle)

    def _call_eagerly(self) -> Result:
        with fused_adam():  # as when it was traced
            return self._function()

    def _add_case(self) -> Result:
        if (recorder := self._recorder()) is None:
            return self._function()
        call = WatchedCall(self._function, recorder)
        if call.obstacle:
            self._go_on_without_tape(call.eager_case(self._call_eagerly), call.obstacle)
            return call.trace.result
        try:
            older = next(filter(call.can_use, self._tapes), None)
            tape = older or Tape(call.trace, self.engine, thorough=True)
        except ObstacleError as error:
            self._fall_back(str(error))
            return call.trace.result
        call.undo()
        self._prefer(case := call.case(tape))
        self._next_trace = max(self._next_trace, self._calls + 1)
        if self._last_confirmed == self._calls - 1:
            self._last_confirmed = self._calls
        return case.replay()

    def _confirm(self, case: Case) -> Result:
        trial = case.try_out(self._function, Recorder(self._device))
        if trial.agrees:
            trial.undo()
            self._last_confirmed = self._calls
            self._next_trace = self._calls + min(15 * self._calls, _LONGEST_GAP)
            return case.replay()
        if self._calls == 2:  # the first call may set up what no check sees: a library's cache
            self._cases, self._fits, self._last_confirmed = [], _never, self._calls
        else:
            self._fall_back_in_doubt(trial.trace, last_replayed=self._calls - 1)
        return trial.trace.result

    def _go_on_without_tape(self, case: Case | None, obstacle: str) -> None:
        if case is None:
            return self._fall_back(obstacle)
        self._last_obstacle = self._calls
        self._prefer(case)
        self._count_eager_call(obstacle)

    def _audit(self) -> None:
        case = self._fitting_case() if self._calls > self._last_confirmed else None
        if case is not None and case.tape:
            trial = case.try_out(self._function, Recorder(self._device))
            trial.undo()
            if not trial.agrees:
                self._fall_back_in_doubt(trial.trace, last_replayed=self._calls)

    def _fall_back_in_doubt(self, trace: Trace, last_replayed: int) -> None:
        reason = trace.obstacle or "it does not do the same at each call, and no check sees why"
        doubt = f"Its results since call {self._last_confirmed + 1:,} are in doubt."
        self._fall_back(reason, doubt if last_replayed > self._last_confirmed else "")

    def run_eagerly(self, reason: str) -> None:
        super().run_eagerly(reason)
        self._cases, self._fits, self._replay = [], _never, self._function
