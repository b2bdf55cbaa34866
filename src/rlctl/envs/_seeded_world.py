"""Worlds whose environments rlctl builds, so that it seeds and replays each episode by itself."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from rlctl.envs._global_random import seeded_reset
from rlctl.envs._source import LOG_LIMIT, ReplayError, Source
from rlctl.envs._streams import Driver, Seat, SoloStream, Stream
from rlctl.envs._values import BadValueError, unstack


class Pool(Protocol):
    """Environments that are called by index. Results come in the order of the request."""

    def reset(self, seeds: Mapping[int, int]) -> Iterable[Any]: ...
    def step(self, actions: Mapping[int, Any]) -> Iterable[Any]: ...
    def render(self) -> Any: ...
    def close(self) -> None: ...


class LocalPool:
    """Results are made one at a time, so each is copied before another environment runs."""

    def __init__(self, envs: Sequence[Any]) -> None:
        self.envs = envs

    def reset(self, seeds: Mapping[int, int]) -> Iterable[Any]:
        return (seeded_reset(self.envs[index], seed) for index, seed in seeds.items())

    def step(self, actions: Mapping[int, Any]) -> Iterable[Any]:
        return (self.envs[index].step(action) for index, action in actions.items())

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            env.close()


class SeededWorld(Source):
    """An episode that has ended is reset only at the next step, so it can still be asked about."""

    def __init__(
        self, pool: Pool, seats: dict[str, Seat], first_start: Any, **options: Any
    ) -> None:
        """`first_start` is what the first environment's reset returned, if it has been reset."""
        super().__init__(seats, **options)
        self._pool = pool
        try:
            if first_start is not None:
                self._streams[0].begin(first_start, keep_log=not self._evaluation)
            self._begin([stream for stream in self._streams if stream.over])
        except BadValueError as error:
            raise self._failure(error) from None

    def step(self, drivers: Mapping[str, Driver]) -> int:
        try:
            if ended := [stream for stream in self._streams if stream.over]:
                self._begin(ended)
            self._advance(self._streams, drivers)
        except BadValueError as error:
            raise self._failure(error) from None
        return self.streams

    def render(self) -> Any:
        return self._pool.render()

    def close(self) -> None:
        self._pool.close()

    def _begin(self, streams: Sequence[Stream]) -> None:
        starts = self._pool.reset({stream.index: self._next_seed(stream) for stream in streams})
        for stream, start in zip(streams, starts, strict=True):
            stream.begin(start, keep_log=not self._evaluation)

    def _advance(self, streams: Sequence[Stream], drivers: Mapping[str, Driver]) -> None:
        outcomes = self._pool.step({stream.index: stream.choose(drivers) for stream in streams})
        for stream, outcome in zip(streams, outcomes, strict=True):
            stream.absorb(drivers, outcome)
            self._steps += 1
            if stream.over:
                self.finished.append(stream.episode())
            if stream.length > LOG_LIMIT:
                stream.drop_log()

    def _log(self) -> Any:
        # An episode that has just ended is logged too: its replay shows whether the environment
        # carries anything from one episode to the next.
        if not all(stream.has_log for stream in self._streams):
            return None
        return [[p.logged_actions() for p in stream.players.values()] for stream in self._streams]

    def _replay(self, state: Mapping[str, Any]) -> None:
        drivers = {
            name: _Replayer([unstack(seat.action_space, logs[place]) for logs in state["log"]])
            for place, (name, seat) in enumerate(self.seats.items())
        }
        # A fresh source already stands at the start of episode 0.
        later = [stream for stream in self._streams if state["episodes"][stream.index] > 0]
        for stream in later:
            stream.number = state["episodes"][stream.index] - 1
        self._begin(later)
        lengths = [marks[0] for marks in state["marks"]]
        while behind := [s for s in self._streams if s.length < lengths[s.index] and not s.over]:
            self._advance(behind, drivers)


class SingleWorld(SeededWorld):
    """One agent in one environment: `SeededWorld.step` with its loops and layers taken out."""

    def __init__(self, pool: LocalPool, seats: dict[str, Seat], **options: Any) -> None:
        super().__init__(pool, seats, **options)
        (stream,) = self._streams
        assert isinstance(stream, SoloStream)
        self._stream = stream
        self._player = stream.player
        self._env = pool.envs[0]

    def step(self, drivers: Mapping[str, Driver]) -> int:
        stream, player, driver = self._stream, self._player, drivers[""]
        try:
            if stream.over:
                self._begin(self._streams)
            ended = player.observe(driver, self._env.step(player.act(driver)))
        except BadValueError as error:
            raise self._failure(error) from None
        self._steps += 1
        stream.length += 1
        if ended:
            stream.over = True
            self.finished.append(stream.episode())
        if stream.length > LOG_LIMIT:
            player.log = None
        return 1


class _Replayer:
    """A driver that takes the logged actions of each stream again."""

    def __init__(self, logs: Sequence[list[Any]]) -> None:
        self._logs = [iter(log) for log in logs]

    def act(self, obs: Any, action_mask: Any, stream: int) -> Any:
        for action in self._logs[stream]:
            return action
        raise ReplayError("an agent stayed for longer than it had before")

    def observe(self, *_: Any) -> None:
        pass
