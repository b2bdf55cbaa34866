"""Compares a policy file with the trained policy."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlctl._nested import leaves
from rlctl._values import leaf_spaces
from rlctl.acting._actions import ActionList, legal
from rlctl.acting._parts import ActionParts
from rlctl.deploy._signature import Signature

TOLERANCE = 1e-5
_DRAWN = 16
_BATCH_SIZES = (1, 7, 33)
_EPISODE = 40  # steps that a policy with a state is given in a row, at each batch size


class MismatchError(Exception):
    """A file that gives other actions than the trained policy."""


def rows_to_check(signature: Signature, samples: Sequence[Any]) -> list[Tensor]:
    """A tensor for each input: the run's own observations, then some drawn from the space.

    The drawn ones reach what a short run never saw, and serve an agent that never took part.
    """
    policy, random = signature.policy, np.random.default_rng(0)
    real = [signature.flat(obs, *([] if mask is None else [mask])) for obs, mask in samples]
    actions: Any = policy.actions
    drawn = [
        _draw(space, signature.leaves[index].shape, [row[index].numpy() for row in real], random)
        for index, (_, space) in enumerate(leaf_spaces(signature.space))
    ]
    if policy.masked:
        mask = random.random((_DRAWN, actions.count)) < 0.5
        for row in mask:
            row[
                np.ravel(actions.random(random, None))[: getattr(actions, "choices", 1)].astype(int)
            ] = True
        drawn.append(mask)
    rows = [torch.cat(parts) for parts in zip(*real, map(torch.from_numpy, drawn), strict=True)]
    if policy.masked:
        rows[-1] = torch.from_numpy(actions._spread(rows[-1].numpy()))
    if policy.command is not None:
        shares = torch.from_numpy(random.uniform(0, 1.5, (2, len(rows[0]))))
        desired, horizon = (policy.command.reshape(2, 1) * shares).float()
        rows[len(signature.leaves) : len(signature.leaves)] = [desired, horizon.ceil()]
    if signature.state:
        rows.insert(len(signature.leaves), torch.zeros(len(rows[0]), *signature.state.shape))
    return rows


def _draw(space: Any, shape: tuple[int, ...], real: list[Any], random: np.random.Generator) -> Any:
    if np.dtype(space.dtype).kind == "f":
        # Near the real ones: far from them, rounding grows with the inputs and proves nothing.
        low, high = (np.min(real, axis=0), np.max(real, axis=0)) if real else (-1.0, 1.0)
        shares = random.random((_DRAWN, *shape))
        return np.clip(low + shares * (high - low), space.low, space.high).astype(space.dtype)
    if real and hasattr(space, "low"):
        return np.concatenate(real)[random.integers(len(real), size=_DRAWN)]
    space = copy.deepcopy(space)
    space.seed(int(random.integers(2**31)))
    count = _DRAWN * (shape[0] if len(shape) > len(space.shape) else 1)
    return np.array([space.sample() for _ in range(count)], space.dtype).reshape(_DRAWN, *shape)


def batch_of(rows: Sequence[Tensor], size: int, start: int = 0) -> list[Tensor]:
    chosen = (np.arange(size) + start) % len(rows[0])
    return [torch.from_numpy(tensor.numpy()[chosen]) for tensor in rows]


def check(
    function: Callable[..., Any], signature: Signature, rows: Sequence[Tensor], episode: Any = None
) -> None:
    """Every row goes through the file at each batch size. So does a real `episode`, by itself."""
    for size in _BATCH_SIZES:
        starts = range(0, max(len(rows[0]), _EPISODE * size * bool(signature.state)), size)
        _play(function, signature, (batch_of(rows, size, start) for start in starts))
    if episode and signature.state:
        obs, mask = episode
        actions: Any = signature.policy.actions
        masks = [] if mask is None else [torch.from_numpy(actions._spread(mask.numpy()))]
        states = torch.zeros(steps_in(episode), *signature.state.shape)
        steps = signature.flat(obs, states, *masks)
        _play(function, signature, (batch_of(steps, 1, step) for step in range(len(states))))


def steps_in(episode: Any) -> int:
    return len(next(leaves(episode, Tensor))) if episode else 0


def _play(
    function: Callable[..., Any], signature: Signature, steps: Iterable[list[Tensor]]
) -> None:
    """Both go on from the file's own state, so that rounding cannot add up to another episode."""
    state = None
    for number, tensors in enumerate(steps, 1):
        if state is not None:
            tensors[len(signature.leaves)] = state
        arguments = signature.nested(tensors)
        found, wanted = function(*arguments), signature.policy(*arguments)
        if not signature.state:
            _compare_actions(found, wanted, signature, arguments)
            continue
        (found, state), (wanted, right) = found, wanted
        is_same = _compare_actions(found, wanted, signature, arguments)
        # After a tie, the two states tell of different actions.
        kept = slice(None if is_same else signature.policy.recurrence.size)  # type: ignore[union-attr]
        fits = (state.dtype, state.shape) == (right.dtype, right.shape)
        if not (fits and torch.allclose(state[:, kept], right[:, kept], 1e-4, 10 * TOLERANCE)):
            raise MismatchError(f"at step {number} of an episode it gives another state")


def _compare_actions(found: Any, wanted: Any, signature: Signature, arguments: Any) -> bool:
    """Whether they are equal. If they differ by more than rounding, it raises."""
    pairs = [*zip(*map(signature.flat_action, (found, wanted)), strict=True)]
    size = len(pairs[0][1])
    for ours, right in pairs:
        if (ours.dtype, ours.shape) != (right.dtype, right.shape):
            raise MismatchError(
                f"for a batch of {size} it gives {ours.dtype} of shape {list(ours.shape)}, "
                f"not {right.dtype} of shape {list(right.shape)}"
            )
    differing = [pair for pair in pairs if not torch.equal(*pair)]
    if differing and not _is_rounding(found, signature, arguments):
        ours, right = differing[0]
        row = int((ours != right).reshape(size, -1).any(dim=1).int().argmax())
        raise MismatchError(
            f"in a batch of {size} it gives the action {ours[row].tolist()}, where the "
            f"trained policy gives {right[row].tolist()}"
        )
    return not differing


def _is_rounding(found: Any, signature: Signature, arguments: tuple[Any, ...]) -> bool:
    """Another runtime sums in another order, which moves a number a little and can break a tie."""
    policy, (obs, *extras) = signature.policy, arguments
    mask = policy._listed(extras.pop()) if policy.masked else None
    outputs, actions = policy._outputs(obs, *extras)[0], policy.actions
    if isinstance(actions, ActionList):
        scores, table = legal(outputs, mask), actions.table
        chosen = (found.reshape(len(found), 1, -1) == table.reshape(1, len(table), -1)).all(dim=2)
        return bool((_are_tied(scores.amax(dim=1, keepdim=True), scores) & chosen).any(dim=1).all())
    if isinstance(actions, ActionParts) and actions.choices:
        scores = legal(outputs[:, : actions.count], mask)
        best, chosen = actions._best(scores, None), actions._places_of(found)
        if not _are_tied(scores.gather(1, best), scores.gather(1, chosen)).all():
            return False
    # A range is -1 to 1 to the network, so its width is 2.
    margin = 2 * TOLERANCE * outputs.abs().clamp(min=1)
    ends = (signature.flat_action(actions(outputs + side * margin, mask)) for side in (-1, 1))
    kinds = (leaf for _, leaf in leaf_spaces(signature.action_space))
    return all(
        bool(((low.double() <= part.double()) & (part.double() <= high.double())).all())
        for leaf, part, low, high in zip(kinds, signature.flat_action(found), *ends, strict=True)
        if isinstance(leaf, spaces.Box)
    )


def _are_tied(best: Tensor, scores: Tensor) -> Tensor:
    return best - scores <= 8 * torch.finfo(scores.dtype).eps * best.abs().clamp(min=1)
