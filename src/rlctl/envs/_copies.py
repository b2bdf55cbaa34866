"""Copies of an environment that rlctl builds, so that it seeds and replays each episode itself."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from rlctl._values import BadValueError, stack, unstack
from rlctl.envs._global_random import seeded_reset
from rlctl.envs._source import Episode, ReplayError, Seat, Source, Step, episode_seed, split_start

# The most steps of an episode whose actions are kept. It bounds memory and the time to resume.
LOG_LIMIT = 100_000


class Pool(Protocol):
    """Environments that are called by row. Results come in the order of the request."""

    def reset(self, rows: Sequence[int], seeds: Sequence[int]) -> Iterable[Any]: ...
    def step(self, rows: Sequence[int], actions: Sequence[Any]) -> Iterable[Any]: ...
    def render(self) -> Any: ...
    def close(self) -> None: ...


class InProcess:
    """A pool in this process. It is lazy, so each result is copied before the next is made."""

    def __init__(self, envs: Sequence[Any]) -> None:
        self.envs = envs

    def reset(self, rows: Sequence[int], seeds: Sequence[int]) -> Iterable[Any]:
        return map(seeded_reset, (self.envs[row] for row in rows), seeds)

    def step(self, rows: Sequence[int], actions: Sequence[Any]) -> Iterable[Any]:
        return map(self._step, rows, actions)

    def _step(self, row: int, action: Any) -> Any:
        return self.envs[row].step(action)

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            env.close()


class Copies(Source):
    """One or more copies of an environment with one agent, in this process or in workers."""

    def __init__(self, pool: Pool, seats: dict[str, Seat], first_start: Any, **options: Any):
        """`first_start` is what the first environment's reset returned, if it has been reset."""
        super().__init__(seats, **options)
        self.pool, self._rows = pool, range(self.num_envs)
        self._track = next(iter(self._tracks.values()))
        self._whole = {"": self._track.step}
        self._ended = [*self._rows]
        self._logs: list[list[Any]] = [[] for _ in self._rows]
        self._log_limit, self._is_lost = 0 if self._evaluation else LOG_LIMIT, False
        self._counts: Any = self._lengths.data
        self._begin(first_start)

    def observe(self) -> dict[str, Step]:
        if self._ended:
            self._begin()
        self._track.turn_over()
        return self._whole

    def step(self, actions: Mapping[str, Any]) -> dict[str, Step]:
        self._advance(self._rows, listed(actions[""]), self._track.read_action, self._track.record)
        return self._whole

    def _begin(self, first_start: Any = None) -> None:
        rows, self._ended, self._is_lost = self._ended, [], False
        try:
            for row in rows:
                self._open_episodes(row)
                self._logs[row] = []
            if first_start is not None:
                self._enter(rows.pop(0), first_start)
            seeds = [
                episode_seed(self._seed, r, int(self._numbers[r]), self._evaluation) for r in rows
            ]
            for row, start in zip(rows, self.pool.reset(rows, seeds), strict=True):
                self._enter(row, start)
        except BadValueError as error:
            raise self._failure(error) from None

    def _enter(self, row: int, start: Any) -> None:
        self._track.enter(row, *split_start(start))

    def _advance(self, rows: Sequence[int], actions: Any, read: Any, record: Any) -> None:
        try:
            # `read` gives a copy, since an environment may clip its action in place.
            outcomes = self.pool.step(rows, [*map(read, actions)])
            for place, outcome in enumerate(outcomes):
                row = rows[place]
                is_over = record(row, outcome)
                self.steps += 1
                self._counts[row] = length = self._counts[row] + 1
                if length <= self._log_limit:
                    self._logs[row].append(actions[place])
                if is_over:
                    self.finished.append(self._end(row))
        except BadValueError as error:
            raise self._failure(error) from None

    def _end(self, row: int) -> Episode:
        self._over[row] = True
        self._ended.append(row)
        return Episode(float(self._track.totals[row]), self._counts[row])

    def abandon(self) -> list[Episode]:
        episodes = [self._end(row) for row in self._rows if not self._over[row]]
        self._ended, self._is_lost = [*self._rows], True
        return episodes

    def render(self) -> Any:
        return self.pool.render()

    def close(self) -> None:
        self.pool.close()

    def _log(self) -> Any:
        # An episode that has just ended is logged too: its replay shows whether the environment
        # carries anything from one episode to the next.
        if self._is_lost or self._lengths.max() > self._log_limit:
            return None
        return [
            [
                stack(seat.action_space, self._of_seat(log, name))
                for name, seat in self.seats.items()
            ]
            for log in self._logs
        ]

    def _of_seat(self, log: list[Any], name: str) -> list[Any]:
        return log

    def _replay(self, state: Mapping[str, Any]) -> None:
        if state["log"] is None:
            raise ReplayError(f"it outgrew the log of {LOG_LIMIT:,} steps")
        seats = self.seats.items()
        logs = [
            {n: iter(unstack(s.action_space, x)) for (n, s), x in zip(seats, log, strict=True)}
            for log in state["log"]
        ]
        # A fresh source already stands at the start of episode 0.
        self._ended = [row for row in self._rows if state["episodes"][row] > 0]
        self._numbers[self._ended] = np.array(state["episodes"])[self._ended] - 1
        self._begin()
        # The longest episode goes first, so that all take their last step together, as they did.
        lengths = [marks[0] for marks in state["marks"]]
        for left in range(max(lengths), 0, -1):
            for track in self._tracks.values():
                track.turn_over()
            self._repeat([r for r in self._rows if lengths[r] >= left and not self._over[r]], logs)

    def _repeat(self, rows: list[int], logs: list[dict[str, Any]]) -> None:
        actions = [next(logs[row][""]) for row in rows]
        self._advance(rows, actions, self._track.read_action, self._track.record)

    def _start_over(self, state: Mapping[str, Any]) -> None:
        self.abandon()
        numbers = state["episodes"][: self.num_envs]
        self._numbers[: len(numbers)] = numbers
        for track in self._tracks.values():
            track.arrivals = []


def listed(actions: Any) -> Any:
    """Python's numbers, where an array has one for each row."""
    return actions.tolist() if getattr(actions, "ndim", 0) == 1 else actions
