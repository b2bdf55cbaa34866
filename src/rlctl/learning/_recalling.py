"""What `recurrent` adds to an agent: one layer before all of its networks."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlctl._declaring import our_value
from rlctl.acting._parts import Actions
from rlctl.acting._recurrent import ActionCode, Carried, RecurrentSettings
from rlctl.acting._runner import STATE, Runner
from rlctl.buffers._hindsight import DESIRED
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
    visible = None
    if hides_goal:
        parts = zip(features.paths, features.shapes, strict=True)
        visible = torch.cat([torch.full((math.prod(s),), float(p[0] != DESIRED)) for p, s in parts])
    code = ActionCode(actions)
    return Recurrence(features.shapes, settings.activation, settings.memory_size, code, visible)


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
