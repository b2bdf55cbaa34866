"""Gives a team the weights of a run's checkpoint."""

from typing import Any

from rlctl._errors import InputError
from rlctl.agents._team import Team
from rlctl.runs._checkpoint import read_checkpoint
from rlctl.runs._folder import RunFolder


def load_weights(team: Team, folder: RunFolder, which: str) -> dict[str, Any]:
    """Returns the whole checkpoint, less its buffers."""
    checkpoint = read_checkpoint(folder.checkpoint(which), buffers=False)
    saved, wanted = checkpoint["agents"], team.weights()
    if saved.keys() != wanted.keys():
        raise InputError(f"The run {folder.path} has other agents than this environment.")
    try:
        team.load_state_dict({seat: {n: saved[seat][n] for n in wanted[seat]} for seat in wanted})
    except (KeyError, RuntimeError, ValueError) as error:
        detail = misfit(error)
        raise InputError(
            f"The weights in {folder.path} do not fit these networks: {detail}"
        ) from None
    return checkpoint


def misfit(error: Exception) -> str:
    """Why a saved state did not load, in one line."""
    if isinstance(error, KeyError):
        return f"the checkpoint has no {error}."
    return str(error).strip().rpartition("\n")[2].strip()
