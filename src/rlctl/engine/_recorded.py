"""`record`, and the safeguards that send a function back to eager torch."""

import sys
import warnings
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch

from rlctl._errors import InputError, RlctlWarning, suggest
from rlctl.engine._cuda_graph import CudaGraph
from rlctl.engine._native import NativeTape
from rlctl.engine._trace import Recorder, Trace
from rlctl.engine._verification import Effects

Result = TypeVar("Result")

ENGINES = ("auto", "native", "cuda-graph", "eager")
_FIRST_CHECKS = 4


def choose_engine(engine: str, device: torch.device) -> str:
    if engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. {suggest(engine, ENGINES)}")
    fastest = {"cpu": "native", "cuda": "cuda-graph"}.get(device.type, "eager")
    if engine not in ("auto", "eager", fastest):
        raise InputError(f"The {engine} engine does not run on {device.type}. Use {fastest}.")
    return fastest if engine == "auto" else engine


class Recorded(Generic[Result]):
    """A function of no arguments, replayed by an engine for as long as that is found to be safe.

    Some calls run the function itself, under a recorder. Its effects are then undone and the tape
    runs in its place, so that results do not depend on which calls were checked.
    """

    def __init__(
        self,
        function: Callable[[], Result],
        engine: str,
        device: torch.device,
        name: str,
        steady: bool = False,
    ) -> None:
        """A `steady` function is known to do the same at each call, and is traced only once."""
        self.engine = engine
        self.fallback_reason: str | None = None
        self._function, self._device, self._name = function, device, name
        self._steady = steady
        self._calls = self._last_check = 0
        self._next_check = 1
        self._trace: Trace | None = None
        self._tape: NativeTape | CudaGraph | None = None
        self._replay: Callable[[], None]
        self._result: Result

    def __call__(self) -> Result:
        self._calls += 1
        if self._calls < self._next_check:
            self._replay()
            return self._result
        return self._function() if self.engine == "eager" else self._check()

    @property
    def torch_calls(self) -> list[str]:
        """The operations that the tape hands to torch."""
        return self._tape.torch_calls if self._tape else []

    @property
    def _flops_so_far(self) -> int:
        return self._calls * self._tape.flops if isinstance(self._tape, NativeTape) else 0

    def _check(self) -> Result:
        try:
            recorder = Recorder(self._device)
        except Exception as error:
            self._fall_back(f"this version of torch cannot be recorded ({error})")
            return self._function()
        trace = recorder.run(self._function)
        same = self._trace is not None and trace.does_the_same_as(self._trace)
        if trace.obstacle:
            reason: str | None = trace.obstacle
        elif not same and self._calls > 2:  # the first call may differ, as it sets things up
            reason = "it does not do the same at each call (a Python number or branch changes)"
        elif not same or trace.leaves_tensors:
            reason = self._adopt(trace)
        else:
            reason = None
            trace.before.restore()
        if reason:
            self._fall_back(reason)
            return trace.result
        self._schedule_next_check()
        self._replay()
        return self._result

    def _adopt(self, trace: Trace) -> str | None:
        """Make the trace's tape and undo its effects, or keep them and give the reason."""
        effects = Effects(trace)
        try:
            native = self.engine == "native"
            tape = NativeTape(trace) if native else CudaGraph(trace)
            reference = (lambda: NativeTape(trace, kernels=False).run) if native else None
            reason = (
                None if effects.agrees(tape.run, reference) else "its tape disagrees with torch"
            )
        except Exception as error:
            reason = f"its tape could not be built ({error})"
        if reason:
            effects.eager.restore()
        else:
            self._trace, self._tape = trace, tape
            self._replay, self._result = tape.run, trace.result
            trace.before.clear()
        return reason

    def _schedule_next_check(self) -> None:
        calls = self._last_check = self._calls
        # Irregular, so that a branch taken every so many calls is not always missed.
        gap = 1 if calls < _FIRST_CHECKS else 3 * calls + calls * calls % 7 + calls // 3
        self._next_check = sys.maxsize if self._steady else calls + gap

    def _fall_back(self, reason: str) -> None:
        message = f"{self._name} runs in eager torch, which is slower, because {reason}."
        if self._calls > self._last_check + 1:
            message += f" Its results since call {self._last_check + 1:,} are in doubt."
        self.run_eagerly(reason)
        warnings.warn(message, RlctlWarning, stacklevel=4)

    def run_eagerly(self, reason: str) -> None:
        self.engine, self.fallback_reason = "eager", reason
        self._next_check, self._trace, self._tape = 0, None, None


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


def record(
    function: Callable[[], Result], *, engine: str = "auto", device: str | torch.device = "cpu"
) -> Recorded[Result]:
    """Return a callable that does what `function` does, faster.

    `function` takes no arguments and works on tensors that stay in place: change their contents
    between calls, not the tensors. What it returns is overwritten by the next call. The callable's
    `engine` says what runs it, and `fallback_reason` why that became "eager", if it did.
    """
    device = torch.device(device)
    return Recorded(function, choose_engine(engine, device), device, name_of(function))
