"""Circular replay, uniform or prioritized."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal

from gymnasium import Space
from numpy.typing import ArrayLike

from rlctl import _core
from rlctl.buffers._batches import Batch, SequenceBatch, zeroed
from rlctl.buffers._fields import (
    MAX_ENVS,
    MAX_FRAMES,
    describe,
    native_seed,
    real_number,
    refuse_choice,
    whole_number,
)
from rlctl.buffers._hindsight import Hindsight, Questions
from rlctl.buffers._stored import Stored, read_only

_UNIFORM_WAYS = ("transition", "episode")
_ALL_WAYS = ("priority", *_UNIFORM_WAYS)
_ADD_PARAMETERS = ("self", "obs", "action", "reward", "next_obs", "terminated", "truncated", "env")


class ReplayBuffer(Stored, kind="ReplayBuffer"):
    """The latest `capacity` transitions of `num_envs` environments, or all if that is None.

    Each observation is stored once, in its space's dtype. Windows of `n_step` steps and stacks of
    `frame_stack` frames are put together when they are sampled. `extras` maps names to the spaces
    of further values to keep with each transition. Threads may share a buffer.
    """

    capacity: int | None = read_only("capacity")
    observation_space: Space[Any] = read_only("observation_space")
    action_space: Space[Any] = read_only("action_space")
    n_step: int = read_only("n_step")
    gamma: float = read_only("gamma")
    frame_stack: int = read_only("frame_stack")
    num_envs: int = read_only("num_envs")

    _rebuilt = Stored._rebuilt | {"_add", "add", "_priority_power"}
    _native: _core.Replay
    _priority_power: float | None = None

    def __init__(
        self,
        capacity: int | None,
        observation_space: Space[Any],
        action_space: Space[Any],
        n_step: int = 1,
        gamma: float = 0.99,
        frame_stack: int = 1,
        num_envs: int = 1,
        extras: Mapping[str, Space[Any]] | None = None,
        seed: int | None = None,
    ) -> None:
        self._settings = {
            "capacity": None if capacity is None else whole_number("capacity", capacity),
            "observation_space": observation_space,
            "action_space": action_space,
            "n_step": whole_number("n_step", n_step),
            "gamma": real_number("gamma", gamma, 0, 1),
            "frame_stack": whole_number("frame_stack", frame_stack, 1, MAX_FRAMES),
            "num_envs": whole_number("num_envs", num_envs, 1, MAX_ENVS),
            "extras": _checked_extras(extras),
        }
        self._native = _core.Replay(
            describe(observation_space),
            describe(action_space),
            {name: describe(space) for name, space in self._settings["extras"].items()},
            self.capacity,
            self.num_envs,
            self.frame_stack,
            self.n_step,
            self.gamma,
            self._priority_power,
            native_seed(seed),
        )
        self._add = self._native.adder()
        if type(self).add is _ADD:
            # Going through the method below would double the cost of an add.
            vars(self)["add"] = self._add

    def __len__(self) -> int:
        return self._native.size()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {len(self)} transitions, capacity {self.capacity}>"

    @property
    def nbytes(self) -> int:
        """The memory that the buffer has reserved. The system provides it as the buffer fills."""
        return self._native.nbytes()

    def add(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        *,
        env: int | None = None,
        **extras: Any,
    ) -> None:
        """Store a copy of one transition.

        With `num_envs > 1` each value has a leading axis of that length, unless `env` names the one
        environment that took this step. An `obs` that differs from that environment's last
        `next_obs` starts a new episode.
        """
        self._add(obs, action, reward, next_obs, terminated, truncated, env=env, **extras)

    def discard_unfinished(self, env: int | None = None) -> int:
        """Remove the running episode of `env`, or of all. Returns how many transitions went."""
        return self._native.discard_unfinished(env)

    def empty_batch(self, batch_size: int, *, trajectory: bool = False) -> Batch:
        """A batch of zeros, to pass to `sample` as `out` again and again."""
        fields = self._native.sample(batch_size, None, None, True, 0, trajectory, None)
        return Batch(*zeroed(fields))

    def empty_sequences(self, batch_size: int, length: int) -> SequenceBatch:
        """A batch of zeros, to pass to `sample_sequences` as `out` again and again."""
        fields = self._native.sample(batch_size, _length(length), None, True, 0, False, None)
        return SequenceBatch(*zeroed(fields))

    def sample(
        self,
        batch_size: int,
        *,
        by: Literal["transition", "episode"] = "transition",
        replace: bool = True,
        trajectory: bool = False,
        out: Batch | None = None,
        hindsight: Hindsight | None = None,
    ) -> Batch:
        """Draw transitions uniformly, or `by="episode"` an episode and then a step of it.

        With `replace=False` nothing is drawn twice, and if too few are stored the batch is padded
        with copies at weight 0. `trajectory` adds `steps`, `next_action` and `has_next_action`.
        `hindsight` gives a share of the batch other goals.
        """
        if by not in _UNIFORM_WAYS:
            refuse_choice("by", by, _UNIFORM_WAYS)
        if hindsight is not None:
            return self._in_hindsight(hindsight, batch_size, by, replace, 0.0, trajectory, out)
        fields = self._native.sample(batch_size, None, by, replace, 0.0, trajectory, out)
        return Batch(*fields) if out is None else out

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        by: Literal["transition", "episode"] = "transition",
        replace: bool = True,
        out: SequenceBatch | None = None,
    ) -> SequenceBatch:
        """Draw first steps as `sample` does, and follow each for up to `length` steps."""
        if by not in _UNIFORM_WAYS:
            refuse_choice("by", by, _UNIFORM_WAYS)
        fields = self._native.sample(batch_size, _length(length), by, replace, 0.0, False, out)
        return SequenceBatch(*fields) if out is None else out

    def _in_hindsight(
        self,
        hindsight: Hindsight,
        size: int,
        by: str,
        replace: bool,
        beta: float,
        trajectory: bool,
        out: Batch | None,
    ) -> Batch:
        if not isinstance(hindsight, Hindsight):
            raise TypeError(f"hindsight must be a rlctl.buffers.Hindsight, not {hindsight!r}")
        size = whole_number("batch_size", size)
        out = self.empty_batch(size, trajectory=trajectory) if out is None else out
        goals = Questions(hindsight, self, size, self.n_step)
        self._native.sampler(size, by, replace, out, self.n_step, goals, None)(beta)
        return out

    def _sampler(
        self,
        out: Batch,
        by: str,
        replace: bool,
        n_step: int,
        goals: Questions | None = None,
        histories: Any = None,
    ) -> Callable[[float], None]:
        """A function of beta that samples into the arrays that `out` and the last two have now.

        Its windows are no longer than `n_step`, nor than the buffer's own.
        """
        return self._native.sampler(len(out.reward), by, replace, out, n_step, goals, histories)


_ADD = ReplayBuffer.add


class PrioritizedReplayBuffer(ReplayBuffer, kind="PrioritizedReplayBuffer"):
    """A replay buffer that draws a transition in proportion to its priority to the power `alpha`.

    A new transition gets the highest priority so far, which starts at 1.
    """

    alpha: float = read_only("alpha")

    def __init__(
        self,
        capacity: int | None,
        observation_space: Space[Any],
        action_space: Space[Any],
        alpha: float = 0.6,
        n_step: int = 1,
        gamma: float = 0.99,
        frame_stack: int = 1,
        num_envs: int = 1,
        extras: Mapping[str, Space[Any]] | None = None,
        seed: int | None = None,
    ) -> None:
        self._priority_power = real_number("alpha", alpha, 0, 100)
        options = n_step, gamma, frame_stack, num_envs, extras, seed
        ReplayBuffer.__init__(self, capacity, observation_space, action_space, *options)
        self._settings["alpha"] = self._priority_power

    def sample(
        self,
        batch_size: int,
        beta: float = 0.4,
        *,
        by: Literal["priority", "transition", "episode"] = "priority",
        replace: bool = True,
        trajectory: bool = False,
        out: Batch | None = None,
        hindsight: Hindsight | None = None,
    ) -> Batch:
        """Draw one transition from each of `batch_size` equal parts of the total priority.

        `weight` is the probability to the power `-beta`, divided by the batch's largest. The other
        values of `by` ignore priorities, as in `ReplayBuffer.sample`.
        """
        if by not in _ALL_WAYS:
            refuse_choice("by", by, _ALL_WAYS)
        if hindsight is not None:
            return self._in_hindsight(hindsight, batch_size, by, replace, beta, trajectory, out)
        fields = self._native.sample(batch_size, None, by, replace, beta, trajectory, out)
        return Batch(*fields) if out is None else out

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        beta: float = 0.4,
        *,
        by: Literal["priority", "transition", "episode"] = "priority",
        replace: bool = True,
        out: SequenceBatch | None = None,
    ) -> SequenceBatch:
        """Draw first steps as `sample` does, and follow each for up to `length` steps."""
        if by not in _ALL_WAYS:
            refuse_choice("by", by, _ALL_WAYS)
        fields = self._native.sample(batch_size, _length(length), by, replace, beta, False, out)
        return SequenceBatch(*fields) if out is None else out

    def update_priorities(self, ids: ArrayLike, priorities: ArrayLike) -> None:
        """Set priorities, such as absolute TD errors. Ids that are no longer stored are ignored."""
        self._native.update_priorities(ids, priorities)


def _length(length: int) -> int:
    return whole_number("length", length)  # To the extension, None means no sequences.


def _checked_extras(extras: Mapping[str, Space[Any]] | None) -> dict[str, Space[Any]]:
    if extras is None:
        return {}
    if not isinstance(extras, Mapping) or not all(isinstance(name, str) for name in extras):
        raise TypeError(f"extras must map names to Gymnasium spaces, not be {extras!r}")
    for name in _ADD_PARAMETERS:
        if name in set(extras):
            raise ValueError(f"an extra cannot be called {name!r}: add() has that parameter")
    return {sys.intern(str(name)): space for name, space in extras.items()}
