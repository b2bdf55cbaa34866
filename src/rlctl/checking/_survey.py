"""Plays random actions for a while, and keeps count of what the environment gives."""

import math
from collections.abc import Mapping
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np

from rlctl._values import Path, leaf_spaces, pick
from rlctl.checking._driver import Driver, Frame
from rlctl.checking._report import Episodes, Figure, Rewards
from rlctl.envs import Episode, Step
from rlctl.envs._figures import mean_figures

SECONDS = 2.5
_FEWEST_STEPS = 3
_ENOUGH_STEPS, _ENOUGH_EPISODES, _MOST_STEPS, _MOST_WITH_NO_END = 2000, 10, 10_000, 50_000
# The opening is played again several times, so it gets a small share of the time.
_OPENING_SHARE, _OPENING_STEPS, _OPENING_VALUES = 0.1, 200, 2_000_000


class Survey:
    """Ranges, rewards and episodes under random actions, and the `opening` steps in full."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._source = driver, driver.source
        self.calls = self.steps = 0  # A vector's call is a step for each of its copies.
        self.opening: list[Frame] = []
        self.ranges: dict[tuple[str, Path], tuple[Any, Any]] = {}
        self.finished: list[Episode] = []
        self._unfinished: list[Episode] = []
        self._parts = {n: leaf_spaces(s.observation_space) for n, s in self._source.seats.items()}
        self._low, self._high, self._size = math.inf, -math.inf, 0.0
        self._rewards = self._nonzero = self._terminated = self._legal = self._flags = 0

    def run(self) -> None:
        began = perf_counter()
        while True:
            steps = self._driver.step()
            self._count(steps)
            share = (perf_counter() - began) / SECONDS if self.calls > _FEWEST_STEPS else 0
            if share < _OPENING_SHARE and self._opening_has_room():
                self.opening.append(self._driver.frame(steps))
            if share >= 1 or self._has_seen_enough():
                break
        self._unfinished = self._source.abandon()

    @property
    def unfinished_length(self) -> int:
        return max((episode.length for episode in self._unfinished), default=0)

    @property
    def rewards(self) -> Rewards | None:
        if not self._rewards:
            return None
        size = self._size / max(self._nonzero, 1)
        return Rewards(self._low, self._high, size, self._nonzero / self._rewards)

    @property
    def episodes(self) -> Episodes | None:
        if not (lengths := [episode.length for episode in self.finished]):
            return None
        total = fmean(episode.total for episode in self.finished)
        extremes = min(lengths), max(lengths)
        return Episodes(len(lengths), self._terminated, *extremes, fmean(lengths), total)

    @property
    def figures(self) -> dict[str, Figure]:
        means = mean_figures(episode.info for episode in self.finished or self._unfinished)
        return {name: Figure(self._source.figure_kinds[name], x) for name, x in means.items()}

    @property
    def legal_share(self) -> float | None:
        return self._legal / self._flags if self._flags else None

    def _opening_has_room(self) -> bool:
        values = len(self.opening) * len(self.opening[0]) if self.opening else 0
        return self.calls <= _OPENING_STEPS and values < _OPENING_VALUES

    def _has_seen_enough(self) -> bool:
        if len(self.finished) >= _ENOUGH_EPISODES and self._low < self._high:
            return self.calls >= _ENOUGH_STEPS
        if len(self.finished) >= _ENOUGH_EPISODES and self.calls >= _ENOUGH_STEPS:
            totals = {episode.total for episode in self.finished[-_ENOUGH_EPISODES:]}
            if len(totals) > 1:  # The same reward at each step, in episodes of unlike lengths.
                return True
        return self.calls >= (_MOST_STEPS if self.finished else _MOST_WITH_NO_END)

    def _count(self, steps: Mapping[str, Step]) -> None:
        self.calls, self.steps = self.calls + 1, self._source.steps
        for name, step in steps.items():
            for path, _ in self._parts[name]:
                for obs in (step.obs, step.next_obs) if step.first else (step.next_obs,):
                    self._widen((name, path), pick(obs, path))
            rewards = step.reward.tolist()
            self._low, self._high = min(self._low, *rewards), max(self._high, *rewards)
            self._size += sum(map(abs, rewards))
            self._rewards += len(rewards)
            self._nonzero += len(rewards) - rewards.count(0)
            if step.mask is not None:
                self._legal += int(np.count_nonzero(step.mask))
                self._flags += step.mask.size
        if ended := self._source.finished[len(self.finished) :]:
            self.finished += ended
            if len(self._parts) > 1:  # A team's episode is cut if any of its last agents is.
                self._terminated += all(step.terminated.all() for step in steps.values())
            else:
                self._terminated += sum(int(step.terminated.sum()) for step in steps.values())

    def _widen(self, key: tuple[str, Path], rows: Any) -> None:
        low, high = (rows[0], rows[0]) if len(rows) == 1 else (rows.min(0), rows.max(0))
        lowest, highest = self.ranges.get(key, (low, high))
        self.ranges[key] = np.minimum(lowest, low), np.maximum(highest, high)
