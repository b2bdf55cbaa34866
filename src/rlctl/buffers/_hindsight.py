"""Hindsight replay: batches whose goals are swapped for ones that were reached."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl._values import Path, leaf_spaces, pick, zeros
from rlctl.buffers._fields import describe, real_number, refuse_choice
from rlctl.buffers._goal_function import GoalFunction, Steps

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
STRATEGIES = ("future", "final", "episode")  # in the order of cpp/buffers/hindsight.h


def has_goals(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Dict) and {ACHIEVED, DESIRED} <= space.spaces.keys()


def has_swappable_goals(space: Any) -> bool:
    """Whether one can be copied over the other. Text is compared, so that keys' order counts."""
    return repr(describe(space[ACHIEVED])) == repr(describe(space[DESIRED]))


class Hindsight:
    """Pass one to `sample`, and a `share` of the batch gets goals that their episodes reached.

    The functions are a goal environment's, of (achieved_goal, desired_goal, info). They may take
    batches or single rows. `info` holds the buffer's extras. Without `compute_terminated`, endings
    stay as they were stored. The goal is that of a `future` step, the `final` one, or any of the
    `episode`.
    """

    def __init__(
        self,
        compute_reward: Callable[[Any, Any, Any], Any],
        compute_terminated: Callable[[Any, Any, Any], Any] | None = None,
        *,
        strategy: Literal["future", "final", "episode"] = "future",
        share: float = 0.8,
    ) -> None:
        if strategy not in STRATEGIES:
            refuse_choice("strategy", strategy, STRATEGIES)
        self._strategy, self._share = STRATEGIES.index(strategy), real_number("share", share, 0, 1)
        self._reward = GoalFunction(compute_reward, "compute_reward")
        self._keeps_rest = False  # of a stored reward, beyond what compute_reward explains
        self._pays_next_goal = False  # where the goal moves, and not that of the step's own obs
        self._ending = None
        if compute_terminated is not None:
            self._ending = GoalFunction(compute_terminated, "compute_terminated")

    def _info_in(self, extras: dict[str, Any], count: int) -> Callable[[], dict[str, Any]]:
        return lambda: extras

    def _judge(self, steps: Steps) -> tuple[NDArray[Any], NDArray[Any]]:
        """The reward of each, and whether its goal ends the episode."""
        rewards = self._reward(steps)
        return rewards, self._ending(steps) != 0 if self._ending else np.zeros(steps.size, bool)


class Questions:
    """The steps of a batch that a `Hindsight` is asked about. The extension fills the arrays."""

    def __init__(
        self, hindsight: Hindsight, buffer: Any, size: int, n_step: int, within: Path = ()
    ) -> None:
        """`within` leads to the Dict with the goals, where that is a part of the observation."""
        whole = buffer.observation_space
        if not has_goals(space := pick(whole, within)):
            raise ValueError(
                f"hindsight needs a Dict observation with {ACHIEVED} and {DESIRED}, not {space}"
            )
        self.goal = describe(space[ACHIEVED])
        if not has_swappable_goals(space):
            raise ValueError(
                f"hindsight needs goals of one shape and dtype, not {space[ACHIEVED]} and "
                f"{space[DESIRED]}"
            )
        starts = [path[: len(within) + 1] for path, _ in leaf_spaces(whole)]
        self.achieved_leaf = starts.index((*within, ACHIEVED))
        self.desired_leaf = starts.index((*within, DESIRED))
        self.strategy, self.share = hindsight._strategy, hindsight._share
        rows = 2 * size * n_step
        self.achieved, self.desired = (zeros(space[ACHIEVED], rows) for _ in range(2))
        self.extras = {name: zeros(x, rows) for name, x in buffer._settings["extras"].items()}
        self._hindsight, self.keeps_rest = hindsight, hindsight._keeps_rest
        self.pays_next_goal = hindsight._pays_next_goal

    def answer(self, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        info = self._hindsight._info_in(self.extras, count)
        return self._hindsight._judge(Steps(self.achieved, self.desired, info, count))
