"""What a user's policy did when it was saved, to tell whether its weights are all that it needs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlctl._declaring import is_ours
from rlctl._errors import warn
from rlctl._nested import leaves, map_leaves
from rlctl.acting._policy import try_out
from rlctl.learning._agent import Agent
from rlctl.learning._roster import Roster

# Another device rounds otherwise, which moves an action a little and can break a tie.
_TOLERANCE, _SHARE_OF_TIES = 1e-2, 0.25


def actions_on(samples: Mapping[str, list[Any]], roster: Roster) -> dict[str, Tensor]:
    """For each of the user's agents, by seat."""
    return {
        seat: _actions(agent, samples[seat])
        for seat, agent in roster.agents.items()
        if samples.get(seat) and not is_ours(type(agent))
    }


def warn_of_other_actions(roster: Roster, best: Mapping[str, Any], place: Path) -> None:
    for seat, saved in best.get("actions", {}).items():
        found = _actions(roster.agents[seat], best["samples"][seat])
        close = torch.isclose(found.double(), saved.double(), _TOLERANCE, _TOLERANCE)
        if (~close.reshape(len(close), -1).all(dim=1)).double().mean() > _SHARE_OF_TIES:
            warn(
                f"With the weights in {place}, {f'the policy of {seat}' if seat else 'the policy'} "
                "acts otherwise than when it was saved. Its code has changed, or it depends on "
                "something that is no network or tensor, such as a dict or a Python number."
            )


def _actions(agent: Agent, samples: list[Any]) -> Tensor:
    placed = map_leaves(lambda tensor: tensor.to(agent.device), [obs for obs, _ in samples], Tensor)
    actions = try_out(agent.policy, placed, agent.device)
    if not isinstance(actions[0], Tensor):  # a nesting, whose parts are laid side by side
        actions = [torch.cat([x.reshape(1, -1) for x in leaves(a, Tensor)], 1) for a in actions]
    return torch.cat(actions).cpu()
