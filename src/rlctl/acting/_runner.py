"""Runs a policy on the rows of a step, with the named state that it carries through episodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from numpy.typing import NDArray
from torch import Tensor, nn

from rlctl import _core
from rlctl._nested import leaves, map_leaves
from rlctl._values import MASK_KEY, nested_like, setter, zeros
from rlctl.engine._engine import Engine
from rlctl.engine._shared import Shared
from rlctl.envs import Step
from rlctl.networks._features import Features

COMMAND = ("desired_return", "horizon")
STATE = "state"  # of a recurrent policy


class State(ABC):
    """Something that a policy carries through an episode, with a row for each environment."""

    arrays: list[NDArray[Any]]  # all that a checkpoint needs of it
    names: tuple[str, ...] = ()  # of the numbers that it gives a policy beside the observation
    shape: tuple[int, ...] = ()  # of each of those

    @abstractmethod
    def inputs(self, step: Step) -> dict[str, Any]:
        """Takes in the step's observations, and gives the policy's inputs for its rows by name."""

    def advance(self, step: Step) -> None:  # noqa: B027 (optional)
        """Takes in what came of the actions."""


class Frames(State):
    """The latest observations, oldest first, as a buffer with `frame_stack` gives them."""

    def __init__(self, space: Space[Any], frames: int, num_envs: int) -> None:
        self._space, self.arrays = space, [*leaves(zeros(space, num_envs, frames), np.ndarray)]
        self._pushes = [*map(_core.frame_pusher, self.arrays)]

    def inputs(self, step: Step) -> dict[str, Any]:
        parts = zip(self._pushes, leaves(step.obs, np.ndarray), strict=True)
        stacks = [push(step.rows, obs, step.first) for push, obs in parts]
        return {"obs": nested_like(self._space, stacks) if self._space.shape is None else stacks[0]}

    def around(self, step: Step) -> Step:
        """With the stacks that its rows last acted on, and those that came of that."""
        stacks = [array.take(step.rows, 0) for array in self.arrays]
        pairs = zip(stacks, leaves(step.next_obs, np.ndarray), strict=True)
        later = [np.concatenate([stack[:, 1:], obs[:, None]], axis=1) for stack, obs in pairs]
        obs, next_obs = (nested_like(self._space, each) for each in (stacks, later))
        return step.with_observations(obs, next_obs)


class Command(State):
    """What is left of a desired return and a horizon. The horizon stays at 1 or more."""

    names = COMMAND

    def __init__(self, num_envs: int, initial: Callable[[], Any] | None = None) -> None:
        """Without `initial`, its owner sets the row of its array as each episode starts."""
        self._initial, self.arrays = initial, [np.tile([0.0, 1.0], (num_envs, 1))]
        self._read, self._count_down = _core.command_keeper(self.arrays[0])

    def inputs(self, step: Step) -> dict[str, Any]:
        if step.first and self._initial:
            self.arrays[0][step.first] = self._initial().tolist()
        desired_return, horizon = self._read(step.rows)
        return {"desired_return": desired_return, "horizon": horizon}

    def advance(self, step: Step) -> None:
        self._count_down(step.rows, step.reward)


def frames_for(features: Features, num_envs: int) -> dict[str, State]:
    stacked = features.frames > 1
    return {"frames": Frames(features.space, features.frames, num_envs)} if stacked else {}


class Runner:
    """A policy's inputs, as tensors of `width` rows that stay in place, and its named state.

    Training, evaluation and `rlctl.load` all act through one: `show` a step, call what `record`
    gave, and `advance` once the step has been taken.
    """

    def __init__(
        self, features: Features, mask_size: int, state: dict[str, State], width: int, device: Any
    ) -> None:
        self.state, self.width, self._count = state, width, width
        frames = (features.frames,) * (features.frames > 1)
        arrays = {"obs": zeros(features.space, width, *frames)}
        arrays |= {
            n: np.zeros((width, *s.shape), np.float32) for s in state.values() for n in s.names
        }
        arrays |= {MASK_KEY: np.ones((width, mask_size), bool)} if mask_size else {}
        shared = map_leaves(lambda array: Shared(array, device), arrays, np.ndarray)
        self.tensors: dict[str, Any] = map_leaves(lambda each: each.tensor, shared, Shared)
        self.obs, self.mask = self.tensors["obs"], self.tensors.get(MASK_KEY)
        self._set_obs = setter(features.space, shared.pop("obs"), lambda each: each.set)
        self._setters = [("obs", self._set_obs), *((n, each.set) for n, each in shared.items())]

    def show(self, step: Step, given: dict[str, Any] | None = None) -> None:
        """`given` has inputs to use in place of the state's."""
        self._count = len(step.rows)
        if not self.state and self.mask is None:
            return self._set_obs(step.obs)
        values = {"obs": step.obs, MASK_KEY: step.mask}
        for state in self.state.values():
            values |= state.inputs(step)
        if given:
            values |= given
        for name, set_input in self._setters:
            set_input(values[name])

    def advance(self, step: Step) -> None:
        for state in self.state.values():
            state.advance(step)

    def as_seen(self, step: Step) -> Step:
        """A step that has been taken, with its observations as the policy has them."""
        frames: Any = self.state.get("frames")
        return self.with_states(frames.around(step) if frames else step)

    def with_states(self, step: Step) -> Step:
        carried: Any = self.state.get(STATE)
        return carried.around(step) if carried else step

    def record(
        self, function: Callable[[], Any], modules: Iterable[nn.Module], engine: Engine
    ) -> Callable[[], Any]:
        """`function` reads `tensors`. Its arrays have the rows shown, until the next call."""
        inference = Inference(modules)

        def acting() -> Any:
            with inference:
                return function()

        acting.__qualname__ = function.__qualname__
        recorded, is_on_cpu = engine.record(acting).__call__, engine.device.type == "cpu"
        known = arrays = None

        def run() -> Any:
            nonlocal known, arrays
            if (result := recorded()) is not known:
                arrays = map_leaves(lambda tensor: tensor.cpu().numpy(), result, Tensor)
                known = result if is_on_cpu else None  # where the views stay current
            if self._count == self.width:
                return arrays
            return map_leaves(itemgetter(slice(self._count)), arrays, np.ndarray)

        return run

    def state_dict(self) -> dict[str, Any]:
        return {name: state.arrays for name, state in self.state.items()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for name, state in self.state.items():
            for array, values in zip(state.arrays, saved[name], strict=True):
                array[...] = values


class Inference:
    """A reusable context with no gradients, and with dropout and batch norm in evaluation mode."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self._parts = tuple(part for module in modules for part in module.modules())
        self._entered: list[tuple[list[nn.Module], bool]] = []

    def __enter__(self) -> None:
        learning = [part for part in self._parts if part.training]
        self._entered.append((learning, torch.is_grad_enabled()))
        _set(learning, training=False, gradients=False)

    def __exit__(self, *_: object) -> None:
        learning, gradients = self._entered.pop()
        _set(learning, training=True, gradients=gradients)


def _set(parts: list[nn.Module], training: bool, gradients: bool) -> None:
    torch.set_grad_enabled(gradients)
    for part in parts:
        vars(part)["training"] = training  # `Module.train()` would cost more than a forward pass
