"""What a policy takes and gives, as an exported file describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space
from torch import Tensor, nn

from rlctl._masks import choice_names, choice_sizes
from rlctl._values import Path, leaf_spaces, nested_like, pick
from rlctl.acting._actions import ActionList
from rlctl.acting._policy import COMMAND, Policy
from rlctl.acting._runner import STATE
from rlctl.buffers._spaces import space_to_json

FORMAT = 1
DESCRIPTION = "rlctl.json"  # its name inside a file
NEXT_STATE = "next_state"  # ONNX gives no output an input's name


@dataclass(frozen=True)
class Port:
    """One tensor. `shape` leaves out the batch, and `path` leads to it within its nesting."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    path: Path | None = None

    def as_json(self) -> dict[str, Any]:
        path = {} if self.path is None else {"path": list(self.path)}
        return {"name": self.name, "dtype": self.dtype, "shape": ["batch", *self.shape], **path}

    @property
    def shape_text(self) -> str:
        return f"({', '.join(['batch', *map(str, self.shape)])}{'' if self.shape else ','})"


class Signature:
    """A policy's inputs and output: the observation's `leaves`, then `extras`.

    Those are a command or a state, and a mask. One that takes a `state` gives the next, too.
    """

    def __init__(self, policy: Policy, action_space: Space[Any]) -> None:
        self.policy, self.action_space = policy, action_space
        self.space, frames = policy.features.space, policy.features.frames
        self.leaves = _ports("obs", self.space, (frames,) if frames > 1 else ())
        self.extras = [Port(name, "float32", ()) for name in policy.inputs if name in COMMAND]
        self.state = self.next_state = None
        if policy.recurrence:
            self.state = Port(STATE, "float32", (policy.recurrence.state_size,))
            self.next_state = replace(self.state, name=NEXT_STATE)
            self.extras.append(self.state)
        if policy.masked:
            self.extras.append(Port("action_mask", "bool", (int(policy.actions.mask_size),)))  # type: ignore[arg-type]
        self.inputs = [*self.leaves, *self.extras]
        self.gives_parts = action_space.shape is None  # as a Dict or Tuple does
        self.outputs = _ports("action", action_space)
        self.results = [*self.outputs, *filter(None, [self.next_state])]

    def nested_result(self, tensors: Sequence[Any]) -> Any:
        """What the policy returns, from one item for each of `results`."""
        action = nested_like(self.action_space, tensors)
        return (action, tensors[-1]) if self.state else action

    def flat_action(self, action: Any) -> tuple[Tensor, ...]:
        return tuple(pick(action, port.path or ()) for port in self.outputs)

    def flat(self, obs: Any, *extras: Tensor) -> tuple[Tensor, ...]:
        return (*(pick(obs, path) for path in self.policy.features.paths), *extras)

    def nested(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments of the policy, from one item for each input."""
        return (nested_like(self.space, tensors), *tensors[len(self.leaves) :])

    def describe(self) -> dict[str, Any]:
        policy = self.policy
        outputs = [
            x.as_json() if self.gives_parts else replace(x, path=None).as_json()
            for x in self.outputs
        ]
        description = {
            "format": FORMAT,
            "inputs": [port.as_json() for port in self.inputs],
            **({"outputs": outputs} if self.gives_parts else {"output": outputs[0]}),
            "frame_stack": policy.features.frames,
            "observation_space": space_to_json(self.space),
            "action_space": space_to_json(self.action_space),
        }
        if self.next_state:
            description[STATE] = self.next_state.as_json() | {"name": STATE, "output": NEXT_STATE}
        if policy.command is not None:
            description["command"] = dict(zip(COMMAND, policy.command.tolist(), strict=True))
        if policy.masked and isinstance(policy.actions, ActionList):
            description["masked_actions"] = policy.actions._flagged()
        elif policy.masked:
            pairs = zip(
                choice_names(self.action_space), choice_sizes(self.action_space), strict=True
            )
            description["masked_choices"] = [{"name": name, "flags": size} for name, size in pairs]
        return description


class FlatPolicy(nn.Module):
    """The policy as a function of plain tensors, which is all that a tracer has to follow."""

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.policy, self._signature = signature.policy, signature

    def forward(self, *tensors: Tensor) -> Any:
        signature = self._signature
        result = self.policy(*signature.nested(tensors))
        if signature.state:
            return *signature.flat_action(result[0]), result[1]
        return signature.flat_action(result) if signature.gives_parts else result


def _ports(whole: str, space: Space[Any], stack: tuple[int, ...] = ()) -> list[Port]:
    ports: list[Port] = []
    for path, leaf in leaf_spaces(space):
        name = ".".join([whole, *map(str, path)])
        while any(port.name == name for port in ports):  # a key may hold a dot itself
            name += "_"
        ports.append(Port(name, np.dtype(leaf.dtype).name, (*stack, *map(int, leaf.shape)), path))
    return ports
