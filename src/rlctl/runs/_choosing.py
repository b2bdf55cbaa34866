"""Picks an agent by an environment's spaces, where the user names none."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gymnasium import spaces

from rlctl._errors import InputError
from rlctl.acting._action_advice import ways_out
from rlctl.acting._actions import ActionList, ActionRange
from rlctl.envs import Seat


def choose_agent(seats: Mapping[str, Seat], wrappers: Sequence[Any] = ()) -> tuple[str, str]:
    """An agent's name, and the reason as a clause. Where none fits, a refusal with advice."""
    kinds = [seat.action_space for seat in seats.values()]
    if all(_takes(ActionList, space) for space in kinds):
        return "dqn", "the actions are a finite choice"
    if all(_takes(ActionRange, space) for space in kinds):
        if len(seats) > 1:
            return "ddpg", "the actions are continuous, and its update is the cheapest for a team"
        return "sac", "the actions are continuous"
    for space in kinds:
        if not _takes(ActionRange if isinstance(space, spaces.Box) else ActionList, space):
            raise InputError(f"The actions are {space}.\n{ways_out(kinds, False, wrappers)}")
    return "udrl", "some of the team choose among actions, and others have continuous ones"


def _takes(build: Callable[[Any], Any], space: Any) -> bool:
    try:
        build(space)
    except InputError:
        return False
    return True
