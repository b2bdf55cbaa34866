"""Makes again, at each replay, the objects that a call returned or stored."""

import types
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any

from torch import Tensor

from rlctl.engine._guards._nature import Nature, nature_of, own_attributes
from rlctl.engine._guards._watch import Watch
from rlctl.engine._trace import ObstacleError, Trace, View

# Each is given what has been made so far in this replay, so that one object stays one.
Made = dict[int, Any]
Template = Callable[[Made], Any]


class Templates:
    """The templates of one trace. They work once `place_tensors` has been called."""

    def __init__(self, watch: Watch, trace: Trace) -> None:
        self._watch, self._trace = watch, trace
        self._views: list[View] = []
        self._tensors: list[Tensor] = []
        self._made: dict[tuple[int, bool], Template] = {}
        self._open: set[int] = set()
        self.holds: set[int] = set()  # the ids of the tensors that templates give as they are

    def place_tensors(self, tensor_at: Callable[[View], Tensor]) -> None:
        self._tensors[:] = map(tensor_at, self._views)

    def is_constant(self, value: Any) -> bool:
        """Whether a result can be made once for all replays."""
        if isinstance(value, tuple):
            return all(map(self.is_constant, value))
        return isinstance(value, Tensor) or not self._watch.is_new(value)

    def of(self, value: Any, copies: bool) -> Template:
        """With `copies`, new tensors are copies, which the tape's next run leaves alone."""
        if not self._watch.is_new(value):
            self.holds.add(id(value))
            return lambda made: value
        key = (id(value), copies)
        if key not in self._made:
            if id(value) in self._open:
                raise ObstacleError(f"a new {type(value).__name__} that holds itself")
            self._open.add(id(value))
            self._made[key] = _once(len(self._made), self._new(value, copies))
            self._open.remove(id(value))
        return self._made[key]

    def _new(self, value: Any, copies: bool) -> Template:
        kind = type(value)
        if kind is Tensor and not (value.requires_grad and value.is_leaf):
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
        if copies and tensor.requires_grad and not self._watch.differentiates:
            raise ObstacleError("a tensor whose backward pass is still to come")
        view, tensors, at = self._trace.keep(tensor), self._tensors, len(self._views)
        if view is None:  # a view of an input
            alias = tensor.detach()
            return lambda made: alias
        self._views.append(view)
        return (lambda made: tensors[at].clone()) if copies else (lambda made: tensors[at])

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
