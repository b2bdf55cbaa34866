"""Plays a source with random actions that repeat, and times the environment's calls."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl._values import leaf_spaces, pick
from rlctl.acting._random_actions import random_chooser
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
            name: random_chooser(self.source, name, self._listed, generator)
            for name in self.source.seats
        }
