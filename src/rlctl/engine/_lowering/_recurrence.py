"""The operations of engine/_recurrence.py."""

import torch

from rlctl.engine._lowering._driver import FLOATS, lowers
from rlctl.engine._program import Value

_WITH_FLAGS = FLOATS | {torch.bool}


@lowers("rlctl::recurrence", dtypes=_WITH_FLAGS)
def recurrence(gates: Value, news: Value, starts: Value, stored: Value) -> tuple[Value, ...]:
    outputs = [gates.program.empty(gates.shape) for _ in range(2)]
    inputs = [value.contiguous() for value in (gates, news, starts)]
    inputs.append(stored if stored.strides[1] == 1 else stored.contiguous())
    gates.program.emit("recurrence", outputs + inputs, writes=(0, 1))
    return tuple(outputs)


@lowers("rlctl::recurrence_backward", dtypes=_WITH_FLAGS)
def recurrence_backward(gradient: Value, *saved: Value) -> tuple[Value, ...]:
    outputs = [gradient.program.empty(gradient.shape) for _ in range(2)]
    inputs = [value.contiguous() for value in (gradient, *saved)]
    gradient.program.emit("recurrence_backward", outputs + inputs, writes=(0, 1))
    return tuple(outputs)
