"""Finds out which tensors and arrays a policy depends on, by running it once."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlctl._nested import leaves
from rlctl.agents._inputs import Inputs
from rlctl.networks._inference import Inference

Data = Tensor | np.ndarray


class Reads:
    """The memory that an agent's policy holds or reads. `parameters` are those that it holds."""

    def __init__(self, agent: Any) -> None:
        space = copy.deepcopy(agent.features.space)
        space.seed(0)
        inputs = Inputs(agent.features, None, agent.device)
        inputs.show(space.sample(), None, 0, first=True)
        with torch.random.fork_rng(devices=[agent.device] if agent.device.type == "cuda" else []):
            policy = agent.policy()
            command = [] if policy.command is None else [*policy.command.to(agent.device)[:, None]]
            with Inference([policy]), _Watch() as watch:
                policy.network(policy.features(inputs.obs), *command)
        self.parameters = list(policy.parameters())
        # Kept, so that no later tensor is given the address of one of them.
        self._data = [*self.parameters, *leaves(policy.command, Tensor), *watch.seen]

    def include(self, data: Data) -> bool:
        start, end = _span(data)
        return any(a < end and start < b for a, b in map(_span, self._data))


class _Watch(TorchFunctionMode):
    """Collects the tensors and arrays that torch's functions are given."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Data] = []

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.seen += leaves((args, kwargs), (Tensor, np.ndarray))
        return function(*args, **(kwargs or {}))


def _span(data: Data) -> tuple[int, int]:
    """The addresses between which its memory lies."""
    if isinstance(data, np.ndarray):
        return np.lib.array_utils.byte_bounds(data)
    if data.layout != torch.strided or torch.nn.parameter.is_lazy(data):
        return 0, 0
    storage = data.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
