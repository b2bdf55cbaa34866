"""Plays a source with random actions that repeat, and times the environment's calls."""

import copy
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from rlctl._errors import InputError
from rlctl._masks import choice_sizes, has_few_combinations
from rlctl._values import leaf_spaces, pick, unstack
from rlctl.acting._actions import NONE_LEGAL, ActionList
from rlctl.acting._parts import ActionParts
from rlctl.envs import Source, Step
from rlctl.envs._vector import Vector

Frame = NDArray[np.float64]

_ROWS_IN_A_FRAME, _VALUES_OF_A_PART = 4, 8192


class Driver:
    """Steps a source. After each `restart` it takes the same random actions again."""

    def __init__(self, source: Source, listed: Any = (), seed: int = 0) -> None:
        """`listed` is the setting `actions`: a machine may be safe with those alone."""
        self.source, self._listed, self._seed = source, listed, seed
        self.is_vector = isinstance(source, Vector)
        self.step_times: list[float] = []
        self.reset_times: list[float] = []
        self._has_ended = False
        self._rewind()

    @property
    def env(self) -> Any:
        source: Any = self.source
        return source.env if self.is_vector else source.pool.envs[0]

    def restart(self, episode: int = 0) -> None:
        """Goes to the start of that episode, with the seed that it has in training."""
        began = perf_counter()
        self.source._start_over({"episodes": [episode - 1], "restarts": episode - 1})
        if self.is_vector:
            self.reset_times.append(perf_counter() - began)
        self._has_ended = True
        self._rewind()

    def step(self) -> dict[str, Step]:
        source, began = self.source, perf_counter()
        shown = source.observe()
        if self._has_ended and not self.is_vector:
            self.reset_times.append(perf_counter() - began)
        actions = {name: self._choosers[name](step) for name, step in shown.items()}
        before, began = len(source.finished), perf_counter()
        steps = source.step(actions)
        self.step_times.append(perf_counter() - began)
        self._has_ended = len(source.finished) > before
        return steps

    def frame(self, steps: Mapping[str, Step]) -> Frame:
        """A step as a vector that has the same layout whoever plays, to set against another."""
        blocks = []
        for name, seat in self.source.seats.items():
            parts = leaf_spaces(seat.observation_space)
            step = steps.get(name) or Step.zeros(seat.observation_space, [0])
            arrays = [pick(obs, path) for obs in (step.obs, step.next_obs) for path, _ in parts]
            kept = step.rows < _ROWS_IN_A_FRAME
            for array in (*arrays, step.reward, step.terminated, step.truncated):
                values = array.reshape(len(array), -1)
                values = values[kept, :: values.shape[1] // _VALUES_OF_A_PART | 1]
                block = np.zeros((min(self.source.num_envs, _ROWS_IN_A_FRAME), values.shape[1]))
                block[step.rows[kept]] = values
                blocks.append(block.ravel())
        return np.concatenate(blocks)

    def _rewind(self) -> None:
        generator = np.random.default_rng(self._seed)
        self._choosers = {
            name: _chooser(self.source, name, self._listed, generator) for name in self.source.seats
        }


def _chooser(
    source: Source, name: str, listed: Any, generator: np.random.Generator
) -> Callable[[Step], Any]:
    seat, num_envs = source.seats[name], source.num_envs
    space = seat.action_space
    is_nested, is_masked = space.shape is None, seat.masked and bool(choice_sizes(space))
    is_listed = not is_nested and len(listed)
    is_few = isinstance(space, spaces.Discrete) or has_few_combinations(space)
    if is_masked and not is_listed and (not is_few or source.has_masks_by_choice(name)):
        parts = ActionParts(space)
        return lambda step: [
            parts.for_env(parts.random(generator, x)) for x in parts._with_listed_masks(step).mask
        ]
    if is_listed or is_masked:
        choices = ActionList(space, listed)
        choices._let_masks_follow_space()
        return lambda step: _among(choices, step, generator)
    rows = batch_space(copy.deepcopy(space), num_envs)
    rows.seed(int(generator.integers(2**31)))
    if is_nested:
        return lambda step: unstack(space, rows.sample())[: len(step.rows)]
    return lambda step: rows.sample()[: len(step.rows)].astype(space.dtype)


def _among(choices: ActionList, step: Step, generator: np.random.Generator) -> Any:
    draws = 1 + generator.random((len(step.rows), choices.count))
    if step.mask is not None:
        draws *= choices._listed(step.mask, step.rows.shape)
        if not draws.any(axis=1).all():
            raise InputError(NONE_LEGAL)
    return choices.values[draws.argmax(axis=1)]
