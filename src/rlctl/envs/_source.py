"""What every kind of source shares: seeds, finished episodes, and resuming by replay."""

import hashlib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

from rlctl._errors import InputError, RlctlWarning, RunError
from rlctl.envs._global_random import global_random_state, set_global_random_state
from rlctl.envs._streams import Driver, Episode, Seat, SoloStream, Stream, TeamStream
from rlctl.envs._values import BadValueError

# The most steps whose actions are kept for a replay. It bounds memory and the time to resume.
LOG_LIMIT = 100_000
# 2 has the keys of 1. What it changes is how some Atari games are played: see _atari.py.
STATE_VERSION = 2


class ReplayError(Exception):
    """Why an episode cannot be brought back."""


def episode_seed(seed: int, stream: int, episode: int, evaluation: bool) -> int:
    """Each stream counts up from a hashed start, so it never repeats and rarely meets another."""
    start = hashlib.sha256(f"{seed} {stream} {evaluation}".encode()).digest()
    # Some environments hand their seed to a 32-bit signed integer.
    return (int.from_bytes(start[:4], "little") + episode) % 2**31


class Source(ABC):
    """Steps one or more environments for a driver in each seat."""

    def __init__(
        self,
        seats: dict[str, Seat],
        *,
        streams: int,
        seed: int,
        evaluation: bool,
        delay_reward: bool,
        metadata: Mapping[str, Any],
    ) -> None:
        self.seats = seats
        self.streams = streams
        self.finished: list[Episode] = []
        self.deterministic = False
        self.render_fps = float(metadata.get("render_fps") or 30)
        self.borrowed = ExitStack()
        self._seed = seed
        self._evaluation = evaluation
        self._steps = 0
        kind = SoloStream if "" in seats else TeamStream
        self._streams: list[Stream] = [kind(i, seats, delay_reward) for i in range(streams)]

    @abstractmethod
    def step(self, drivers: Mapping[str, Driver]) -> int:
        """Step every environment once. Returns the number of environment steps made."""

    @abstractmethod
    def render(self) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...

    def report(self) -> dict[str, Any]:
        """What the environment has to add about the episode that has just ended."""
        return {}

    def series(self) -> dict[str, list[float]]:
        """Quantities at each step of that episode, for a plot."""
        return {}

    def latest_observations(self) -> list[tuple[str, Any]]:
        """What each agent in each environment saw last, with the name of its seat."""
        players = (item for stream in self._streams for item in stream.players.items())
        return [(name, player.obs) for name, player in players if player.obs is not None]

    def abandon_episode(self) -> Episode:
        """Drop the first stream's episode. The next step starts another; drivers are not told."""
        stream = self._streams[0]
        stream.over = True
        stream.drop_log()
        return stream.episode()

    def state(self) -> dict[str, Any]:
        """JSON values and arrays, from which `restore` rebuilds the episodes under way."""
        return {
            "version": STATE_VERSION,
            "steps": self._steps,
            "episodes": [stream.number for stream in self._streams],
            "marks": self._marks(),
            "log": self._log(),
            "global_random": global_random_state(),
        }

    def restore(self, state: Mapping[str, Any]) -> bool:
        """Replay to `state` in a fresh source. Where that fails, warn and start new episodes."""
        if state.get("version") not in range(1, STATE_VERSION + 1):
            raise InputError("The environment's state was saved by a newer rlctl. Upgrade rlctl.")
        try:
            if len(state["episodes"]) != self.streams:
                raise ReplayError("the number of environments has changed")
            if state["log"] is None:
                raise ReplayError(f"it outgrew the log of {LOG_LIMIT:,} steps")
            self._replay(state)
            if self._marks() != state["marks"]:
                raise ReplayError("the same seed and actions led somewhere else")
            exact = True
        # An environment that has strayed may well reject a logged action. An error that has
        # another cause comes back in the new episode.
        except Exception as error:
            reason = error if isinstance(error, ReplayError) else f"its replay raised {error!r}"
            warnings.warn(
                f"The episode under way cannot be restored: {reason}. A new one starts, so this "
                "run will differ from one that never stopped.",
                RlctlWarning,
                stacklevel=2,
            )
            self._start_over(state)
            exact = False
        self._steps = state["steps"]
        if "global_random" in state:
            set_global_random_state(state["global_random"])
        self.finished.clear()
        return exact

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.borrowed:
            self.close()

    @abstractmethod
    def _log(self) -> Any:
        """What `_replay` needs, or None past the limit."""

    @abstractmethod
    def _replay(self, state: Mapping[str, Any]) -> None: ...

    def _start_over(self, state: Mapping[str, Any]) -> None:
        for stream, number in zip(self._streams, state["episodes"], strict=False):
            stream.number = number
        for stream in self._streams:
            stream.over = True
            stream.drop_log()

    def _marks(self) -> list[Any]:
        return [[stream.length, stream.over, *stream.fingerprints()] for stream in self._streams]

    def _next_seed(self, stream: Stream) -> int:
        return episode_seed(self._seed, stream.index, stream.number + 1, self._evaluation)

    def _failure(self, error: BadValueError) -> RunError:
        phase = " of evaluation" if self._evaluation else ""
        return RunError(f"At step {self._steps + 1:,}{phase}, {error}.")
