"""Runs a policy on the rows of a step, with the named state that it carries through episodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from numpy.typing import NDArray
from torch import Tensor, nn

from rlctl._nested import leaves, map_leaves
from rlctl._values import MASK_KEY, nested_like, setter, zeros
from rlctl.engine._engine import Engine
from rlctl.engine._shared import Shared
from rlctl.envs import Step
from rlctl.networks._features import Features

COMMAND = ("desired_return", "horizon")


class State(ABC):
    """Something that a policy carries through an episode, with a row for each environment."""

    arrays: list[NDArray[Any]]  # all that a checkpoint needs of it
    names: tuple[str, ...] = ()  # of the numbers that it gives a policy beside the observation

    @abstractmethod
    def inputs(self, step: Step) -> dict[str, Any]:
        """Takes in the step's observations, and gives the policy's inputs for its rows by name."""

    def advance(self, step: Step) -> None:  # noqa: B027 (optional)
        """Takes in what came of the actions."""


class Frames(State):
    """The latest observations, oldest first, as a buffer with `frame_stack` gives them."""

    def __init__(self, space: Space[Any], frames: int, num_envs: int) -> None:
        self._space, self.arrays = space, [*leaves(zeros(space, num_envs, frames), np.ndarray)]

    def inputs(self, step: Step) -> dict[str, Any]:
        for stacks, obs in zip(self.arrays, leaves(step.obs, np.ndarray), strict=True):
            stacks[step.rows] = np.concatenate([stacks[step.rows, 1:], obs[:, None]], axis=1)
            if step.first:
                stacks[step.first] = stacks[step.first, -1:]
        return {"obs": nested_like(self._space, (stacks[step.rows] for stacks in self.arrays))}


class Command(State):
    """What is left of a desired return and a horizon. The horizon stays at 1 or more."""

    names = COMMAND

    def __init__(self, num_envs: int, initial: Callable[[], Any] | None = None) -> None:
        """Without `initial`, its owner sets `values` as each episode starts."""
        self._initial, self.values = initial, np.tile([0.0, 1.0], (num_envs, 1))
        self.arrays, self._columns = [self.values], tuple(self.values.T)

    def inputs(self, step: Step) -> dict[str, Any]:
        if step.first and self._initial:
            self.values[step.first] = self._initial().tolist()
        columns = (column[step.rows].astype(np.float32) for column in self._columns)
        return dict(zip(COMMAND, columns, strict=True))

    def advance(self, step: Step) -> None:
        desired_return, horizon = self._columns
        desired_return[step.rows] -= step.reward
        horizon[step.rows] = np.maximum(horizon[step.rows] - 1, 1)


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
        arrays |= {name: np.zeros(width, np.float32) for s in state.values() for name in s.names}
        arrays |= {MASK_KEY: np.ones((width, mask_size), bool)} if mask_size else {}
        shared = map_leaves(lambda array: Shared(array, device), arrays, np.ndarray)
        self.tensors: dict[str, Any] = map_leaves(lambda each: each.tensor, shared, Shared)
        self.obs, self.mask = self.tensors["obs"], self.tensors.get(MASK_KEY)
        self._set_obs = setter(features.space, shared.pop("obs"), lambda each: each.set)
        self._others = {name: each.set for name, each in shared.items()}

    def show(self, step: Step, given: dict[str, Any] | None = None) -> None:
        """`given` has inputs to use in place of the state's."""
        obs, self._count = step.obs, len(step.rows)
        if self.state or self._others:
            values = {"obs": obs, MASK_KEY: step.mask}
            for state in self.state.values():
                values |= state.inputs(step)
            obs, values = values["obs"], values | (given or {})
            for name, set_input in self._others.items():
                set_input(values[name])
        self._set_obs(obs)

    def advance(self, step: Step) -> None:
        for state in self.state.values():
            state.advance(step)

    def record(
        self, function: Callable[[], Tensor], modules: Iterable[nn.Module], engine: Engine
    ) -> Callable[[], NDArray[Any]]:
        """`function` reads `tensors`. The result has the rows shown, until the next call."""
        inference = Inference(modules)

        def acting() -> Tensor:
            with inference:
                return function()

        acting.__qualname__ = function.__qualname__
        recorded, known, array = engine.record(acting).__call__, None, np.zeros(0)

        def run() -> NDArray[Any]:
            nonlocal known, array
            if (tensor := recorded()) is not known:
                array = tensor.cpu().numpy()
                known = tensor if tensor.is_cpu else None  # on the CPU the view stays current
            return array if self._count == self.width else array[: self._count]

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
