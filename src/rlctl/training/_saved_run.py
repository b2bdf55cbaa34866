"""The parts that the `last` checkpoint of a run must have, and no others."""

from collections.abc import Mapping
from typing import Any

from rlctl.learning._state import LAYOUT, MisfitError, require_keys
from rlctl.training._loop import Loop, Tracker

_PARTS = (
    *("format", "step", "seconds", "agents", "weights", "samples", "world", "trackers"),
    *("torch_streams", "device", "threads", "engine", "recorded"),
)


def checked(state: dict[str, Any], loop: Loop, trackers: Mapping[str, Tracker]) -> dict[str, Any]:
    """`state` in today's format. A part that is missing or unknown is refused by its name."""
    if state["format"] == 1:
        state = state | {"weights": {}}
    require_keys(state, _PARTS)
    require_keys(state["world"], loop.source.state(), "world")
    require_keys(state["recorded"], loop.roster.engine.state_dict(), "recorded")
    streams = ("cpu", "cuda") if "cuda" in state["torch_streams"] else ("cpu",)
    require_keys(state["torch_streams"], streams, "torch_streams")
    require_keys(state["trackers"], trackers, "trackers")
    for name, tracker in trackers.items():
        require_keys(state["trackers"][name], tracker.state_dict(), f"trackers[{name!r}]")
    require_keys(state["agents"], loop.roster.agents, "agents")
    for seat, agent in loop.roster.agents.items():
        # Without it, an agent's state would be taken for one of format 1.
        if not (
            state["format"] == 1 or agent._keeper.is_overridden or LAYOUT in state["agents"][seat]
        ):
            raise MisfitError(f"it has no {LAYOUT}")
    return state
