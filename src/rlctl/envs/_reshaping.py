"""rlctl's own wrapper, which leaves out the parts of observations that have no fixed size."""

import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from rlctl._values import leaf_spaces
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
        return (_SizedGame if hasattr(env, "agent_iter") else _SizedTeam)(env)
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


class _SizedGame(_SizedTeam):
    """`drop_unsized` for a game of turns."""

    def reset(self, *arguments: Any, **options: Any) -> Any:
        return self.env.reset(*arguments, **options)

    def step(self, actions: Any) -> Any:
        return self.env.step(actions)

    def observe(self, agent: Any) -> Any:
        return _sized_value(self._wholes.get(agent), self.env.observe(agent))

    def last(self) -> tuple[Any, ...]:
        obs, *rest = self.env.last()
        return _sized_value(self._wholes.get(self.env.agent_selection), obs), *rest
