"""The one loop. It never asks which agent it drives."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from rlctl.envs import Episode, Source
from rlctl.learning._roster import Roster
from rlctl.training._process import StopRequests


class Tracker(ABC):
    """Something that the loop feeds. None of them changes what the agents learn."""

    due: float = 0  # the step from which `run` wants to be called

    @abstractmethod
    def run(self, loop: "Loop") -> None: ...

    def add_episode(self, step: int, episode: Episode) -> None:  # noqa: B027 (optional)
        pass

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027 (optional)
        pass


def next_multiple(step: int, every: int) -> float:
    return (step // every + 1) * every if every else math.inf


class Loop:
    def __init__(self, source: Source, roster: Roster, total: int) -> None:
        self.source, self.roster, self.total = source, roster, total
        self.requests = StopRequests()
        self.step = 0
        self.ended_early = False
        self._seconds = 0.0
        self._started: float | None = None

    @property
    def seconds(self) -> float:
        """In the loop, over all sittings."""
        running = 0 if self._started is None else time.perf_counter() - self._started
        return self._seconds + running

    def resume_from(self, step: int, seconds: float) -> None:
        self.step, self._seconds = step, seconds

    def run(self, trackers: Sequence[Tracker]) -> None:
        """Until the last step, or a request to stop. What is due at the last step is not run."""
        self._started = time.perf_counter()
        while self.step < self.total and not (self.requests.signal or self.ended_early):
            due = min(trackers, key=lambda tracker: max(tracker.due, self.step))
            if due.due <= self.step:
                due.run(self)
            else:
                self._advance(min(due.due, self.total), trackers)
        self._seconds, self._started = self.seconds, None

    def _advance(self, until: float, trackers: Sequence[Tracker]) -> None:
        step, learners, update = self.source.step, self.roster.agents, self.roster.update
        finished, requests = self.source.finished, self.requests
        while self.step < until and not requests.signal:
            self.step += step(learners)
            update()
            while finished:
                episode = finished.pop(0)
                for tracker in trackers:
                    tracker.add_episode(self.step, episode)
