"""rlctl's own wrappers, which give an environment, a vector or a team spaces that agents take."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from rlctl._values import leaf_spaces, nested_like, reader
from rlctl.envs._source import five_values, split_start
from rlctl.envs._team_wrappers import TeamWrapper


def observation_spaces(env: Any) -> list[Any]:
    """One for each seat."""
    if isinstance(env, VectorEnv):
        return [env.single_observation_space]
    if isinstance(env, gymnasium.Env):
        return [env.observation_space]
    return [env.observation_space(agent) for agent in env.possible_agents]


def is_sized(leaf: Any) -> bool:
    return isinstance(
        leaf, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    )


def drop_unsized(env: Any) -> Any:
    """Leaves out each part of the observation that has no fixed size, at any depth."""
    if isinstance(env, VectorEnv):
        return _SizedVector(env)
    if not isinstance(env, gymnasium.Env):
        return _SizedTeam(env)
    whole = env.observation_space
    keep = functools.partial(_sized_value, whole)
    return gymnasium.wrappers.TransformObservation(env, keep, _sized_space(whole))


def _kept(space: Any) -> list[Any]:
    keys = space.spaces if isinstance(space, spaces.Dict) else range(len(space))
    return [key for key in keys if any(is_sized(leaf) for _, leaf in leaf_spaces(space[key]))]


def _sized_space(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _sized_space(space[key])) for key in _kept(space)])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_sized_space(space[key]) for key in _kept(space)])
    return space


def _sized_value(space: Any, value: Any) -> Any:
    """A value that does not follow its space is left for the source, which says how."""
    if isinstance(space, spaces.Dict) and hasattr(value, "keys"):
        return {key: _sized_value(space[key], value[key]) for key in _kept(space) if key in value}
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple | list):
        return tuple(_sized_value(space[i], value[i]) for i in _kept(space) if i < len(value))
    return value


class _SizedVector(VectorWrapper):
    """`drop_unsized` for a vector environment."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self._keep = functools.partial(_sized_value, env.single_observation_space)
        self.single_observation_space = _sized_space(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, **options: Any) -> Any:
        obs, info = split_start(self.env.reset(**options))
        return self._keep(obs), info

    def step(self, actions: Any) -> Any:
        obs, *middle, info = five_values(self.env.step(actions))
        if isinstance(info, Mapping) and "final_obs" in info:
            info = {**info, "final_obs": [*map(self._keep, info["final_obs"])]}
        return self._keep(obs), *middle, info


class _SizedTeam(TeamWrapper):
    """`drop_unsized` for a team."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._wholes = {agent: env.observation_space(agent) for agent in env.possible_agents}

    def observation_space(self, agent: Any) -> Any:
        return _sized_space(self._wholes[agent])

    def reset(self, *arguments: Any, **options: Any) -> Any:
        seen, infos = split_start(self.env.reset(*arguments, **options))
        return self._keep(seen), infos

    def step(self, actions: Any) -> Any:
        seen, *rest = self.env.step(actions)
        return self._keep(seen), *rest

    def _keep(self, seen: Mapping[Any, Any]) -> dict[Any, Any]:
        return {agent: _sized_value(self._wholes.get(agent), obs) for agent, obs in seen.items()}


def flatten_action(env: Any) -> Any:
    """Takes one Box for all parts of the action. A number that stands for a choice is rounded."""
    if isinstance(env, VectorEnv):
        return _FlatVector(env)
    if not isinstance(env, gymnasium.Env):
        return _FlatTeam(env)
    flat = _Flat(env.action_space)
    return gymnasium.wrappers.TransformAction(env, flat.nested, flat.box)


def flat_box(space: Any) -> spaces.Box:
    """It holds whole numbers if every part does, so that a list of choices can cover it."""
    parts = [leaf for _, leaf in leaf_spaces(space)]
    floats = [leaf.dtype for leaf in parts if leaf.dtype.kind == "f"]
    dtype: Any = np.result_type(np.float32, *floats) if floats else np.int64
    ends = zip(*map(_ends, parts), strict=True)
    low, high = (np.concatenate([*map(np.ravel, side)]).astype(dtype) for side in ends)
    return spaces.Box(low, high, dtype=dtype)


def _ends(leaf: Any) -> tuple[Any, Any]:
    if isinstance(leaf, spaces.Box):
        return leaf.low, leaf.high
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape), np.ones(leaf.shape)
    return leaf.start, leaf.start + ((leaf.nvec if leaf.shape else leaf.n) - 1)


class _Flat:
    """An action space as one Box, and the way back."""

    def __init__(self, space: Any) -> None:
        reader(space, "the action")  # which refuses a part with no fixed size
        self._space, self.box = space, flat_box(space)
        self._parts = [(leaf, *_ends(leaf)) for _, leaf in leaf_spaces(space)]

    def nested(self, flat: Any) -> Any:
        """The environment's own action, for one flat action or for rows of them."""
        values, start = [], 0
        for leaf, low, high in self._parts:
            end = start + math.prod(leaf.shape)
            part, start = flat[..., start:end].reshape((*flat.shape[:-1], *leaf.shape)), end
            part = np.clip(part if leaf.dtype.kind == "f" else part.round(), low, high)
            is_int = isinstance(leaf, spaces.Discrete) and flat.ndim == 1
            values.append(int(part) if is_int else np.asarray(part, leaf.dtype))
        return nested_like(self._space, values)


class _FlatVector(VectorWrapper):
    """`flatten_action` for a vector environment."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self._flat = _Flat(env.single_action_space)
        self.single_action_space = self._flat.box
        self.action_space = batch_space(self._flat.box, env.num_envs)

    def step(self, actions: Any) -> Any:
        return self.env.step(self._flat.nested(actions))


class _FlatTeam(TeamWrapper):
    """`flatten_action` for a team."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._flats = {agent: _Flat(env.action_space(agent)) for agent in env.possible_agents}

    def action_space(self, agent: Any) -> Any:
        return self._flats[agent].box

    def step(self, actions: Mapping[Any, Any]) -> Any:
        return self.env.step({agent: self._flats[agent].nested(x) for agent, x in actions.items()})
