"""What `recurrent` adds to an agent: one layer before all of its networks."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlctl._declaring import our_value
from rlctl._errors import InputError, warn
from rlctl._nested import leaves
from rlctl.acting._parts import Actions
from rlctl.acting._recurrent import ActionCode, Carried, RecurrentSettings
from rlctl.acting._runner import STATE, Runner
from rlctl.buffers._hindsight import DESIRED, has_goals
from rlctl.engine import Adam
from rlctl.engine._engine import Engine
from rlctl.envs import Step
from rlctl.networks._features import Features
from rlctl.networks._recurrent import Recurrence


def is_recurrent(settings: Any) -> bool:
    return isinstance(settings, RecurrentSettings) and bool(our_value(settings, "recurrent"))


def recurrence_for(
    settings: Any, features: Features, actions: Actions, hides_goal: bool
) -> Recurrence:
    """A memory that had seen the real goal would not fit one that is swapped in later."""
    if settings.network and [len(shape) for shape in features.shapes] == [3]:
        raise InputError(
            "A network of your own is given this image by itself, which leaves no place for "
            "the memory of recurrent. Leave out one of the two settings."
        )
    visible = None
    if has_goals(features.space):  # It is saved, since a loaded policy has no environment to ask.
        parts = zip(features.paths, features.shapes, strict=True)
        visible = torch.cat(
            [
                torch.full((math.prod(s),), float(p[0] != DESIRED or not hides_goal))
                for p, s in parts
            ]
        )
    code = ActionCode(actions)
    return Recurrence(features.shapes, settings.activation, settings.memory_size, code, visible)


def warn_if_untrained(agent: Any) -> None:
    """A subclass may have replaced the optimizer that had the layer's parameters."""
    if not (recall := agent.inputs.state.get(STATE)):
        return
    ours, torchs = ([*leaves(vars(agent), x)] for x in (Adam, torch.optim.Optimizer))
    held = [[each._parameters for each in ours], [each.param_groups for each in torchs]]
    if not any(tensor is recall.layer.weights for tensor in leaves(held, Tensor)):
        warn(
            "No optimizer of the agent has its recurrent layer, so that will not learn. Give "
            "self.recurrence.parameters() to the one that minimises the loss of the values."
        )


class Recall(Carried):
    """Moves a learning agent's state on at every step, whether or not it explores."""

    def __init__(self, layer: Recurrence, num_envs: int) -> None:
        super().__init__(layer.state_size, num_envs)
        self.layer = layer

    def record(self, features: nn.Module, inputs: Runner, engine: Engine) -> None:
        """From then on `seen` is what the agent's networks take, for the rows last shown."""
        layer, obs, state = self.layer, inputs.obs, inputs.tensors[STATE]
        with torch.no_grad():
            self.seen = seen = layer.joined(features(obs), state[:, : layer.size])

        def recall() -> Tensor:
            now = features(obs)
            seen.copy_(layer.joined(now, memory := layer(now, state)))
            return memory

        recall.__qualname__ = "The recurrent layer"
        self._recall = inputs.record(recall, [layer], engine)
        self._state = np.ones((inputs.width, layer.state_size), np.float32)
        self._memory, self._action = np.hsplit(self._state[:, :-1], [layer.size])
        self._encode = layer.action_code.write

    def take_in(self) -> None:
        memory = self._recall()
        self._memory[: len(memory)] = memory

    def take_actions(self, step: Step, actions: NDArray[Any]) -> None:
        self._encode(actions, self._action[: len(actions)])
        self.keep(step.rows, self._state[: len(actions)])
