"""Whole episodes, ordered by their return."""

from typing import Any, Literal

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, NDArray

from rlctl import _core
from rlctl.buffers._batches import EpisodeBatch, zeroed
from rlctl.buffers._fields import (
    MAX_FRAMES,
    describe,
    native_seed,
    refuse_choice,
    stack_steps,
    whole_number,
)
from rlctl.buffers._stored import Stored, read_only

_EVICTIONS = ("worst", "oldest")
_WAYS = ("uniform", "length", "return")


class EpisodeBuffer(Stored, kind="EpisodeBuffer"):
    """Up to `max_episodes` episodes. When it is full, the `"worst"` or the `"oldest"` one goes."""

    max_episodes: int = read_only("max_episodes")
    observation_space: Space[Any] = read_only("observation_space")
    action_space: Space[Any] = read_only("action_space")
    evict: str = read_only("evict")
    frame_stack: int = read_only("frame_stack")

    _rebuilt = Stored._rebuilt | {"_obs", "_action"}
    _native: _core.Episodes

    def __init__(
        self,
        max_episodes: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        evict: Literal["worst", "oldest"] = "worst",
        seed: int | None = None,
        *,
        frame_stack: int = 1,
    ) -> None:
        if evict not in _EVICTIONS:
            refuse_choice("evict", evict, _EVICTIONS)
        self._settings = {
            "max_episodes": whole_number("max_episodes", max_episodes),
            "observation_space": observation_space,
            "action_space": action_space,
            "evict": evict,
            "frame_stack": whole_number("frame_stack", frame_stack, 1, MAX_FRAMES),
        }
        self._obs, self._action = describe(observation_space), describe(action_space)
        self._native = _core.Episodes(
            self._obs,
            self._action,
            self.max_episodes,
            evict == "oldest",
            self.frame_stack,
            native_seed(seed),
        )

    def __len__(self) -> int:
        """The number of episodes."""
        return self._native.size()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {len(self)} of {self.max_episodes} episodes>"

    @property
    def nbytes(self) -> int:
        """The memory that the stored episodes take."""
        return self._native.nbytes()

    @property
    def returns(self) -> NDArray[np.float64]:
        """Every episode's undiscounted return, highest first."""
        return self._native.best(self.max_episodes)[0]

    def best(self, k: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The returns and lengths of up to `k` episodes: the best first, then the newest."""
        return self._native.best(k)

    def add(self, observations: Any, actions: Any, rewards: ArrayLike) -> bool:
        """Store one episode, with one of each for every step. False if it is too bad to keep.

        For a Dict or Tuple space, pass a list of steps, or a dict or tuple of whole arrays.
        """
        return self._native.add(
            stack_steps("observations", self._obs, observations),
            stack_steps("actions", self._action, actions),
            rewards,
        )

    def empty_batch(self, batch_size: int) -> EpisodeBatch:
        """A batch of zeros, to pass to `sample` as `out` again and again."""
        return EpisodeBatch(*zeroed(self._native.sample(batch_size, None, 1.0, None)))

    def sample(
        self,
        batch_size: int,
        *,
        by: Literal["uniform", "length", "return"] = "uniform",
        temperature: float = 1.0,
        out: EpisodeBatch | None = None,
    ) -> EpisodeBatch:
        """Draw episodes, and one step of each uniformly.

        Episodes are equally likely, or in proportion to their length, or to
        `exp(return / temperature)`.
        """
        if by not in _WAYS:
            refuse_choice("by", by, _WAYS)
        fields = self._native.sample(batch_size, by, temperature, out)
        return EpisodeBatch(*fields) if out is None else out
