"""Goal environments, which can say what any step would have paid for any goal."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rlctl._nested import map_leaves
from rlctl.buffers._goal_function import GoalFunction, GoalFunctionError
from rlctl.buffers._hindsight import ACHIEVED, DESIRED, has_goals

_LARGEST_ENTRY, _DEEPEST = 256, 3  # of an info, in numbers and in dicts

_REACHED = "goal_reached"

Function = Callable[[Any, Any, Any], Any]


class Goals:
    """A goal environment's functions, and the info of the latest step in each of its copies."""

    def __init__(self, reward: Function, terminated: Function | None) -> None:
        self.reward, self.terminated = reward, terminated
        self.infos: list[Any] = []

    def watch(self, track: Any) -> None:
        """Follows a source's `Track`, and tells it of success where the environment does not."""
        record, figures, seen = track.record, track.figures, track.step.next_obs
        infos = self.infos
        infos[:] = [{}] * len(track.step.rows)

        def recorded(row: int, outcome: Any) -> bool:
            has_ended = record(row, outcome)
            infos[row] = info = outcome[4] if isinstance(outcome[4], Mapping) else {}
            if has_ended and not {"is_success", "success"} & figures.kinds.keys():
                goals = map_leaves(itemgetter([row]), (seen[ACHIEVED], seen[DESIRED]), np.ndarray)
                figures.add(row, self._success(goals[0], goals[1], info))
            return has_ended

        track.record = recorded

    def _success(self, achieved: Any, desired: Any, info: Any) -> dict[str, bool]:
        """Whether it pays as the goal itself would. One that pays by distance does not say."""
        pay = GoalFunction(self.reward, "compute_reward").of_one
        try:
            paid = pay(achieved, desired, info)
            is_reached = paid == pay(desired, desired, info)
            is_exact = isinstance(achieved, np.ndarray) and achieved.dtype.kind != "f"
            if is_reached or is_exact or paid == pay(2 * achieved - desired, desired, info):
                return {_REACHED: is_reached}
        except (GoalFunctionError, TypeError, ValueError):  # Hindsight reports those.
            pass
        return {}


def goals_of(env: Any) -> Goals | None:
    is_vector = isinstance(env, VectorEnv)
    if not (is_vector or isinstance(env, Env)):
        return None
    if not has_goals(env.single_observation_space if is_vector else env.observation_space):
        return None
    if isinstance(env.unwrapped, SyncVectorEnv):
        env = env.unwrapped.envs[0]
    elif isinstance(env.unwrapped, AsyncVectorEnv):
        (env := env.unwrapped.env_fns[0]()).close()
    reward = _method(env, "compute_reward")
    return Goals(reward, _method(env, "compute_terminated")) if reward else None


def _method(env: Any, name: str) -> Function | None:
    """That of the outermost wrapper that has it."""
    while not callable(getattr(env, name, None)) and env is not env.unwrapped:
        env = env.env
    return method if callable(method := getattr(env, name, None)) else None


def with_equal_goals(space: Any) -> Any:
    """A buffer copies one goal over the other, so it keeps both in a type that holds either."""
    achieved, desired = space[ACHIEVED], space[DESIRED]
    if achieved.shape is None or achieved.shape != desired.shape or achieved.dtype == desired.dtype:
        return space
    kind: Any = np.promote_types(achieved.dtype, desired.dtype)
    either = spaces.Box(0, 1, achieved.shape, kind)
    return spaces.Dict([(k, either if k in (ACHIEVED, DESIRED) else x) for k, x in space.items()])


def small_arrays_in(info: Any, depth: int = 1) -> dict[Any, Any]:
    """Those of its entries that can be stored with a step, nested as they are."""
    found: dict[Any, Any] = {}
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if isinstance(value, Mapping) and depth < _DEEPEST:
            found[key] = small_arrays_in(value, depth + 1)
        elif _is_numeric(value) and np.size(value) <= _LARGEST_ENTRY:
            found[key] = np.asarray(value)[()]
    return found


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(np.isscalar(each) and _is_numeric(each) for each in value)
    return isinstance(value, int | float | np.ndarray | np.generic) and (
        np.asarray(value).dtype.kind in "biuf"
    )
