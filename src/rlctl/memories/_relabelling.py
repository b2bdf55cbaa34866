"""Hindsight in a run, where real steps show how far the environment's functions tell the truth."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlctl._errors import InputError, RunError, number, warn
from rlctl._nested import leaves
from rlctl.buffers._goal_function import GoalFunction, GoalFunctionError, Steps
from rlctl.buffers._hindsight import ACHIEVED, DESIRED, Hindsight
from rlctl.envs import Step
from rlctl.envs._goals import Goals, fault_of
from rlctl.memories._goal_endings import GoalEndings
from rlctl.memories._kept_info import KeptInfo

_INFO = "info"
_CHECKED_AT_FIRST, _CHECK_EVERY = 100, 97  # steps; a prime meets every part of an episode


def do_without(reason: str, is_required: bool) -> None:
    if is_required:
        raise InputError(f"hindsight cannot be used, because {reason}. Set hindsight=false.")
    warn(f"The run does without hindsight, because {reason}.")


class Relabelling(Hindsight):
    """Keeps the info that the functions read, and learns what they leave unsaid."""

    def __init__(self, goals: Goals, settings: Any) -> None:
        strategy, share = settings.hindsight_goal, settings.hindsight_share
        super().__init__(goals.reward, goals.terminated, strategy=strategy, share=share)
        self._goals, self._is_required = goals, settings.hindsight is True
        self._factor = 1 if settings.reward_scale == "auto" else settings.reward_scale
        self.is_on = self._has_given_up = False  # It is on once the functions have passed a trial.
        self._info, self._endings, self._steps = KeptInfo(), GoalEndings(), 0
        self._record = -math.inf  # the best reward of a step that went on
        self._knows_goal = False  # whether it is known which observation has the one paid for

    @property
    def mode(self) -> tuple[bool, ...]:
        """A sampler holds for as long as this stays the same."""
        return self.is_on, self._keeps_rest, self._pays_next_goal, self._steps > 0

    @property
    def _functions(self) -> list[GoalFunction]:
        return [self._reward, *filter(None, [self._ending])]

    def begin(self, step: Step, is_our_buffer: bool) -> dict[str, Space[Any]]:
        """At the first step, the extras that the buffer needs."""
        if self._steps:
            return {}
        if not is_our_buffer:
            self._give_up("the agent has a buffer of its own")
            return {}
        self._info.fit_to(info := self._goals.infos[step.rows[0]])
        self._try_out(self._asked(step, step.obs, self._packed(step)))
        is_read = any(function.reads_info for function in self._functions)
        if self._has_given_up or not (is_read or self._info.may_be_read_later(info)):
            self._info = KeptInfo()
            return {}
        return {_INFO: spaces.Box(-np.inf, np.inf, (self._info.width,), np.float64)}

    def _try_out(self, steps: Steps) -> None:
        try:
            fault, is_certain = fault_of(self._reward.row_by_row, steps)
            self._try_ending(steps, steps._replace(desired=steps.achieved))
        except GoalFunctionError as error:
            fault, is_certain = str(error), True
        self.is_on = not fault
        if fault and (is_certain or self._steps >= _CHECKED_AT_FIRST):
            self._give_up(fault)

    def _try_ending(self, *cases: Steps) -> None:
        try:
            for steps in cases if self._ending else ():
                self._ending.row_by_row(steps)  # type: ignore[union-attr]
        except GoalFunctionError as error:
            if not isinstance(error.__cause__, NotImplementedError):  # as a base class leaves it
                raise
            self._ending = None

    def _give_up(self, reason: str) -> None:
        do_without(reason, self._is_required)
        self.is_on, self._has_given_up = False, True

    def add(self, step: Step) -> dict[str, Any]:
        """The extras to store with it."""
        self._steps += 1
        packed = self._packed(step)
        if not (self.is_on or self._has_given_up):
            self._try_out(self._asked(step, step.obs, packed))
        if self.is_on and self._is_telling(step):
            self._answer(self._check, step, packed)
        return {} if packed is None else {_INFO: packed}

    def _is_telling(self, step: Step) -> bool:
        if step.last:
            return True
        if (best := max(step.reward.tolist())) > self._record:
            self._record = best
            return True
        if self._steps <= _CHECKED_AT_FIRST or not self._steps % _CHECK_EVERY:
            return True
        return not self._knows_goal and _goal_moves(step)

    def _packed(self, step: Step) -> NDArray[np.float64] | None:
        if not self._info.width:
            return None
        return self._info.packed([self._goals.infos[row] for row in step.rows.tolist()])

    def _asked(self, step: Step, obs: Any, packed: Any) -> Steps:
        """About the goal of `obs`."""
        info = self._info_in({_INFO: packed}, len(step.rows))
        return Steps(step.next_obs[ACHIEVED], obs[DESIRED], info, len(step.rows))

    def _check(self, step: Step, packed: Any) -> None:
        ask, both = self._reward.row_by_row, (step.obs, step.next_obs)
        if not self._knows_goal and _goal_moves(step):
            old, new = (abs(ask(self._asked(step, x, packed)) - step.reward).sum() for x in both)
            self._knows_goal, self._pays_next_goal = bool(old != new), bool(new < old)
        real = self._asked(step, both[self._pays_next_goal], packed)
        found = ask(real)
        differs = abs(found - step.reward) > 1e-5 + 1e-4 * abs(found)
        if differs.any() and not self._keeps_rest:
            self._take_difference(step.reward[differs][0], found[differs][0])
        if self._ending and (self._ending.row_by_row(real) != 0)[~step.terminated].any():
            self._ending = None  # as when a wrapper lets episodes go on
        if not self._ending:
            self._endings.add(ask(real._replace(achieved=real.desired)) - found, step.terminated)

    def _take_difference(self, paid: float, found: float) -> None:
        seen = f"step paid {number(paid)} where compute_reward gives {number(found)}"
        if wrapper := self._goals.changed_by:
            return self._give_up(f"a {seen}: {wrapper} needs a compute_reward of its own")
        self._keeps_rest = True
        warn(
            f"A {seen}. Hindsight adds such a difference to the reward of any goal, which is right "
            "for a cost. If it is none, mend compute_reward, or set hindsight=false."
        )

    def _info_in(self, extras: dict[str, Any], count: int) -> Any:
        return lambda: self._info.unpacked(extras[_INFO][:count]) if self._info.width else {}

    def _judge(self, steps: Steps) -> tuple[NDArray[Any], NDArray[Any]]:
        rewards, ends = self._answer(super()._judge, steps)
        if not self._ending and (limit := self._endings.limit) is not None:
            best = self._answer(self._reward, steps._replace(achieved=steps.desired))
            ends = best - rewards <= limit
        return rewards if self._factor == 1 else rewards * self._factor, ends

    def _answer(self, ask: Any, *arguments: Any) -> Any:
        try:
            return ask(*arguments)
        except GoalFunctionError as error:
            kept = " Only the numbers of an info are kept." * bool(self._info.width)
            advice = "Mend that, or train with --set hindsight=false."
            raise RunError(f"{error}.{kept} {advice}") from error.__cause__
        finally:
            reads = self._reward.reads_info or (self._ending and self._ending.reads_info)
            if reads and not self._info.width:
                raise RunError(
                    "The environment's goal functions read info now, and did not at the first "
                    "step, so none was kept. Have them read it in every call."
                )

    def state_dict(self) -> dict[str, Any]:
        return {
            "flags": [getattr(self, name) for name in _FLAGS],
            "steps": self._steps,
            "record": self._record,
            "endings": self._endings.state_dict(),
            "info": self._info.state_dict(),
            "functions": [function.state_dict() for function in self._functions],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(zip(_FLAGS, state["flags"], strict=True))
        self._steps, self._record = state["steps"], state["record"]
        self._endings.load_state_dict(state["endings"])
        self._info.load_state_dict(state["info"])
        self._ending = self._ending if len(state["functions"]) > 1 else None
        for function, saved in zip(self._functions, state["functions"], strict=False):
            function.load_state_dict(saved)


_FLAGS = ("is_on", "_has_given_up", "_keeps_rest", "_knows_goal", "_pays_next_goal")


def _goal_moves(step: Step) -> bool:
    old, new = step.obs[DESIRED], step.next_obs[DESIRED]
    if type(old) is np.ndarray:
        return old.tobytes() != new.tobytes()
    return not all(map(np.array_equal, leaves(old, np.ndarray), leaves(new, np.ndarray)))
