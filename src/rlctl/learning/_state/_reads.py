"""Finds out which tensors and arrays a policy depends on, by running it once."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlctl._nested import leaves
from rlctl._values import stack
from rlctl.acting._policy import Policy, try_out
from rlctl.acting._runner import Runner, frames_for
from rlctl.envs import Step
from rlctl.learning._state._kinds import additions_to

Data = Tensor | np.ndarray


class Reads:
    """The memory that an agent's policy holds or reads. `parameters` are those that it holds."""

    def __init__(self, agent: Any) -> None:
        space = copy.deepcopy(agent.features.space)
        space.seed(0)
        runner = Runner(agent.features, 0, frames_for(agent.features, 1), 1, agent.device)
        step = Step.zeros(space, [0])
        step.obs, step.first = stack(space, [space.sample()]), [0]
        runner.show(step)
        self.parameters: list[Tensor] = []
        self._data: list[Data] = []  # kept, so that no later tensor is given one's address

        def make() -> Policy:
            policy = agent.policy()
            self.parameters += policy.parameters()
            added = [attributes for _, _, attributes in additions_to(policy)]
            self._data += leaves([self.parameters, policy.command, added], (Tensor, np.ndarray))
            return policy

        # A policy may not work until its agent has learned. Evaluation reports a real fault.
        with suppress(Exception), _Watch(self._data):
            try_out(make, [runner.obs], agent.device)
        self._spans = set(map(span, self._data))

    def include(self, data: Data) -> bool:
        start, end = span(data)
        return any(a < end and start < b for a, b in self._spans)


class _Watch(TorchFunctionMode):
    """Collects the tensors and arrays that torch's functions are given."""

    def __init__(self, seen: list[Data]) -> None:
        super().__init__()
        self._seen = seen

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self._seen += leaves((args, kwargs), (Tensor, np.ndarray))
        return function(*args, **(kwargs or {}))


def span(data: Data) -> tuple[int, int]:
    """The addresses between which its memory lies."""
    if isinstance(data, np.ndarray):
        return np.lib.array_utils.byte_bounds(data)
    if data.layout != torch.strided or torch.nn.parameter.is_lazy(data):
        return 0, 0
    storage = data.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
