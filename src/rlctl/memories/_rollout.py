"""A memory of the latest steps, which an on-policy agent learns from and then forgets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rlctl import _core
from rlctl._nested import leaves, map_leaves
from rlctl._values import zeros
from rlctl.engine._shared import Shared
from rlctl.envs import Step
from rlctl.memories._histories import Pieces, recalled
from rlctl.memories._horizon import Horizon
from rlctl.memories._return_scale import ReturnScale, standardised
from rlctl.memories._spec import MemorySpec

_FIGURES = ("log_probability", "advantage", "target")


@dataclass(frozen=True)
class Minibatch:
    """Steps of a rollout, for one update. `obs` are features, ready for a network."""

    obs: Tensor
    action: Tensor  # as it was drawn, before any clipping
    log_probability: Tensor  # that the acting policy gave to it
    advantage: Tensor
    target: Tensor  # what the critic should give
    mask: Tensor | None = None


class Rollout:
    """Transitions in the order in which they came. Environments may take unequal turns.

    Observations come with their frames stacked. `batch` is a part of a recorded update.
    """

    def __init__(self, spec: MemorySpec, settings: Any) -> None:
        self._spec, self._settings, self._count = spec, settings, 0
        self.steps = 0  # of the environments, each of which has a row for every seat that shares it
        self._random = np.random.default_rng(spec.seed)
        self._scale = ReturnScale() if settings.reward_scale == "auto" else None
        self._horizon = Horizon(spec.num_envs) if settings.gamma == "auto" else None
        # Of the action that awaits its outcome in each environment.
        self.log_probabilities = np.zeros(spec.num_envs, np.float32)
        rows = settings.batch_size if spec.trains else 1
        arrays = self._empty(rows, ("obs", "action", "mask", "starts", *_FIGURES))
        self._shared = map_leaves(lambda array: Shared(array, spec.device), arrays, np.ndarray)
        self._apart = [each for each in leaves(self._shared, Shared) if each.apart]
        self._batch_arrays = arrays
        self._make_room(settings.rollout_steps + spec.num_envs if spec.trains else 1)

    def __len__(self) -> int:
        return self._count

    def _empty(self, rows: int, names: tuple[str, ...]) -> dict[str, Any]:
        spec, frames = self._spec, self._spec.features.frames
        kinds = {"stream": np.int64, "reward": np.float64, "terminated": bool, "truncated": bool}

        def column(name: str) -> Any:
            if name.endswith("obs"):
                obs = zeros(spec.features.space, rows, *(frames,) * (frames > 1))
                return (obs, zeros(spec.state_space, rows)) if spec.recurrence else obs
            if name == "starts":
                return np.ones(rows, bool) if spec.recurrence else None
            if name == "mask":
                return np.ones((rows, spec.mask_size), bool) if spec.mask_size else None
            if name == "action":
                return zeros(spec.action_space, rows)
            return np.zeros(rows, kinds.get(name, np.float32))

        return {name: column(name) for name in names}

    def _make_room(self, rows: int) -> None:
        kept = ("stream", "action", "log_probability", "reward", "terminated", "truncated")
        kept += ("obs", "next_obs", "mask")  # type: ignore[assignment]
        needed = rows * sum(array.nbytes for array in _arrays(self._empty(1, kept)))
        if needed > _core.memory_limit():
            raise MemoryError(f"A rollout of {rows:,} steps needs {needed / 1e9:,.1f} GB of memory")
        columns = self._empty(rows, kept)
        self._write = _core.column_writer(_arrays(columns))
        if self._count:
            self._write(0, self._count, _arrays(self._filled()))
        self._columns, self._room = columns, rows
        self._is_flat = self._spec.features.space.shape is not None and not self._spec.recurrence
        self._estimates = self._empty(rows, ("advantage", "target", "starts"))
        table, batch = columns | self._estimates, self._batch_arrays
        self._gather = _core.column_gatherer(_arrays([table[n] for n in batch]), _arrays(batch))
        self._gather_obs, self._gather_next = (
            _core.column_gatherer(_arrays(columns[name]), _arrays(batch["obs"]))
            for name in ("obs", "next_obs")
        )

    def _filled(self) -> dict[str, Any]:
        return map_leaves(lambda array: array[: self._count], self._columns, np.ndarray)

    def add(self, step: Step, actions: NDArray[Any]) -> None:
        first, count = self._count, len(step.rows)
        if first + count > self._room:  # as for several seats, or when updates wait
            self._make_room(2 * (first + count))
        drawn = step.rows, actions, self.log_probabilities.take(step.rows)
        seen = (step.obs, step.next_obs, step.mask)
        values = *drawn, step.reward, step.terminated, step.truncated
        self._write(first, count, (*values, *(seen if self._is_flat else _arrays(seen))))
        self._count, self.steps = first + count, self.steps + step.count
        if self._horizon:
            self._horizon.add(step)

    def cut_episodes(self) -> None:
        """Those under way will not go on, so each ends as at a time limit."""
        steps = self._filled()
        ended = steps["terminated"] | steps["truncated"]
        steps["truncated"] |= _core.successors(steps["stream"], ended) < 0
        if self._horizon:
            self._horizon.restart()

    def estimate(self, critic: Callable[[], Tensor]) -> dict[str, float]:
        """Finds advantages and targets. `critic` values the observations of `batch`.

        Returns the mean value, the share of the returns' variance that values explain, and gamma.
        """
        settings, steps, scale = self._settings, self._filled(), self._scale
        terminated = steps["terminated"]
        gamma = self._horizon.gamma if self._horizon else settings.gamma
        if scale:
            rewards = scale.tamed(steps["reward"], terminated, gamma)
        else:
            rewards = steps["reward"] * settings.reward_scale
        successors = _core.successors(steps["stream"], terminated | steps["truncated"])
        if self._spec.recurrence:
            self._pieces = Pieces(steps["stream"], successors, settings.sequence_length)
            self._estimates["starts"][: self._count] = self._pieces.starts
            self._batch_arrays["starts"][...] = True  # A stored state is exact until an update.
        unfinished = np.flatnonzero((successors < 0) & ~terminated)
        values = self._values(critic, self._gather_obs, np.arange(self._count))
        next_values = np.where(terminated, 0, values[successors])
        next_values[unfinished] = self._values(critic, self._gather_next, unfinished)
        advantages = _core.advantages(
            rewards, values, next_values, successors, gamma, settings.gae_lambda
        )
        returns = values + advantages
        explained = 1 - advantages.var() / returns.var() if returns.var() else 0
        targets = scale.targets(returns) if scale else returns
        if settings.normalize_advantage:
            level = np.abs(returns).max()
            advantages = standardised(advantages - advantages.mean(), advantages.std(), level)
        elif scale:
            advantages = standardised(advantages, scale.spread, scale.mean)
        self._estimates["advantage"][: self._count] = advantages
        self._estimates["target"][: self._count] = targets
        return {"value": float(values.mean()), "explained": float(explained), "gamma": gamma}

    def _values(self, critic: Callable[[], Tensor], gather: Any, places: Any) -> NDArray[Any]:
        size = self._settings.batch_size
        outputs = np.zeros(len(places) + size)
        for first in range(0, len(places), size):
            gather(places, first)
            for each in self._apart:
                each.upload()
            outputs[first : first + size] = critic().cpu().numpy()
        outputs = outputs[: len(places)]
        return self._scale.values(outputs) if self._scale else outputs

    def minibatches(self, epochs: int) -> Iterator[None]:
        """Fills `batch` with each in turn. Every epoch has its own order.

        All have one size, so a remainder of under half of that is left out of an epoch, and a
        larger one is filled up from the epoch's start.
        """
        size = self._settings.batch_size
        for _ in range(epochs):
            if self._spec.recurrence:
                places = self._pieces.shuffled(self._random)
            else:
                places = _core.shuffled(self._count, int(self._random.integers(2**63)))
            for first in range(0, max(self._count - size // 2, 1), size):
                self._gather(places, first)
                for each in self._apart:
                    each.upload()
                yield

    def batch(self) -> Minibatch:
        tensors = map_leaves(lambda each: each.tensor, self._shared, Shared)
        obs, starts = tensors.pop("obs"), tensors.pop("starts")
        if not (layer := self._spec.recurrence):
            return Minibatch(self._spec.features(obs), **tensors)
        now = self._spec.features(obs[0])
        memory = recalled(layer, now, obs[1], starts, self._settings.sequence_length)
        return Minibatch(layer.joined(now, memory), **tensors)

    def clear(self) -> None:
        self._count = self.steps = 0

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "columns": _arrays(self._filled()),
            "log_probabilities": self.log_probabilities,
            "random": self._random.bit_generator.state,
            **({"scale": self._scale.state_dict()} if self._scale else {}),
            **({"horizon": self._horizon.state_dict()} if self._horizon else {}),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count, count = 0, len(state["columns"][0])
        if count > self._room:
            self._make_room(count)
        self._write(0, count, [np.asarray(array) for array in state["columns"]])
        self._count, self.log_probabilities[...] = count, state["log_probabilities"]
        self.steps, self._random.bit_generator.state = state["steps"], state["random"]
        if self._scale:
            self._scale.load_state_dict(state["scale"])
        if self._horizon:
            self._horizon.load_state_dict(state["horizon"])


def _arrays(nesting: Any) -> list[NDArray[Any]]:
    return [*leaves(nesting, np.ndarray)]
