"""An agent's replay buffer, with a batch of tensors that stay in place."""

import gc
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from rlctl import _core
from rlctl._errors import InputError
from rlctl._nested import leaves, map_leaves
from rlctl.buffers import PrioritizedReplayBuffer, ReplayBuffer
from rlctl.engine._shared import Shared
from rlctl.learning._agent import Agent
from rlctl.memories._reward_scale import RewardScale

_SMALLEST_PRIORITY = 1e-6
_LONGEST_AUTO_WINDOW = 3
_BYTES_WORTH_A_COLLECTION = 100e6


@dataclass(frozen=True)
class Batch:
    """Transitions for one update. `obs` and `next_obs` are features, ready for a network."""

    obs: Tensor
    action: Tensor  # an index into the list of actions, or a vector between -1 and 1
    reward: Tensor  # summed over n steps, and rescaled as reward_scale says
    next_obs: Tensor
    discount: Tensor  # gamma to the power of the steps taken; 0 after termination
    weight: Tensor
    mask: Tensor | None = None  # the legal actions, where the environment says
    next_mask: Tensor | None = None
    # These are there for an agent that asks for trajectories.
    probability: Tensor | None = None  # that the acting policy gave to `action`
    steps: Tensor | None = None
    next_action: Tensor | None = None
    has_next_action: Tensor | None = None


def stored_space(agent: Agent) -> Space[Any]:
    space = agent.task.observation_space
    count = getattr(agent.actions, "count", 0)
    return spaces.Tuple([space, spaces.MultiBinary(count)]) if agent.masked else space


class Staged:
    """A buffer's batch of arrays, and tensors that follow them."""

    def __init__(self, agent: Agent, arrays: Any, names: list[str]) -> None:
        self._agent = agent
        self.arrays = arrays
        fields = {name: getattr(arrays, name) for name in names}
        shared = map_leaves(lambda array: Shared(array, agent.device), fields, np.ndarray)
        self._tensors = map_leaves(lambda leaf: leaf.tensor, shared, Shared)
        self._apart = [leaf for leaf in leaves(shared, Shared) if leaf.apart]

    def upload(self) -> None:
        for leaf in self._apart:
            leaf.upload()

    def tensors(self) -> dict[str, Any]:
        """With observations turned into features and masks. Call it within a recorded function."""
        agent, tensors = self._agent, dict(self._tensors)
        for name in [name for name in ("obs", "next_obs") if name in tensors]:
            if agent.masked:
                tensors[name], mask = tensors[name]
                newest = mask[:, -1] if agent.settings.frame_stack > 1 else mask
                tensors[name.replace("obs", "mask")] = newest.bool()
            tensors[name] = agent.features(tensors[name])
        return tensors


class Replay:
    def __init__(self, agent: Agent, trajectories: bool) -> None:
        settings = agent.settings
        self._size, self._replace = settings.batch_size, settings.replace
        self.prioritized: bool = settings.prioritized
        if self.prioritized and not self._replace:
            raise InputError("prioritized replay samples with replacement. Set replace=true.")
        if settings.wait_until_full and not settings.buffer_size:
            raise InputError("wait_until_full needs a buffer that fills. Set buffer_size.")
        n_step = _LONGEST_AUTO_WINDOW if settings.n_step == "auto" else settings.n_step
        self._window = sys.maxsize  # as long as the buffer's, which a user may replace
        options = {"alpha": settings.priority_alpha} if self.prioritized else {}
        self.buffer: Any = (PrioritizedReplayBuffer if self.prioritized else ReplayBuffer)(
            (settings.buffer_size or None) if agent.task.trains else 1,
            stored_space(agent),
            agent.actions.space,
            n_step=n_step,
            gamma=settings.gamma,
            frame_stack=settings.frame_stack,
            num_envs=agent.task.streams,
            extras={"probability": spaces.Box(0, 1, ())} if trajectories else None,
            seed=int(agent.random.integers(2**63)),
            **options,
        )
        if self.buffer.nbytes > _BYTES_WORTH_A_COLLECTION:
            gc.collect()  # Agents are cycles, so earlier runs' buffers may still hold their memory.
        names = ["obs", "action", "reward", "next_obs", "discount", "weight"]
        names += ["steps", "next_action", "has_next_action", "extras"] * trajectories
        arrays = self.buffer.empty_batch(self._size, trajectory=trajectories)
        self._staged = Staged(agent, arrays, names)
        self._errors = Shared.zeros((self._size,), agent.device)
        self._unwritten: list[tuple[Any, Any]] = []
        self._scale: RewardScale | None = None
        if settings.reward_scale == "auto":
            self._scale = RewardScale(settings.gamma, n_step, agent.device)
        self._prepare_sampling()

    def sample(self, beta: float) -> None:
        if self.buffer is not self._sampled_buffer:
            self._prepare_sampling()
        if self._fill:
            self._fill(beta)
        elif self.prioritized:
            self.buffer.sample(self._size, beta=beta, out=self._staged.arrays)
        else:
            self.buffer.sample(self._size, replace=self._replace, out=self._staged.arrays)
        if self._errors.apart:
            self._staged.upload()

    def _limit_windows(self, steps: int) -> None:
        if steps != self._window:
            self._window = steps
            self._prepare_sampling()

    def _prepare_sampling(self) -> None:
        """A buffer of the user's own class is sampled through its own method."""
        self._sampled_buffer, self._fill = self.buffer, None
        if type(self.buffer) is (PrioritizedReplayBuffer if self.prioritized else ReplayBuffer):
            by = "priority" if self.prioritized else "transition"
            window = min(self._window, self.buffer.n_step)
            self._fill = self.buffer._sampler(self._staged.arrays, by, self._replace, window)

    def batch(self) -> Batch:
        tensors = self._staged.tensors()
        extras = tensors.pop("extras", {})
        if self._scale:
            tensors["reward"] = self._scale.rescaled(tensors["reward"], tensors["discount"])
        return Batch(**tensors, **extras)

    def _in_users_units(self, value: Tensor) -> Tensor:
        """A learned value, for the metrics."""
        return self._scale.in_users_units(value) if self._scale else value

    def mean(self, losses: Tensor, batch: Batch) -> Tensor:
        """The loss of a batch: with importance weights, and without any padding."""
        if not self._replace:
            return (losses * batch.weight).sum() / batch.weight.sum()
        return (losses * batch.weight if self.prioritized else losses).mean()

    @torch.no_grad()
    def prioritize(self, errors: Tensor) -> None:
        """Within an update: the size of each error becomes that transition's priority."""
        if self.prioritized:
            self._errors.tensor.copy_(errors.abs() + _SMALLEST_PRIORITY)

    def write_priorities(self, more_to_come: bool) -> None:
        """Within a round a GPU's priorities arrive one update late, so that it is never idle."""
        if not self._errors.apart:
            return self._write(self._staged.arrays.id, self._errors.array)
        self._unwritten.append((self._staged.arrays.id.copy(), self._errors.get_later()))
        while len(self._unwritten) > more_to_come:
            ids, read = self._unwritten.pop(0)
            self._write(ids, read())

    def _write(self, ids: Any, errors: Any) -> None:
        if _core.all_finite(errors):  # if not, the loss says so
            self.buffer.update_priorities(ids, errors)

    def state_dict(self) -> dict[str, Any]:
        scale = {"reward_scale": self._scale.state_dict()} if self._scale else {}
        return {"buffer": self.buffer, **scale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.buffer = state["buffer"]
        if self._scale:
            self._scale.load_state_dict(state["reward_scale"])
        self._prepare_sampling()
