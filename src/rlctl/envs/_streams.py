"""The episode under way in one environment: who plays, what they saw, and what they did."""

import hashlib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl._errors import RlctlWarning
from rlctl._nested import leaves
from rlctl.envs._values import (
    LARGEST_REWARD,
    BadValueError,
    read_mask,
    read_reward,
    reader,
    stack,
)

MASK_KEY = "action_mask"
Mask = NDArray[np.bool_] | None


class Driver(Protocol):
    """Whatever chooses one agent's actions, and hears what came of them."""

    def act(self, obs: Any, action_mask: Mask, stream: int, /) -> Any: ...

    def observe(
        self,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        next_action_mask: Mask,
        stream: int,
        /,
    ) -> None: ...


@dataclass(frozen=True)
class Seat:
    """What an environment asks of one of its agents."""

    observation_space: Space
    action_space: Space
    masked: bool = False
    treatments: tuple[Any, ...] = ()  # of the observation's parts, once a run has settled them


@dataclass(frozen=True)
class Episode:
    """`total` is the return; for a team, the mean over the agents that took part."""

    total: float
    length: int
    by_agent: dict[str, float] | None = None


class Player:
    """One seat in one stream. Every value that enters or leaves a driver is checked here."""

    def __init__(self, name: str, seat: Seat, stream: int, delay_reward: bool) -> None:
        self.seat = seat
        self._masked = seat.masked
        self._stream = stream
        self._delay_reward = delay_reward
        self._whose = f"{name}'s" if name else "the"
        self._read_obs = reader(seat.observation_space, f"{self._whose} observation")
        self._read_action = reader(seat.action_space, f"{self._whose} action")
        discrete = isinstance(seat.action_space, spaces.Discrete)
        self._mask_size = int(seat.action_space.n) if discrete else None  # type: ignore[attr-defined]
        self._warned_of_mask = False
        self.clear(keep_log=False)

    def clear(self, keep_log: bool) -> None:
        self.obs: Any = None
        self.mask: Mask = None
        self.total = 0.0
        self._paid = 0.0
        self.log: list[Any] | None = [] if keep_log else None

    def enter(self, obs: Any, info: Any) -> None:
        self.obs = self._read_obs(obs)
        self.mask = self._read_mask(info, ended=False) if self._masked else None

    def act(self, driver: Driver) -> Any:
        action = driver.act(self.obs, self.mask, self._stream)
        if self.log is not None:
            self.log.append(action)
        return self._read_action(action)  # A copy, since an environment may clip it in place.

    def observe(self, driver: Driver, outcome: tuple[Any, ...]) -> bool:
        """Pass on what Gymnasium's `step` returns. True if it ends this agent's episode."""
        try:
            obs, reward, terminated, truncated, info = outcome
        except (TypeError, ValueError):
            raise _bad_step(outcome) from None
        self.obs = obs = self._read_obs(obs)
        if type(reward) is not float or not abs(reward) < LARGEST_REWARD:
            reward = read_reward(reward, f"{self._whose} reward")
        self.total += reward
        ended = False
        if terminated is not False or truncated is not False:
            if type(truncated) is dict:  # Swapped with info, it would end every episode at once.
                raise _bad_step(outcome)
            terminated, truncated = bool(terminated), bool(truncated)
            ended = terminated or truncated
        if self._delay_reward:
            reward = self.total - self._paid if ended else 0.0
            self._paid += reward
        if self._masked:
            self.mask = self._read_mask(info, ended)
        elif info and MASK_KEY in info:
            self._warn_of_late_mask()
        driver.observe(reward, obs, terminated, truncated, self.mask, self._stream)
        return ended

    def logged_actions(self) -> Any:
        return stack(self.seat.action_space, self.log or [])

    def fingerprint(self) -> str:
        """Differs if a replay ends anywhere but here."""
        digest = hashlib.sha256(repr(self.total).encode())
        for leaf in leaves((self.obs, self.mask), (np.ndarray, int)):
            digest.update(np.asarray(leaf).tobytes())
        return digest.hexdigest()

    def _read_mask(self, info: Any, ended: bool) -> Mask:
        given = info.get(MASK_KEY) if info else None
        field = f"{self._whose} {MASK_KEY}"
        if given is not None:
            mask = read_mask(given, self._mask_size, field)
            self._mask_size = len(mask)
            if np.count_nonzero(mask):
                return mask
            if not ended:
                raise BadValueError(f"{field} allows no action, though the episode goes on")
        if self._mask_size is None:
            raise BadValueError(f"{field} is missing")
        return np.ones(self._mask_size, dtype=bool)

    def _warn_of_late_mask(self) -> None:
        if not self._warned_of_mask:
            self._warned_of_mask = True
            warnings.warn(
                f"The {MASK_KEY} from step() is ignored, because reset() gave none. "
                "Put it in the info of both.",
                RlctlWarning,
                stacklevel=1,
            )


class Stream(ABC):
    """The episodes of one environment. It never calls the environment, which may be remote."""

    def __init__(self, index: int, seats: Mapping[str, Seat], delay_reward: bool) -> None:
        self.index = index
        self.players = {
            name: Player(name, seat, index, delay_reward) for name, seat in seats.items()
        }
        self.number = -1
        self.length = 0
        self.over = True

    def begin(self, start: Any, keep_log: bool) -> None:
        """Start the next episode from what `reset` returned."""
        self.number += 1
        self.length = 0
        self.over = False
        for player in self.players.values():
            player.clear(keep_log)
        self._seat_players(start)

    def drop_log(self) -> None:
        for player in self.players.values():
            player.log = None

    @property
    def has_log(self) -> bool:
        return all(player.log is not None for player in self.players.values())

    def fingerprints(self) -> list[str]:
        return [player.fingerprint() for player in self.players.values()]

    @abstractmethod
    def _seat_players(self, start: Any) -> None: ...

    @abstractmethod
    def choose(self, drivers: Mapping[str, Driver]) -> Any:
        """The argument for the environment's `step`."""

    @abstractmethod
    def absorb(self, drivers: Mapping[str, Driver], outcome: Any) -> None:
        """Take in what the environment's `step` returned."""

    @abstractmethod
    def episode(self) -> Episode: ...


class SoloStream(Stream):
    def __init__(self, index: int, seats: Mapping[str, Seat], delay_reward: bool) -> None:
        super().__init__(index, seats, delay_reward)
        self.player = self.players[""]

    def _seat_players(self, start: Any) -> None:
        self.player.enter(*split_start(start))

    def choose(self, drivers: Mapping[str, Driver]) -> Any:
        return self.player.act(drivers[""])

    def absorb(self, drivers: Mapping[str, Driver], outcome: Any) -> None:
        self.over = self.player.observe(drivers[""], outcome)
        self.length += 1

    def episode(self) -> Episode:
        return Episode(self.player.total, self.length)


class TeamStream(Stream):
    """Takes the results of `Team`, which are keyed by seat."""

    def _seat_players(self, start: Any) -> None:
        if not start:
            raise BadValueError("reset() left no agent in env.agents")
        self._live: list[str] = []
        self._admit(start)

    def choose(self, drivers: Mapping[str, Driver]) -> Any:
        return {name: self.players[name].act(drivers[name]) for name in self._live}

    def absorb(self, drivers: Mapping[str, Driver], outcome: Any) -> None:
        results, arrivals = outcome
        self._live = [
            name
            for name in self._live
            if not self.players[name].observe(drivers[name], results[name])
        ]
        self._admit(arrivals)
        self.over = not self._live
        self.length += 1

    def episode(self) -> Episode:
        returns = {name: p.total for name, p in self.players.items() if p.obs is not None}
        return Episode(sum(returns.values()) / len(returns), self.length, returns)

    def _admit(self, arrivals: Mapping[str, tuple[Any, Any]]) -> None:
        for name, (obs, info) in arrivals.items():
            self.players[name].enter(obs, info)
            self._live.append(name)


def split_start(start: Any) -> tuple[Any, Mapping[Any, Any]]:
    if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], Mapping)):
        raise BadValueError("reset() did not return (observation, info)")
    return start


def _bad_step(outcome: Any) -> BadValueError:
    wanted = "step() did not return (observation, reward, terminated, truncated, info)"
    if isinstance(outcome, tuple) and len(outcome) == 4:
        return BadValueError(f"{wanted}. Gym's done is now two flags: the end, and the time limit")
    return BadValueError(wanted)


def has_mask(info: Any) -> bool:
    return bool(info) and info.get(MASK_KEY) is not None
