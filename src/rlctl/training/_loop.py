"""The one loop. It never asks which agent it drives, nor what kind of source."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from signal import SIGINT
from typing import Any

from rlctl.envs import Episode, Source
from rlctl.learning._roster import Roster
from rlctl.learning._seating import Seating


class Tracker(ABC):
    """Something that the loop feeds. None of them changes what the agents learn."""

    due: float = 0  # the step from which `run` wants to be called

    @abstractmethod
    def run(self, loop: "Loop") -> None: ...

    def add_episodes(self, step: int, episodes: list[Episode]) -> None:  # noqa: B027 (optional)
        pass

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027 (optional)
        pass


def next_multiple(step: int, every: int) -> float:
    return (step // every + 1) * every if every else math.inf


class Loop:
    """Passes steps between a source and the agents of a roster, and runs trackers when due."""

    def __init__(
        self,
        source: Source,
        roster: Roster,
        total: int,
        waits: bool = False,
        seating: Seating | None = None,
    ) -> None:
        """If it `waits`, updates are made only when an episode has ended."""
        self.source, self.roster, self.total = source, roster, total
        self.waits, self.seating = waits, seating
        self.signal = 0  # the first that asked it to stop
        self.ended_early = False
        self._seconds = 0.0
        self._started: float | None = None

    @property
    def step(self) -> int:
        return self.roster.clock.steps

    @property
    def seconds(self) -> float:
        """In the loop, those before a resume included."""
        running = 0 if self._started is None else time.perf_counter() - self._started
        return self._seconds + running

    def take_signal(self, number: int) -> None:
        """It stops between two steps. For an environment that hangs, a second Ctrl-C interrupts."""
        if self.signal and number == SIGINT:
            raise KeyboardInterrupt
        self.signal = self.signal or number

    def resume_from(self, step: int, seconds: float) -> None:
        self.roster.clock.steps, self._seconds = step, seconds

    def run(self, trackers: Sequence[Tracker]) -> None:
        """Until the last step, or a request to stop. What is due at the last step is not run."""
        self._started, self._callbacks = (
            time.perf_counter(),
            (self.seating or self.roster).callbacks(),
        )
        while self.step < self.total and not (self.signal or self.ended_early):
            due = min(trackers, key=lambda tracker: max(tracker.due, self.step))
            if due.due <= self.step:
                due.run(self)
            else:
                self._advance(min(due.due, self.total), trackers)
        self._seconds, self._started = self.seconds, None

    def _advance(self, until: float, trackers: Sequence[Tracker]) -> None:
        source, clock, agents = self.source, self.roster.clock, self.roster.agents.values()
        (act, keep), waits, seats = self._callbacks, self.waits, self.seating or source
        while clock.steps < until and not self.signal:
            actions = {}
            for name, step in seats.observe().items():  # a row for each environment and seat
                actions[name] = act[name](step)
            for name, step in seats.step(actions).items():
                keep[name](step)
            clock.steps = source.steps
            if not waits or source.finished:
                for agent in agents:
                    agent.update()
            if source.finished:
                for tracker in trackers:
                    tracker.add_episodes(clock.steps, source.finished)
                source.finished.clear()
