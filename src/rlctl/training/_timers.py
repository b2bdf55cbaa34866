"""Trackers that go by the clock: progress reports, checkpoints and the time limit."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rlctl.envs import Episode
from rlctl.envs._figures import Info, mean_figures
from rlctl.training._evaluator import Evaluator
from rlctl.training._loop import Loop, Tracker, next_multiple

_GLANCE_SECONDS = 0.1
_LEAST_SECONDS_BETWEEN_SAVES = 3
_TIME_FOR_EACH_SAVE = 33


class _Glances:
    """Says at which step to look at the clock again, which is cheaper than looking at each."""

    def __init__(self) -> None:
        self._gap, self._time = 1, time.perf_counter()

    def next(self, loop: Loop) -> int:
        now = time.perf_counter()
        fitting = self._gap * _GLANCE_SECONDS / max(now - self._time, 1e-9)
        # Steps become far slower once learning starts, so the gap must not grow without limit.
        rows = loop.source.num_envs
        self._gap, self._time = max(rows, int(min(fitting, 2 * self._gap, 200 + 16 * rows))), now
        return loop.step + self._gap


@dataclass(frozen=True)
class Progress:
    """How far a run is, for a display."""

    step: int
    total: int
    seconds: float
    episodes: int
    recent_return: float | None
    evaluated_step: int
    evaluated_return: float | None
    best_return: float
    engine: str
    device: str
    best_merit: float  # in what `best_by` names, so that more is better
    recent_infos: Sequence[Info | None]

    @property
    def recent_info(self) -> Info:
        return mean_figures(self.recent_infos)


class Reporter(Tracker):
    """Tells a listener the run's progress, about ten times a second."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.listener: Callable[[Progress], None] | None = None
        self._evaluator, self._glances = evaluator, _Glances()
        self._recent: deque[float] = deque(maxlen=20)
        self._infos: deque[Info | None] = deque(maxlen=20)
        self._episodes = 0

    def add_episodes(self, step: int, episodes: list[Episode]) -> None:
        self._recent.extend([episode.total for episode in episodes])
        self._infos.extend([episode.info for episode in episodes])
        self._episodes += len(episodes)

    def run(self, loop: Loop) -> None:
        self.due = min(self._glances.next(loop), max(self._evaluator.due, loop.step + 1))
        if self.listener:
            evaluator, engine = self._evaluator, loop.roster.engine
            recent = sum(self._recent) / len(self._recent) if self._recent else None
            evaluated = (evaluator.latest_step, evaluator.latest_return, evaluator.best.return_mean)
            so_far = (loop.step, loop.total, loop.seconds, self._episodes, recent)
            figures = (evaluator.best.merit, tuple(self._infos))
            self.listener(
                Progress(*so_far, *evaluated, engine.in_use, engine.device.type, *figures)
            )

    def state_dict(self) -> dict[str, Any]:
        return {"recent": list(self._recent), "episodes": self._episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._recent.extend(state["recent"])
        self._episodes = state["episodes"]


class Saver(Tracker):
    """Saves checkpoints. With `auto` it keeps to a share of the time, however large they are."""

    def __init__(self, every: int | str, step: int, save: Callable[[], None]) -> None:
        self._every, self._save, self._glances = every, save, _Glances()
        self._began, self._spent = time.perf_counter(), 0.0
        self._save_at = self._began + _LEAST_SECONDS_BETWEEN_SAVES
        self.due = step if isinstance(every, str) else next_multiple(step, every)

    def run(self, loop: Loop) -> None:
        if isinstance(self._every, int):
            self._save()
            self.due = next_multiple(loop.step, self._every)
            return
        if (start := time.perf_counter()) >= self._save_at:
            self._save()
            cost = time.perf_counter() - start
            self._spent += cost
            # The next save is paid for in advance, so that the share holds wherever the run ends.
            affordable = self._began + _TIME_FOR_EACH_SAVE * (self._spent + cost)
            self._save_at = max(start + _LEAST_SECONDS_BETWEEN_SAVES, affordable)
        self.due = self._glances.next(loop)


class Deadline(Tracker):
    """Ends the run after so many seconds from now. With 0 it never does."""

    def __init__(self, seconds: float) -> None:
        self._end, self._glances = time.perf_counter() + seconds, _Glances()
        self.due = 0 if seconds else math.inf

    def run(self, loop: Loop) -> None:
        loop.ended_early |= time.perf_counter() >= self._end
        self.due = self._glances.next(loop)
