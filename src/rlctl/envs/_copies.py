"""Copies of an environment that rlctl builds, so that it seeds and replays each episode itself."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from rlctl._values import BadValueError, stack, unstack
from rlctl.envs._chance import settled_state
from rlctl.envs._figures import with_zeros
from rlctl.envs._global_random import seeded_reset
from rlctl.envs._source import Episode, ReplayError, Seat, Source, Step, episode_seed, split_start
from rlctl.envs._workers import WorkerPool

# The most steps of an episode whose actions are kept. It bounds memory and the time to resume.
LOG_LIMIT = 100_000


class InProcess:
    """Environments in this process, by row. Only workers are sent all their actions ahead."""

    send: Any = None

    def __init__(self, envs: Sequence[Any]) -> None:
        self.envs = envs

    def reset(self, rows: Sequence[int], seeds: Sequence[int]) -> Iterable[Any]:
        return map(seeded_reset, (self.envs[row] for row in rows), seeds)

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            env.close()


class Copies(Source):
    """One or more copies of an environment with one agent, in this process or in workers."""

    def __init__(
        self, pool: InProcess | WorkerPool, seats: dict[str, Seat], first_start: Any, **options: Any
    ):
        """`first_start` is what the first environment's reset returned, if it has been reset."""
        super().__init__(seats, **options)
        self.pool, self._rows = pool, range(self.num_envs)
        self._track = next(iter(self._tracks.values()))
        self._whole = {"": self._track.step}
        self._ended = [*self._rows]
        # The latest actions, each with a place for every row, and when each row's episode began.
        self._history: deque[Any] = deque(maxlen=0 if self._evaluation else LOG_LIMIT)
        self._time, self._began, self._is_lost = 0, [0] * self.num_envs, False
        self._takes_ints = "" in seats and isinstance(self._track.seat.action_space, Discrete)
        self._begin(first_start)

    def observe(self) -> dict[str, Step]:
        if self._ended:
            self._begin()
        self._track.turn_over()
        return self._whole

    def step(self, actions: Mapping[str, Any]) -> dict[str, Step]:
        self._advance(self._rows, actions[""], self._track, self._track.step.last)
        return self._whole

    def _advance(self, rows: Sequence[int], actions: Any, by: Any, ended: list[int]) -> None:
        """`actions` has one for every row, even one that is not stepped. `by` reads and records."""
        self._time += 1
        pool = self.pool
        try:
            if self._takes_ints and type(actions) is np.ndarray:  # from a list, and so in range
                self._history.append(actions := actions.tolist())
            else:  # a checked copy, since an environment may clip its action in place
                if isinstance(actions, dict | tuple):  # a nesting of arrays
                    actions = unstack(by.seat.action_space, actions)
                self._history.append(actions)
                actions = [*map(by.read_action, actions)]
            if pool.send:
                pool.send(rows, actions)
            for row in rows:
                if by.record(row, pool.envs[row].step(actions[row])):
                    ended.append(row)
                    self.finished.append(self._end(row))
                self.steps += 1
        except BadValueError as error:
            raise self._failure(error) from None
        if self._delays:
            for track in self._tracks.values():
                track.delay_rewards()

    def _begin(self, first_start: Any = None) -> None:
        rows, self._ended, self._is_lost = self._ended, [], False
        try:
            for row in rows:
                self._open_episodes(row)
                self._began[row] = self._time
            for _ in range(len(self._history) - (self._time - min(self._began))):
                self._history.popleft()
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

    def _end(self, row: int) -> Episode:
        self._over[row] = True
        self._ended.append(row)
        total, length = float(self._track.totals[row]), self._time - self._began[row]
        figures = self._track.figures
        if not (figures.kinds or self.events):
            return Episode(total, length)
        return Episode(total, length, None, with_zeros(figures.of_episode(row), self.events))

    def abandon(self) -> list[Episode]:
        episodes = [self._end(row) for row in self._rows if not self._over[row]]
        self._ended, self._is_lost = [*self._rows], True
        return episodes

    @property
    def is_between_episodes(self) -> bool:
        return len(self._ended) == self.num_envs

    def ending(self) -> Any:
        return tuple(track.fingerprints()[0] for track in self._tracks.values())

    def settled_state(self) -> bytes | None:
        seed = episode_seed(self._seed, 0, int(self._numbers[0]), self._evaluation)
        return settled_state(self.pool.envs[0], seed) if isinstance(self.pool, InProcess) else None

    def lent(self, seed: int) -> Source:
        options = self._lending(seed) | {"num_envs": 1, "metadata": self._metadata}
        return type(self)(self.pool, self.seats, None, **options)

    def render(self) -> Any:
        return self.pool.render()

    def close(self) -> None:
        self.pool.close()

    def _marks(self) -> list[Any]:
        self._lengths[...] = self._time - np.array(self._began)
        return super()._marks()

    def _log(self) -> Any:
        # An episode that has just ended is logged too: its replay shows whether the environment
        # carries anything from one episode to the next.
        history, start = [*self._history], self._time - len(self._history)
        if self._is_lost or min(self._began) < start:
            return None
        logs = (
            [each[r] for each in history[began - start :]] for r, began in enumerate(self._began)
        )
        seats = self.seats.items()
        return [[stack(s.action_space, self._of_seat(log, n)) for n, s in seats] for log in logs]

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
        self._began = [self._time + max(lengths) - length for length in lengths]
        for left in range(max(lengths), 0, -1):
            for track in self._tracks.values():
                track.turn_over()
            rows = [row for row in self._rows if lengths[row] >= left]
            if self._ended:
                raise ReplayError("the same seed and actions led somewhere else")
            taken = {row: self._next_action(row, logs[row]) for row in rows}
            actions = [taken.get(row, taken[rows[0]]) for row in self._rows]
            self._advance(rows, actions, self._tracks.get("", self), [])

    def _next_action(self, row: int, left: Mapping[str, Any]) -> Any:
        return next(left[""])

    def _start_over(self, state: Mapping[str, Any]) -> None:
        self.abandon()
        numbers = state["episodes"][: self.num_envs]
        self._numbers[: len(numbers)] = numbers
        for track in self._tracks.values():
            track.arrivals = []
