"""The cuda-graph engine: captures a trace's operations in a CUDA graph, and replays that."""

from collections.abc import Callable
from typing import Any

import torch

from rlctl._nested import leaves, map_leaves
from rlctl.engine._snapshot import as_tensor
from rlctl.engine._torch_internals import operation_name
from rlctl.engine._trace import Operation, Stream, Trace, View


class CudaGraph:
    """A trace's operations, captured to be replayed on a GPU.

    It captures the trace rather than the function, whose Python must run just once for each call.
    Capturing performs nothing, but the warm-up before it does: the caller undoes that.
    """

    def __init__(self, trace: Trace) -> None:
        self.torch_calls = [operation_name(op.target) for op in trace.operations if op.target]
        perform = performer(trace)
        self._graph = torch.cuda.CUDAGraph()
        for stream in leaves([operation.kwargs for operation in trace.operations], Stream):
            self._graph.register_generator_state(stream.generator)
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            perform()  # libraries allocate their workspaces on first use, which capture forbids
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(self._graph):
            perform()
        self._alive = perform
        self.run: Callable[[], None] = self._graph.replay


def performer(trace: Trace) -> Callable[[], None]:
    """A function that performs the trace's operations in torch, on any device."""
    literals = {
        operation.result.memory: torch.tensor(
            list(operation.args[0]), dtype=torch.uint8, device=operation.args[1]
        )
        for operation in trace.operations
        if operation.target is None
    }
    inputs = trace.inputs

    def perform() -> None:
        storages = inputs | {i: raw.clone().untyped_storage() for i, raw in literals.items()}
        for operation in trace.operations:
            if operation.target is not None:
                _perform(operation, storages)
        for number, storage in trace.storages.items():
            if number not in inputs:
                as_tensor(storage).copy_(as_tensor(storages[number]))

    return perform


def _perform(operation: Operation, storages: dict[int, Any]) -> None:
    given = (operation.args, operation.kwargs)
    arguments = map_leaves(lambda view: view.of(storages[view.memory]), given, View)
    args, kwargs = map_leaves(lambda stream: stream.generator, arguments, Stream)
    computed = leaves(operation.target(*args, **kwargs), torch.Tensor)
    for view, result in zip(leaves(operation.result, View), computed, strict=True):
        storages.setdefault(view.memory, result.untyped_storage())
