"""Decides whether a new tape may be trusted, by comparing its effects with eager torch's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlctl._nested import leaves
from rlctl.engine._snapshot import Snapshot, as_tensor
from rlctl.engine._trace import Trace, View

Replay = Callable[[], None]


class Effects:
    """All that a traced call changed. Made straight after it, so that it holds eager's results."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._outputs = self._storages(written=True)
        self.eager = self._snapshot()

    def undo(self) -> None:
        self._trace.before.restore()

    def agrees(
        self, replay: Replay, make_reference: Callable[[], Replay] | None, thorough: bool
    ) -> bool:
        """Leaves the effects undone."""
        try:
            close = self._close(self._effects_of(replay), self.eager)
            self.undo()
            # Zeros can hide a fault: on them, a wrong product or shift gives the right answer.
            if make_reference is None or (close and not (thorough and self._blank_inputs())):
                return close
            # Rounding can tip a tie (an argmax, a ReLU at 0) either way. On inputs that are moved
            # a little, a tie is gone and a fault is still there.
            reference = make_reference()
            if not close and not self._close(self._effects_of(reference), self.eager):
                return False
            return any(self._agrees_nearby(replay, reference, seed, close) for seed in range(3))
        finally:
            self.undo()

    def _blank_inputs(self) -> list[Tensor]:
        inputs = set(map(id, self._trace.inputs.values()))
        return [
            values
            for storage, dtype in self._storages(written=False)
            if id(storage) in inputs and dtype.is_floating_point
            if not (values := as_tensor(storage, dtype)).any()
        ]

    def _storages(self, written: bool) -> list[tuple[torch.UntypedStorage, torch.dtype]]:
        found = {}
        for operation in self._trace.operations:
            views = (operation.result, operation.written) if written else operation[1:3]
            for view in leaves(views, View):
                storage = self._trace.memories[view.memory].storage
                if storage is not None and storage.nbytes() > 0:
                    found[view.memory] = (storage, view.dtype)
        return list(found.values())

    def _snapshot(self) -> Snapshot:
        snapshot = self._trace.before.again()
        for storage, _ in self._outputs:
            snapshot.add_storage(storage)
        return snapshot

    def _effects_of(self, replay: Replay, start: Snapshot | None = None) -> Snapshot:
        (start or self._trace.before).restore()
        replay()
        return self._snapshot()

    def _agrees_nearby(self, replay: Replay, reference: Replay, seed: int, fill: bool) -> bool:
        self.undo()
        generator = torch.Generator().manual_seed(seed)
        inputs, original = self._storages(written=False), Snapshot()
        for storage, _ in inputs:
            original.add_storage(storage)

        def moved(share: float) -> Snapshot:
            for storage, dtype in inputs:
                if dtype.is_floating_point:
                    values = as_tensor(storage, dtype)
                    values.mul_(1 - share * torch.rand(len(values), generator=generator))
            return self._trace.before.again()

        try:
            for values in self._blank_inputs() if fill else ():
                values.uniform_(generator=generator)
            start = moved(0.01)
            try:
                expected = self._effects_of(reference, start)
            except (RuntimeError, IndexError):
                return fill  # torch refuses the made-up values, so only the real ones can tell
            actual = self._effects_of(replay, start)
            if self._close(actual, expected, start):
                return True
            # Where a true gradient is 0, Adam makes whole steps of its rounding. torch itself then
            # gives other results for inputs that differ in their last bits, and so may the tape.
            start.restore()
            rounded = self._effects_of(reference, moved(1e-6))
            return self._close(actual, expected, start, rounded)
        finally:
            original.restore()

    def _close(
        self,
        actual: Snapshot,
        expected: Snapshot,
        before: Snapshot | None = None,
        also_right: Snapshot | None = None,
    ) -> bool:
        snapshots = (actual, expected, before or self._trace.before, also_right or expected)
        return all(
            _values_agree(*(snapshot.values_of(*output) for snapshot in snapshots))
            for output in self._outputs
        )


def _values_agree(got: Any, wanted: Any, start: Tensor | None, also_right: Any) -> bool:
    if torch.equal(got, wanted):
        return True
    finite = wanted.isfinite()
    if not wanted.is_floating_point() or not torch.allclose(
        got[~finite], wanted[~finite], equal_nan=True
    ):
        return False
    wanted = wanted[finite].double()

    def distance(other: Tensor) -> Tensor:
        return (other[finite] - wanted).norm()

    # A parameter moves by a tiny share of itself, so it is the move that is judged.
    allowed = (
        1e-3 * wanted.norm()
        if start is None
        else 1e-6 * wanted.norm() + 0.02 * distance(start).nan_to_num()
    )
    return bool(distance(got) <= allowed + 4 * distance(also_right).nan_to_num() + 1e-6)
