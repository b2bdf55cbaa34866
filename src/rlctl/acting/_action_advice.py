"""What to try when an agent refuses an action space. Each way is checked against every seat."""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from rlctl._masks import choice_sizes
from rlctl._values import leaf_spaces
from rlctl.acting._grids import can_be_listed, is_bounded

_USUAL_BINS = 5  # action-q's default


def ways_out(kinds: Sequence[Any], lists: bool, given: Sequence[str] = ()) -> str:
    """Advice for the action spaces of all seats, to an agent that `lists` its actions or not.

    `given` are the settings of a list that the user chose, which other agents may not have.
    """
    without = f", without {' and '.join(given)}" * bool(given)
    if not all(map(is_bounded, kinds)):
        return (
            "Give the environment's action_space a finite low and high, as Box(-1, 1, shape). "
            "If Gymnasium's ClipAction took them away, leave it out: rlctl keeps within them. "
            f"Or try ppo{without}, which needs none."
        )
    others = f"Try {_one_of(agents_for(kinds))}{without}."
    if lists and (grid := _grid_flag(kinds)):
        return f"{others} Or choose among a grid, with:\n  {grid}"
    can_list = lists and all(space.shape is not None for space in kinds)
    return others + " Or list those to choose among, in the setting actions." * can_list


def agents_for(kinds: Sequence[Any]) -> list[str]:
    """Those that take every one of the spaces with their default settings, the likeliest first."""
    if not all(map(is_bounded, kinds)):
        return ["ppo"]
    if not any(map(choice_sizes, kinds)):
        fits_grid = all(can_be_listed(space, _USUAL_BINS) for space in kinds)
        return ["sac", "td3", "ddpg", "ppo", *["action-q"] * fits_grid]
    if all(can_be_listed(space, 0) for space in kinds):
        return ["dqn", "ppo", "expected-sarsa", "action-q", "udrl"]
    has_amounts = any(isinstance(x, spaces.Box) for space in kinds for _, x in leaf_spaces(space))
    return ["ppo", *["dqn"] * (not has_amounts)]


def _grid_flag(kinds: Sequence[Any]) -> str:
    """The flag for a grid that is within the limit, if there is one."""
    for bins in (0, *range(_USUAL_BINS, 1, -1)):
        if all(can_be_listed(space, bins) for space in kinds):
            return f"--set action_bins={bins}"
    return ""


def _one_of(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
