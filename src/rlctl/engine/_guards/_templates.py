"""Makes again, at each replay, the objects that a call returned or stored."""

import types
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import cache
from typing import Any

from torch import Tensor

from rlctl.engine._guards._nature import Nature, nature_of, own_attributes
from rlctl.engine._guards._watch import Watch, leaves_behind
from rlctl.engine._torch_internals import is_view
from rlctl.engine._trace import ObstacleError, Trace, View, memory_of

# Each is given what has been made so far in this replay, so that one object stays one.
Made = dict[int, Any]
Template = Callable[[Made], Any]


class Templates:
    """The recipes for what one call returned or stored. They work after `place_tensors`."""

    def __init__(self, watch: Watch, trace: Trace) -> None:
        self._watch, self._trace = watch, trace
        self._views: list[View] = []
        self._tensors: list[Tensor] = []
        self._made: dict[int, Template] = {}
        self._begun: dict[int, Any] = {}  # also keeps their ids from being used again
        self._copied: set[int] = set()  # the memories that are copied at each replay
        self._given: list[int] = []  # the positions of the tape's own tensors that are given out
        self._aliases: list[Tensor] = []
        self.holds: set[int] = set()  # the older memories that templates give out as they are

    def place_tensors(self, tensor_at: Callable[[View], Tensor]) -> list[Tensor]:
        """Gives the tensors that are made once, and handed out at each replay."""
        self._tensors[:] = map(tensor_at, self._views)
        return [*self._aliases, *(self._tensors[at] for at in self._given)]

    def is_constant(self, value: Any) -> bool:
        """Whether a result can be made once for all replays."""
        if not self._watch.is_new(value):
            return True
        if isinstance(value, Tensor):
            return self._trace.numbers.get(memory_of(value)) not in self._copied
        return isinstance(value, tuple) and all(map(self.is_constant, value))

    def of(self, value: Any, copies: bool) -> Template:
        """With `copies`, new tensors are copies, which the tape's next run leaves alone.

        Ask for those first: whatever else shares their memory then shares the copy.
        """
        if not self._watch.is_new(value):
            self.holds.update([memory_of(value)] if isinstance(value, Tensor) else [])
            return lambda made: value
        if id(value) not in self._made:
            if id(value) in self._begun:
                raise ObstacleError(f"a new {type(value).__name__} that holds itself")
            self._begun[id(value)] = value
            self._made[id(value)] = _once(id(value), self._new(value, copies))
        return self._made[id(value)]

    def _new(self, value: Any, copies: bool) -> Template:
        kind = type(value)
        if kind is Tensor:
            return self._tensor(value, copies)
        if kind in (dict, OrderedDict):
            pairs = [(self.of(k, copies), self.of(v, copies)) for k, v in value.items()]
            return lambda made: kind({key(made): item(made) for key, item in pairs})
        if kind in (list, set, deque) or isinstance(value, tuple):
            items = [self.of(item, copies) for item in value]
            make = getattr(kind, "_make", kind)
            options = {"maxlen": value.maxlen} if kind is deque else {}
            return lambda made: make([item(made) for item in items], **options)
        if nature_of(value) is Nature.OBJECT and kind.__module__ not in _CALLABLES:
            return self._instance(value, copies)
        raise ObstacleError(f"a new {kind.__name__}, which cannot be made again")

    def _tensor(self, tensor: Tensor, copies: bool) -> Template:
        if copies and self._awaits_backward(tensor):
            raise ObstacleError(
                "a tensor whose backward pass is still to come, or that needs .detach()"
            )
        view, tensors, at = self._trace.keep(tensor), self._tensors, len(self._views)
        if tensor.requires_grad and tensor.is_leaf and (view or not is_view(tensor)):
            raise ObstacleError("a new tensor that requires gradients")
        if view is None:  # a view of an input
            self._aliases.append(alias := tensor.detach())
            self.holds.add(memory_of(alias))
            return lambda made: alias
        self._views.append(view)
        if not copies and view.memory not in self._copied:
            self._given.append(at)
            return lambda made: tensors[at]
        self._copied.add(view.memory)
        return self._copy(view, at)

    def _copy(self, view: View, at: int) -> Template:
        tensors, views = self._tensors, self._views
        is_alone = cache(lambda: sum(other.memory == view.memory for other in views) == 1)
        memory = _once(-1 - view.memory, lambda made: tensors[at].untyped_storage().clone())

        def copy(made: Made) -> Tensor:
            return tensors[at].clone() if is_alone() else view.of(memory(made))

        return copy

    def _awaits_backward(self, tensor: Tensor) -> bool:
        """Whether it comes from parameters that no backward pass of the call has reached."""
        sources = set(leaves_behind([tensor.grad_fn]))
        return bool(sources) and sources.isdisjoint(leaves_behind(self._trace.differentiated))

    def _instance(self, value: Any, copies: bool) -> Template:
        kind, state = type(value), dict(own_attributes(value) or {})
        for base in kind.__mro__:
            for name, slot in vars(base).items():
                stored = isinstance(slot, types.MemberDescriptorType) and name != "__dict__"
                if stored and hasattr(value, name):
                    state[name] = getattr(value, name)
        parts = [(name, self.of(part, copies)) for name, part in state.items()]
        blank = kind if kind is types.SimpleNamespace else lambda: object.__new__(kind)

        def make(made: Made) -> Any:
            instance = blank()
            for name, part in parts:
                object.__setattr__(instance, name, part(made))
            return instance

        return make


_CALLABLES = ("builtins", "functools", "weakref")  # functions, methods, partials and references


def _once(number: int, template: Template) -> Template:
    def make(made: Made) -> Any:
        if number not in made:
            made[number] = template(made)
        return made[number]

    return make
