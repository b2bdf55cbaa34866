"""An action mask that comes as a part of the observation, or from a method, copied into `info`."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper

from rlctl._masks import choice_sizes
from rlctl._values import MASK_KEY, leaf_spaces
from rlctl.envs._source import as_info, five_values, has_mask, split_start


def holds_mask(parts: Any) -> bool:
    """Whether an observation, or its space, is PettingZoo's pair of what is seen and a mask."""
    return isinstance(parts, Mapping | spaces.Dict) and set(parts) == {"observation", MASK_KEY}


def carries_mask(seen: Any, actions: Any) -> bool:
    """Whether these observations are PettingZoo's pair, or have a mask that fits the actions."""
    if not isinstance(seen, spaces.Dict) or MASK_KEY not in seen.spaces:
        return False
    flags = sum(math.prod(leaf.shape) for _, leaf in leaf_spaces(seen[MASK_KEY]) if leaf.shape)
    return holds_mask(seen) or flags == sum(choice_sizes(actions)) > 0


def with_mask_in_info(env: Any) -> Any:
    """The observation stays whole, and a mask that `info` has already wins."""
    if isinstance(env, VectorEnv):
        is_needed = carries_mask(env.single_observation_space, env.single_action_space)
        return _VectorMasks(env) if is_needed else env
    if carries_mask(env.observation_space, env.action_space):
        return _Masks(env)
    fits = choice_sizes(env.action_space) and env.unwrapped.action_space == env.action_space
    method = env.has_wrapper_attr("action_masks") and env.get_wrapper_attr("action_masks")
    return _AskedMasks(env, method) if fits and callable(method) else env


def _joined(obs: Any, info: Any, rows: bool = False) -> dict[Any, Any]:
    info = as_info(info, "the info")
    if has_mask(info) or not hasattr(obs, "keys") or MASK_KEY not in obs:
        return info
    mask = obs[MASK_KEY]
    if rows and isinstance(mask, tuple):  # a table for each part of a MultiDiscrete action
        mask = [*zip(*mask, strict=True)]
    return info | {MASK_KEY: mask}


class _Masks(gymnasium.Wrapper):
    """Copies the mask of one environment."""

    def reset(self, **options: Any) -> Any:
        obs, info = split_start(self.env.reset(**options))
        return obs, _joined(obs, info)

    def step(self, action: Any) -> Any:
        obs, *middle, info = five_values(self.env.step(action))
        return obs, *middle, _joined(obs, info)


class _AskedMasks(gymnasium.Wrapper):
    """Calls `action_masks()`, which is how environments for sb3-contrib give theirs."""

    def __init__(self, env: gymnasium.Env, ask: Any) -> None:
        super().__init__(env)
        self._ask = ask

    def reset(self, **options: Any) -> Any:
        obs, info = split_start(self.env.reset(**options))
        return obs, self._with_mask(info)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = five_values(self.env.step(action))
        is_over = terminated is True or terminated is np.True_
        return obs, reward, terminated, truncated, info if is_over else self._with_mask(info)

    def _with_mask(self, info: Any) -> dict[Any, Any]:
        info = as_info(info, "the info")
        return info if has_mask(info) else info | {MASK_KEY: self._ask()}


class _VectorMasks(VectorWrapper):
    """Copies the masks of a vector, and those of its final observations."""

    def reset(self, **options: Any) -> Any:
        obs, info = split_start(self.env.reset(**options))
        return obs, _joined(obs, info, rows=True)

    def step(self, actions: Any) -> Any:
        obs, *middle, info = five_values(self.env.step(actions))
        info = _joined(obs, info, rows=True)
        if "final_obs" in info and not has_mask(final := info.get("final_info", {})):
            masks = [_joined(each, None).get(MASK_KEY) for each in info["final_obs"]]
            info["final_info"] = {**final, MASK_KEY: masks}
        return obs, *middle, info
