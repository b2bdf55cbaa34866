"""Every use of torch's private names. If one goes away, recording fails and eager takes over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


def intercept_operations(handler: Handler) -> Any:
    """A context in which each ATen operation, the backward pass included, goes to `handler`."""
    return _interceptor_class()(handler)


@cache
def _interceptor_class() -> Any:
    from torch.utils._python_dispatch import TorchDispatchMode

    class Interceptor(TorchDispatchMode):
        def __init__(self, handler: Handler) -> None:
            super().__init__()
            self.handler = handler

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # or torch imports its compiler, which takes over a second

        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return self.handler(func, args, kwargs or {})

    return Interceptor


@contextmanager
def unvalidated_distributions() -> Iterator[None]:
    """Stop `torch.distributions` from reading values only to check them."""
    distribution = torch.distributions.Distribution
    before = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(before)


@cache
def operation_name(operation: Any) -> str:
    """Such as `aten::add_`, without the overload."""
    return str(operation._schema.name)


@cache
def written_arguments(operation: Any) -> tuple[tuple[int, str], ...]:
    """The position and name of each argument that the operation changes."""
    # Batch norm updates its statistics without saying so in its schema.
    undeclared = ("running_mean", "running_var")
    return tuple(
        (position, argument.name)
        for position, argument in enumerate(operation._schema.arguments)
        if (argument.alias_info and argument.alias_info.is_write) or argument.name in undeclared
    )


def identity(holder: torch.UntypedStorage | torch.Generator) -> int:
    """The same for every Python object that stands for one storage or generator."""
    return int(holder._cdata)  # type: ignore[union-attr]


class WeakStorage:
    """Lets a storage be freed, but keeps its identity from being used again."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        from torch.multiprocessing.reductions import StorageWeakRef

        self._reference = StorageWeakRef(storage)

    def get(self) -> torch.UntypedStorage | None:
        return torch.UntypedStorage._new_with_weak_ptr(self._reference.cdata)
