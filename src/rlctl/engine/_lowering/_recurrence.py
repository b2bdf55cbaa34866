"""The operations of engine/_recurrence.py."""

import torch

from rlctl.engine._lowering._driver import FLOATS, lowers
from rlctl.engine._program import Value

_WITH_FLAGS = FLOATS | {torch.bool}
_ABREAST = 6  # kSequencesAbreast in cpp/tape/plans.h


def _emit(
    kernel: str, like: Value, widths: tuple[int, ...], inputs: list[Value]
) -> tuple[Value, ...]:
    """Its outputs have the rows of `like`, and these multiples of its width."""
    program, (rows, width) = like.program, like.shape
    outputs = [program.empty((rows, n * width)) for n in widths]
    written = [*outputs, program.empty((_ABREAST, 4 * width))]
    program.emit(kernel, written + inputs, writes=tuple(range(len(written))))
    return tuple(outputs)


@lowers("rlctl::recurrence", dtypes=_WITH_FLAGS)
def recurrence(
    inputs: Value, weights: Value, starts: Value, stored: Value, longest: int
) -> tuple[Value, ...]:
    operands = [value.contiguous() for value in (inputs, weights, starts)]
    operands.append(stored if stored.strides[1] == 1 else stored.contiguous())
    return _emit("recurrence", stored, (1, 1, 4), operands)


@lowers("rlctl::recurrence_backward", dtypes=_WITH_FLAGS)
def recurrence_backward(
    gradient: Value, before: Value, gates: Value, weights: Value, starts: Value, longest: int
) -> tuple[Value, ...]:
    operands = [x.contiguous() for x in (gradient, before, gates, weights.transposed, starts)]
    return _emit("recurrence_backward", gradient, (3, 3), operands)
