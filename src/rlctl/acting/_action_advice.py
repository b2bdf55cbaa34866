"""What to try when an agent refuses an action space. Each way is checked against every seat."""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from rlctl.acting._grids import can_be_listed, is_bounded
from rlctl.envs._reshaping import flat_box
from rlctl.envs._wrappers import FLATTEN_ACTION, flag_to_add

_USUAL_BINS = 5  # action-q's default


def ways_out(
    kinds: Sequence[Any],
    lists: bool,
    wrappers: Sequence[Any] | None = (),
    given: Sequence[str] = (),
) -> str:
    """Advice for the action spaces of all seats, to an agent that `lists` its actions or not.

    `wrappers` are the run's, or None where rlctl does not build the environment. `given` are the
    settings of a list that the user chose, which other agents may not have.
    """
    if not all(map(is_bounded, kinds)):
        return (
            "Give the environment's action_space a finite low and high, as Box(-1, 1, shape). "
            "If Gymnasium's ClipAction took them away, leave it out: rlctl keeps within them."
        )
    agents, grid = _agents_for(kinds), _grid_flag(kinds)
    without = f", without {' and '.join(given)}" * bool(given)
    others = f"Try {_one_of(agents)}{without}. " if agents else ""
    if lists and grid:
        return f"{others}{'Or choose' if others else 'Choose'} among a grid, with:\n  {grid}"
    if others:
        return (others + "Or list those to choose among, in the setting actions." * lists).rstrip()
    if wrappers is None:
        return "No agent takes them as they are. Give it one Box, and convert its actions yourself."
    grid = _grid_flag([*map(flat_box, kinds)])
    if lists and (not grid or "actions" in given):
        return (
            "No agent takes them all as they are. Take one for continuous actions, with the "
            f"wrapper {FLATTEN_ACTION}, which makes them one Box. Or, with that wrapper, list "
            "those to choose among in the setting actions."
        )
    advice = f"No agent takes them as they are. The wrapper {FLATTEN_ACTION} makes them one Box"
    flags = [flag_to_add(wrappers, FLATTEN_ACTION), grid * lists]
    if not flags[0]:
        return f"{advice}. Add it to wrappers." + f" Then give {grid}" * lists
    return f"{advice}:\n  {' '.join(flags)}".rstrip()


def _agents_for(kinds: Sequence[Any]) -> list[str]:
    """Those that take every one of the spaces with their default settings."""
    is_box = [isinstance(space, spaces.Box) for space in kinds]
    is_list = [can_be_listed(space, 0) for space in kinds]
    if all(is_box):
        fits_grid = all(can_be_listed(space, _USUAL_BINS) for space in kinds)
        return ["sac", "td3", "ddpg", *["action-q"] * fits_grid]
    if all(is_list):
        return ["dqn", "expected-sarsa", "action-q", "udrl"]
    return ["udrl"] * all(map(max, is_box, is_list))


def _grid_flag(kinds: Sequence[Any]) -> str:
    """The flag for a grid that is within the limit, if there is one."""
    for bins in (0, *range(_USUAL_BINS, 1, -1)):
        if all(can_be_listed(space, bins) for space in kinds):
            return f"--set action_bins={bins}"
    return ""


def _one_of(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
