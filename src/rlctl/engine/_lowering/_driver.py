"""The table of lowerings, and how one is applied to an operation."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch

from rlctl._nested import leaves, map_leaves
from rlctl.engine._libraries import Function
from rlctl.engine._program import NoKernelError, Program, TapeStep, Value, require
from rlctl.engine._torch_internals import operation_name
from rlctl.engine._trace import Operation, Trace, View

FLOATS = frozenset({torch.float32})
NUMBERS = FLOATS | {torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool}


class Lowering(NamedTuple):
    """A function that turns an ATen operation into kernel steps, as `lowers` registers it."""

    function: Callable[..., Any]
    dtypes: frozenset[torch.dtype]
    fills: bool


LOWERINGS: dict[str, Lowering] = {}


def lowers(
    *names: str, dtypes: frozenset[torch.dtype] = FLOATS, fills: bool = False
) -> Callable[[Function], Function]:
    """Register a function for ATen operations, in place or not, whose inputs have `dtypes`.

    It takes their arguments and returns the result. With `fills`, it takes the result first and
    writes to it. It raises NoKernelError, or just has no parameter, for a case it does not cover.
    """

    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, Lowering(function, dtypes, fills)))
        return function

    return register


moves = partial(lowers, dtypes=NUMBERS | {torch.float64}, fills=True)  # values, without computing


def lower(trace: Trace, kernels: bool = True) -> Program:
    """Without `kernels`, torch performs every operation: a reference to check the kernels by."""
    program = Program(trace.memories)
    for recorded in trace.operations:
        operation = map_leaves(lambda view: Value(program, *view), recorded, View)
        if operation.target is None:
            _fill_with_bytes(operation.result, operation.args[0])
            continue
        start = len(program.steps)
        try:
            require(kernels)
            _lower_operation(operation)
        except NoKernelError:
            del program.steps[start:]
            program.steps.append(call_to_torch(operation))
    return program


def call_to_torch(operation: Operation) -> TapeStep:
    outputs = [*leaves(operation.result, Value), *operation.written]
    inputs = leaves((operation.args, operation.kwargs), Value)
    return TapeStep("torch", [*outputs, *inputs], writes=tuple(range(len(outputs))), call=operation)


def _fill_with_bytes(out: Value, content: bytes) -> None:
    if content:
        raw = out.program.constant(torch.frombuffer(bytearray(content), dtype=torch.uint8).clone())
        raw.moved_to(out.memory).assign(raw)


def _lower_operation(operation: Operation) -> None:
    name = operation_name(operation.target).removeprefix("aten::").removesuffix("_")
    if name in LOWERINGS or not name.startswith("_foreach_"):
        return _lower_call(name, operation.result, operation.args, operation.kwargs)
    for i, out in enumerate(operation.result or operation.args[0]):
        args = tuple(arg[i] if isinstance(arg, tuple) else arg for arg in operation.args)
        _lower_call(name.removeprefix("_foreach_"), out, args, operation.kwargs)


def _lower_call(name: str, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    require(name in LOWERINGS)
    lowering = LOWERINGS[name]
    inputs, outputs = list(leaves((args, kwargs), Value)), list(leaves(result, Value))
    require(all(value.dtype in lowering.dtypes for value in inputs))
    require(all(value.dtype in NUMBERS | lowering.dtypes for value in outputs))
    require(all(value.size > 0 and len(value.shape) <= 6 for value in inputs + outputs))
    require(not any(out.is_shifted_from(value) for out in outputs for value in inputs))
    if lowering.fills:
        args = (result, *args)
    require(_accepts(lowering.function, len(args), tuple(kwargs)))
    program = (inputs + outputs)[0].program
    first_step, first_memory = len(program.steps), len(program.memories)
    computed = lowering.function(*args, **kwargs)
    if computed is None:
        return
    if not isinstance(result, tuple):
        result, computed = (result,), (computed,)
    read = {value.memory for value in inputs}
    for out, value in zip(result, computed, strict=True):
        if out is not None:
            own = value.memory >= first_memory and value.memory not in program.constants
            _deliver(out, value, first_step, own, fresh=out.memory not in read)


@cache
def _accepts(function: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _deliver(out: Value, value: Value, first_step: int, own: bool, fresh: bool) -> None:
    """Get a lowering's value to where torch put the result, without a copy if possible."""
    # float32 cannot hold every integer.
    require(out.dtype in (torch.float32, torch.bool) or not value.dtype.is_floating_point)
    steps = out.program.steps
    value = value.reshape(*out.shape) if value.size == out.size else value.expand(out.shape)
    alike = value.dtype == out.dtype and value.layout == out.layout
    if own and fresh and alike and value.fills_memory and out.fills_memory:
        for step in steps[first_step:]:
            step.operands = [
                x.moved_to(out.memory) if x.memory == value.memory else x for x in step.operands
            ]
        return
    last = steps[-1] if own else None
    if last and last.elementwise and _same(last.operands[0], value):
        last.operands[0] = out
    else:
        out.assign(value)


def _same(a: Value, b: Value) -> bool:
    return (a.memory, a.shape, a.offset, a.layout) == (b.memory, b.shape, b.offset, b.layout)
