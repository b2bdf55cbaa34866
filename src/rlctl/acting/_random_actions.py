"""Random legal actions for a seat that no agent plays yet."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from rlctl._errors import InputError
from rlctl._masks import choice_sizes, has_few_combinations
from rlctl._values import unstack
from rlctl.acting._actions import NONE_LEGAL, ActionList
from rlctl.acting._parts import ActionParts
from rlctl.envs import Source, Step


def random_chooser(
    source: Source, name: str, listed: Any, generator: np.random.Generator
) -> Callable[[Step], Any]:
    """`listed` is the setting `actions`."""
    seat, num_envs = source.seats[name], source.num_envs
    space = seat.action_space
    is_nested, is_masked = space.shape is None, seat.masked and bool(choice_sizes(space))
    is_listed = not is_nested and len(listed)
    is_few = isinstance(space, spaces.Discrete) or has_few_combinations(space)
    if is_masked and not is_listed and (not is_few or source.has_masks_by_choice(name)):
        parts = ActionParts(space)
        return lambda step: [
            parts.for_env(parts.random(generator, x)) for x in parts._with_listed_masks(step).mask
        ]
    if is_listed or is_masked:
        choices = ActionList(space, listed)
        choices._let_masks_follow_space()
        return lambda step: _among(choices, step, generator)
    rows = batch_space(copy.deepcopy(space), num_envs)
    rows.seed(int(generator.integers(2**31)))
    if is_nested:
        return lambda step: unstack(space, rows.sample())[: len(step.rows)]
    return lambda step: rows.sample()[: len(step.rows)].astype(space.dtype)


def _among(choices: ActionList, step: Step, generator: np.random.Generator) -> Any:
    draws = 1 + generator.random((len(step.rows), choices.count))
    if step.mask is not None:
        draws *= choices._listed(step.mask, step.rows.shape)
        if not draws.any(axis=1).all():
            raise InputError(NONE_LEGAL)
    return choices.values[draws.argmax(axis=1)]
