"""The gaps in weights of format 1, which had only an agent's own networks and tensors.

Its `last` also had arrays, and what is in a list or in an object with a `state_dict`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, warn
from rlctl.learning._agent import Agent
from rlctl.learning._roster import Roster
from rlctl.learning._state import Part, Reads, held_by, root_of, span
from rlctl.runs._checkpoint import read_checkpoint


def lacks_policy(roster: Roster, best: Mapping[str, Any]) -> bool:
    """Whether this `best` is without something that a policy has learned."""
    return best["format"] == 1 and any(
        part.learns and _is_in_policy(part, agent)
        for seat, agent in roster.agents.items()
        for part in _gaps(agent, best["agents"][seat])
    )


def make_up_for_gaps(
    roster: Roster, checkpoint: Mapping[str, Any], place: Path, is_whole: bool, all_matter: bool
) -> None:
    """Loads what a whole state has inside other things. What is still missing is said."""
    for seat, agent in roster.agents.items():
        saved = checkpoint["agents"][seat]
        holders = {root_of(part.name) for part in _gaps(agent, {})} & saved.keys()
        if is_whole and (holders := holders - agent.weights().keys()):
            agent._keeper.restore_some(agent, read_checkpoint(place)["agents"][seat], [*holders])
        gaps = _gaps(agent, saved)
        read = [part for part in gaps if _is_in_policy(part, agent)]
        if untrained := [part.name for part in read if part.learns]:
            raise InputError(
                f"{place} was written by an rlctl that did not save the agent's "
                f"{', '.join(untrained)}, so it holds no trained policy. Train again."
            )
        if names := [part.name for part in (gaps if all_matter else read)]:
            warn(
                f"{place} was written by an rlctl that did not save the agent's "
                f"{', '.join(names)} there, which will be as __init__ leaves it."
                + ("" if is_whole else " The last checkpoint may have it.")
            )


def _gaps(agent: Agent, saved: Mapping[str, Any]) -> list[Part]:
    parts = agent._keeper.weights.parts(agent)
    if (agent.weights().keys() - {part.name for part in parts}) & saved.keys():
        return []  # its own `weights` saw to them
    attributes = {part.name for part in parts if part.was_in_format_1}
    covered = saved.keys() - attributes  # these hold all that is inside them
    held = held_by([p for p in parts if p.name in attributes or root_of(p.name) in covered])
    # A network's tensor that is neither a parameter nor a buffer is a constant.
    held |= held_by([p for p in parts if root_of(p.name) in attributes and not p.learns])
    # A view, as in a network's `state_dict`, comes back with what it shows.
    loaded = {span(data) for part in parts for data in part.data().values() if id(data) in held}
    return [part for part in parts if not set(map(span, part.data().values())) <= loaded]


def _is_in_policy(part: Part, agent: Agent) -> bool:
    return any(map(Reads(agent).include, part.data().values()))
