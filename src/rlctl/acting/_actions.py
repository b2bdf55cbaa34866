"""Between what a network gives and what an environment takes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from rlctl import _core
from rlctl._declaring import setting
from rlctl._errors import InputError, warn
from rlctl.envs import Step

MOST_ACTIONS = 4096
NONE_LEGAL = "action_mask allows no action of those that the agent chooses among."


@dataclass(frozen=True)
class ActionListSettings:
    """The settings that turn other actions into a list to choose from."""

    actions: tuple[Any, ...] = setting(
        (), "For Box or MultiDiscrete actions: those to choose among"
    )
    action_bins: int = setting(0, "Or a grid, with this many values along each dimension", low=0)


class UnsuitableActionsError(InputError):
    """An action space that the agent cannot use. Its parts let a caller name both."""

    def __init__(self, needs: str, space: Space[Any], advice: str) -> None:
        self.needs, self.space, self.advice = needs, _describe(space), advice
        super().__init__(f"This agent needs {needs}, and the actions are {self.space}.\n{advice}")


def _describe(space: Space[Any]) -> str:
    if not isinstance(space, spaces.Box):
        return str(space)
    low, high = (
        f"{b.flat[0]:g}" if (b == b.flat[0]).all() else str(b) for b in (space.low, space.high)
    )
    return f"Box({low}, {high}, {space.shape})"


def _require_bounds(space: spaces.Box) -> None:
    # Some environments write "no bound" as the largest float.
    if not space.is_bounded() or max(-float(space.low.min()), float(space.high.max())) > 1e30:
        raise UnsuitableActionsError(
            "bounded actions",
            space,
            "Give the environment's action_space a finite low and high, as Box(-1, 1, shape). "
            "If Gymnasium's ClipAction took them away, leave it out: rlctl keeps within them.",
        )


def select(values: Tensor, action: Tensor) -> Tensor:
    """Each row's value for its action: (batch, actions) and (batch,) give (batch,)."""
    return values.gather(1, action.unsqueeze(1)).squeeze(1)


def legal(scores: Tensor, mask: Tensor | None) -> Tensor:
    """The scores, with those of illegal actions at minus infinity."""
    return scores if mask is None else torch.where(mask.bool(), scores, -math.inf)


class ActionList(nn.Module):
    """A finite choice. Agents work with an index into it; as a module it takes their scores."""

    table: Tensor
    # Where each action's flag is in a mask, if masks follow the space and the list does not.
    places: Tensor | None
    _places: NDArray[np.int64] | None

    def __init__(self, space: Space[Any], actions: Sequence[Any] = (), bins: int = 0) -> None:
        super().__init__()
        values = _given(space, actions) if len(actions) else _all_of(space, bins)
        self.count = len(values)
        self.space = spaces.Discrete(self.count)
        self.values = values
        self._scalars = values.tolist() if isinstance(space, spaces.Discrete) else None
        self._is_range = self._scalars == [*range(self.count)]
        self.register_buffer("table", torch.from_numpy(values), persistent=False)
        self.register_buffer("places", None, persistent=False)
        self.mask_size = self.count  # of the masks that a policy takes
        self._env_space, self._places = space, None

    def _let_masks_follow_space(self) -> None:
        space = self._env_space
        if isinstance(space, spaces.Discrete) and self._scalars != _all_of(space, 0).tolist():
            self._places = self.values.astype(np.int64) - int(space.start)
            self.places, self.mask_size = torch.from_numpy(self._places), int(space.n)

    def _flagged(self) -> list[Any]:
        """The action that each flag of a policy's mask stands for."""
        return (self.values if self._places is None else _all_of(self._env_space, 0)).tolist()

    def _listed(self, mask: Any, rows: tuple[int, ...] = ()) -> NDArray[np.int8]:
        """A copy with one flag for each action of the list. None allows them all."""
        if mask is None:
            return np.ones(self.count, np.int8)
        flags = np.array(mask, np.int8)
        if flags.shape == (*rows, self.mask_size):
            return flags if self._places is None else flags.take(self._places, -1)
        if flags.shape != (*rows, self.count):
            space = "" if self.count == self.mask_size else f", of the space's {self.mask_size}"
            raise InputError(
                f"action_mask has shape {flags.shape[len(rows) :]}, and there are {self.count} "
                f"actions to choose among{space}."
            )
        return flags

    def _with_listed_masks(self, step: Step) -> Step:
        if self._places is None and step.mask.shape[1] == self.count:
            return step
        rows = step.rows.shape
        mask, next_mask = (self._listed(x, rows) != 0 for x in (step.mask, step.next_mask))
        if not mask.any(axis=1).all():
            raise InputError(NONE_LEGAL)
        next_mask[~next_mask.any(axis=1)] = True  # a target needs one to take its maximum
        return replace(step, mask=mask, next_mask=next_mask)

    def _spread(self, listed: NDArray[Any]) -> NDArray[Any]:
        """Masks of the list, as a policy takes them."""
        if self._places is None:
            return listed
        flags = np.zeros((*listed.shape[:-1], self.mask_size), listed.dtype)
        flags[..., self._places] = listed
        return flags

    def for_env(self, index: int) -> Any:
        return self._scalars[index] if self._scalars else np.array(self.values[index])

    def _for_envs(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        return indices if self._is_range else self.values[indices]

    def random(self, generator: np.random.Generator, mask: NDArray[Any] | None) -> int:
        if mask is None:
            return int(generator.random() * self.count)
        allowed = np.flatnonzero(mask)
        return int(allowed[int(generator.random() * len(allowed))])

    def forward(self, scores: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.table.index_select(0, legal(scores, mask).argmax(dim=1))


def _given(space: Any, actions: Sequence[Any]) -> NDArray[Any]:
    if len(actions) > MOST_ACTIONS:
        raise InputError(f"actions lists {len(actions):,}, and the limit is {MOST_ACTIONS:,}.")
    values = []
    for action in actions:
        try:
            exact = np.asarray(action, dtype=np.float64).reshape(space.shape)
            value = exact.astype(space.dtype)
            fits = (value.dtype.kind == "f" or (value == exact).all()) and space.contains(value)
        except (TypeError, ValueError):
            fits = False
        if not fits:
            raise InputError(f"actions lists {action}, which is not in {_describe(space)}.")
        values.append(value)
    return np.stack(values)


def _all_of(space: Any, bins: int) -> NDArray[Any]:
    if isinstance(space, spaces.Discrete):
        return np.arange(space.n, dtype=space.dtype) + space.start
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    elif isinstance(space, spaces.Box) and (bins or space.dtype.kind != "f"):
        _require_bounds(space)
        low, high = space.low, space.high
    else:
        advice = (
            "Try sac, td3 or ddpg; or choose among a grid of actions, with action-q or with "
            "--set action_bins=5."
            if isinstance(space, spaces.Box)
            else "Flatten them to one Discrete, MultiDiscrete or Box space with a wrapper."
        )
        raise UnsuitableActionsError("discrete actions", space, advice)
    if bins == 1:
        raise InputError("action_bins must be at least 2, for the two ends of the range.")
    whole = space.dtype.kind != "f"
    ranges = [(float(a), float(b)) for a, b in zip(low.flat, high.flat, strict=True)]
    counts = [min(int(b - a) + 1, bins or 2**63) if whole else bins for a, b in ranges]
    if (size := math.prod(counts)) > MOST_ACTIONS:
        written = f"{size:,}" if size < 10**18 else f"about 1e{int(math.log10(size))}"
        raise InputError(
            f"A grid over {_describe(space)} has {written} actions, and the limit is "
            f"{MOST_ACTIONS:,}. Lower action_bins, list the actions, or try sac."
        )
    if isinstance(space, spaces.MultiDiscrete) and size < math.prod(map(int, space.nvec.flat)):
        warn(
            f"action_bins={bins} leaves out some choices of {space}. action_bins=0 keeps them all."
        )
    axes = [np.linspace(a, b, count) for (a, b), count in zip(ranges, counts, strict=True)]
    grid = np.array(list(itertools.product(*axes))).reshape(size, *space.shape)
    return (grid.round() if whole else grid).astype(space.dtype)


class ActionRange(nn.Module):
    """A bounded Box. Agents work with flat vectors between -1 and 1, which this scales once."""

    bounds: Tensor

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        if not isinstance(space, spaces.Box):
            advice = "Try dqn, expected-sarsa, action-q or udrl."
            raise UnsuitableActionsError("continuous actions", space, advice)
        _require_bounds(space)
        self.size = math.prod(space.shape)
        self.space = spaces.Box(-1, 1, (self.size,), np.float32)
        self._shape, self._dtype = space.shape, np.dtype(space.dtype)
        self._tensor_dtype = torch.from_numpy(space.low.copy()).dtype
        low, high = (bound.ravel().astype(np.float64) for bound in (space.low, space.high))
        bounds = np.stack([(high + low) / 2, (high - low) / 2, low, high])
        # Wide enough to hold the bounds exactly, so that a clipped action is within them.
        bounds = bounds.astype(np.result_type(self._dtype, np.float32))
        self._bounds = bounds
        self.register_buffer("bounds", torch.from_numpy(bounds), persistent=False)

    def for_env(self, action: NDArray[np.float32]) -> NDArray[Any]:
        return self._for_envs(action)[0, ...]

    def _for_envs(self, actions: NDArray[np.float32]) -> NDArray[Any]:
        scaled = _core.scaled(actions, self._bounds, self._shape)
        if scaled.dtype is self._dtype:
            return scaled
        return (scaled if self._dtype.kind == "f" else scaled.round()).astype(self._dtype)

    def random(self, generator: np.random.Generator, mask: None = None) -> NDArray[np.float32]:
        return self._random_rows(generator, 1)[0]

    def _random_rows(self, generator: np.random.Generator, rows: int) -> NDArray[np.float32]:
        return 2 * generator.random((rows, self.size), dtype=np.float32) - 1

    def forward(self, action: Tensor, mask: None = None) -> Tensor:
        middle, radius, low, high = (self.bounds[row] for row in range(4))
        scaled = torch.minimum(torch.maximum(action * radius + middle, low), high)
        if self._dtype.kind != "f":
            scaled = scaled.round()
        return scaled.to(self._tensor_dtype).reshape(-1, *self._shape)
