"""Goal environments, which can say what any step would have paid for any goal."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import takewhile
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import Env, ObservationWrapper, RewardWrapper, spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rlctl._nested import map_leaves
from rlctl.buffers._goal_function import GoalFunction, GoalFunctionError, Steps
from rlctl.buffers._hindsight import ACHIEVED, DESIRED, has_goals
from rlctl.envs._figures import SUCCESS

_LARGEST_ENTRY, _DEEPEST = 256, 3  # of an info, in numbers and in dicts

_REACHED = "goal_reached"
_CHANGING = (ObservationWrapper, RewardWrapper, wrappers.NormalizeReward)

Function = Callable[[Any, Any, Any], Any]


class Goals:
    """A goal environment's functions, and the info of the latest step in each of its copies."""

    def __init__(self, reward: Function, terminated: Function | None, changed_by: str = "") -> None:
        """`changed_by` names a wrapper around their owner that changes observations or rewards."""
        self.reward, self.terminated, self.changed_by = reward, terminated, changed_by
        self.infos: list[Any] = []

    def watch(self, track: Any) -> None:
        """Follows a source's `Track`, and tells it of success where the environment does not."""
        record, figures, seen = track.record, track.figures, track.step.next_obs
        self.infos = [{}] * len(track.step.rows)
        infos = self.infos

        def recorded(row: int, outcome: Any) -> bool:
            has_ended = record(row, outcome)
            infos[row] = info = outcome[4] if isinstance(outcome[4], Mapping) else {}
            if has_ended and figures.kinds.keys().isdisjoint(SUCCESS):
                goals = map_leaves(itemgetter([row]), (seen[ACHIEVED], seen[DESIRED]), np.ndarray)
                figures.add(row, self._success(goals[0], goals[1], info))
            return has_ended

        track.record = recorded

    def _success(self, achieved: Any, desired: Any, info: Any) -> dict[str, bool]:
        """Whether it pays as the goal itself would. One that pays by distance does not say."""
        pay = partial(GoalFunction(self.reward, "compute_reward").with_info, info)
        steps = Steps(achieved, desired, dict, 1)
        try:
            if self.changed_by or fault_of(pay, steps)[0]:
                return {}
            paid = pay(steps)
            is_reached = bool(paid == pay(steps._replace(achieved=desired)))
            is_exact = isinstance(achieved, np.ndarray) and achieved.dtype.kind != "f"
            if (
                is_reached
                or is_exact
                or paid == pay(steps._replace(achieved=2 * achieved - desired))
            ):
                return {_REACHED: is_reached}
        except (GoalFunctionError, TypeError):  # Hindsight reports those.
            pass
        return {}


def fault_of(pay: Callable[[Steps], Any], steps: Steps) -> tuple[str, bool]:
    """Why `compute_reward` cannot judge other goals, and whether other steps need not be tried."""
    paid, others = pay(steps), [pay(steps._replace(achieved=steps.desired))]
    if not np.array_equal(pay(steps), paid):
        return "compute_reward gives different answers to one question", True
    for move in (np.zeros_like, np.ones_like, lambda goal: goal + 100):
        if any((found != paid).any() for found in others):
            break
        with suppress(GoalFunctionError):  # as for a goal that cannot be
            others.append(pay(steps._replace(achieved=map_leaves(move, steps.desired, np.ndarray))))
    is_heeded = any((found != paid).any() for found in others)
    return "compute_reward does not go by the goals that it is given" * (not is_heeded), False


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
    layers = [env]
    while layers[-1] is not env.unwrapped:
        layers.append(layers[-1].env)
    reward, terminated = (
        next(filter(callable, (getattr(layer, name, None) for layer in layers)), None)
        for name in ("compute_reward", "compute_terminated")
    )
    around = takewhile(lambda layer: not callable(getattr(layer, "compute_reward", None)), layers)
    changing = [type(x).__name__ for x in around if isinstance(x, _CHANGING)]
    return Goals(reward, terminated, *changing[:1]) if reward else None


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
