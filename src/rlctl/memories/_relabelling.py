"""Hindsight in a run, where real steps show how far the environment's functions tell the truth."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl._errors import InputError, RunError, number, warn
from rlctl.buffers._goal_function import GoalFunction, GoalFunctionError, Steps
from rlctl.buffers._hindsight import ACHIEVED, DESIRED, Hindsight
from rlctl.envs import Step
from rlctl.envs._goals import Goals
from rlctl.memories._kept_info import KeptInfo

_INFO = "info"
_CHECKED_AT_FIRST, _CHECK_EVERY = 100, 97  # steps; a prime meets every part of an episode
_MOST_REWARDS = 32  # whose first step is checked too


class Relabelling(Hindsight):
    """Keeps the info that the functions read, and whatever else the steps pay.

    Without `compute_terminated`, a sparse reward's goal ends an episode until a step shows that
    it does not.
    """

    def __init__(self, goals: Goals, settings: Any) -> None:
        strategy, share = settings.hindsight_goal, settings.hindsight_share
        super().__init__(goals.reward, goals.terminated, strategy=strategy, share=share)
        self.is_on, self._goals, self._is_required = True, goals, settings.hindsight is True
        self._factor = 1 if settings.reward_scale == "auto" else settings.reward_scale
        self._info, self._steps = KeptInfo(), 0
        self._paid: set[float] = set()
        self._prize: float | None = None  # the reward that ends an episode

    @property
    def mode(self) -> tuple[bool, ...]:
        """A sampler holds for as long as this stays the same."""
        return self.is_on, self._keeps_rest, self._steps > 0

    def begin(self, step: Step, is_our_buffer: bool) -> dict[str, Space[Any]]:
        """At the first step, the extras that the buffer needs."""
        if self._steps or not self.is_on:
            return {}
        if not is_our_buffer:
            return self._give_up("the agent has a buffer of its own")
        self._info.fit_to(self._goals.infos[step.rows[0]])
        missed = self._asked(step, step.obs[DESIRED], self._packed(step))
        reached = missed._replace(desired=missed.achieved)
        try:
            self._reward.row_by_row(missed)
            self._prize = float(self._reward.row_by_row(reached)[0])
            self._try_ending(missed, reached)
        except GoalFunctionError as error:
            return self._give_up(str(error))
        if not any(function.reads_info for function in self._functions):
            self._info = KeptInfo()
            return {}
        return {_INFO: spaces.Box(-np.inf, np.inf, (self._info.width,), np.float64)}

    def _try_ending(self, *cases: Steps) -> None:
        try:
            for steps in cases if self._ending else ():
                self._ending.row_by_row(steps)  # type: ignore[union-attr]
        except GoalFunctionError as error:
            if not isinstance(error.__cause__, NotImplementedError):  # as a base class leaves it
                raise
            self._ending = None

    def _give_up(self, reason: str) -> dict[str, Space[Any]]:
        if self._is_required:
            raise InputError(f"hindsight cannot be used, because {reason}. Set hindsight=false.")
        warn(f"The run does without hindsight, because {reason}.")
        self.is_on, self._info = False, KeptInfo()
        return {}

    @property
    def _functions(self) -> list[GoalFunction]:
        return [self._reward, *filter(None, [self._ending])]

    def add(self, step: Step) -> dict[str, Any]:
        """The extras to store with it."""
        if not self.is_on:
            return {}
        self._steps += 1
        packed, rewards = self._packed(step), step.reward.tolist()
        is_new = len(self._paid) < _MOST_REWARDS and not self._paid.issuperset(rewards)
        if is_new:
            self._paid.update(rewards)
        if self._prize is not None and not self._ending:
            goes_on = (
                self._prize in rewards and not step.terminated[step.reward == self._prize].all()
            )
            if goes_on or len(self._paid - {self._prize}) > 1:
                self._prize = None
        is_due = self._steps <= _CHECKED_AT_FIRST or not self._steps % _CHECK_EVERY
        if (is_new or is_due or step.last) and not self._keeps_rest:
            self._check(step, packed)
        return {} if packed is None else {_INFO: packed}

    def _packed(self, step: Step) -> NDArray[np.float64] | None:
        if not self._info.width:
            return None
        return self._info.packed([self._goals.infos[row] for row in step.rows.tolist()])

    def _asked(self, step: Step, goal: Any, packed: Any) -> Steps:
        info = {} if packed is None else self._info.unpacked(packed)
        return Steps(step.next_obs[ACHIEVED], goal, info, len(step.rows))

    def _check(self, step: Step, packed: Any) -> None:
        """Where the goal moves on, either observation may have the one that was paid for."""
        differs = np.ones(len(step.rows), bool)
        for obs in (step.obs, step.next_obs):
            found = self._answer(self._reward.row_by_row, self._asked(step, obs[DESIRED], packed))
            differs &= abs(found - step.reward) > 1e-5 + 1e-4 * abs(found)
            if not differs.any():
                return
        self._keeps_rest, row = True, differs.argmax()
        warn(
            f"A step paid {number(step.reward[row])} where compute_reward gives "
            f"{number(found[row])}. Hindsight adds such a difference to the reward of any goal, "
            "which is right for a cost. If a wrapper rescales rewards, give it a compute_reward."
        )

    def _info_in(self, extras: dict[str, Any], count: int) -> dict[str, Any]:
        return self._info.unpacked(extras[_INFO][:count]) if self._info.width else {}

    def _judge(self, steps: Steps) -> tuple[NDArray[Any], NDArray[Any]]:
        rewards, ends = self._answer(super()._judge, steps)
        if not self._ending and self._prize is not None:
            ends = rewards == self._prize
        return rewards if self._factor == 1 else rewards * self._factor, ends

    def _answer(self, ask: Any, steps: Steps) -> Any:
        advice = "Mend that, or train with --set hindsight=false."
        try:
            found = ask(steps)
        except GoalFunctionError as error:
            kept = " Only the numbers of an info are kept." * bool(self._info.width)
            raise RunError(f"{error}.{kept} {advice}") from error.__cause__
        reads = self._reward.reads_info or (self._ending and self._ending.reads_info)
        if reads and not self._info.width:
            raise RunError(
                "The environment's goal functions read info now, and did not at the first step, "
                "so none was kept. Have them read it in every call."
            )
        return found

    def state_dict(self) -> dict[str, Any]:
        return {
            "flags": [self.is_on, self._keeps_rest],
            "steps": self._steps,
            "paid": sorted(self._paid),
            "prize": self._prize,
            "info": self._info.state_dict(),
            "functions": [function.state_dict() for function in self._functions],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.is_on, self._keeps_rest = state["flags"]
        self._steps, self._paid, self._prize = state["steps"], set(state["paid"]), state["prize"]
        self._info.load_state_dict(state["info"])
        self._ending = self._ending if len(state["functions"]) > 1 else None
        for function, saved in zip(self._functions, state["functions"], strict=False):
            function.load_state_dict(saved)
