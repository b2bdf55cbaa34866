"""Brings an agent's state from the format that it was saved in to today's.

To add state to rlctl's own agents, raise `FORMAT`, and add a step to `STEPS` that puts the new
part into a state of the format before. A step may take the part from the agent, which is fresh.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from rlctl._declaring import is_ours
from rlctl._nested import leaves
from rlctl._values import zeros
from rlctl.learning._state._built import Built
from rlctl.learning._state._kinds import BUFFERS, Kind, kind_of
from rlctl.learning._state._nodes import (
    LAYOUT,
    MisfitError,
    is_tagged,
    is_within,
    item_path,
    require_keys,
    root_of,
)
from rlctl.memories._command_scale import UNCHANGED, Returns
from rlctl.memories._reward_scale import RewardScale

FORMAT = 3
State = dict[str, Any]


def upgraded(state: Mapping[str, Any], agent: Any, built: Built) -> State:
    """`state` itself is left as it is. One of format 1 says nothing of itself."""
    state = dict(state)
    layout = state.get(LAYOUT, {"format": 1})
    if not isinstance(layout, dict) or not isinstance(layout.get("format"), int):
        raise MisfitError(f"it has no {LAYOUT}['format']")
    if layout["format"] > FORMAT:
        raise MisfitError("it was written by a newer rlctl")
    for format in range(max(layout["format"], 1), FORMAT):
        state = STEPS[format](state, agent, built)
    require_keys(state[LAYOUT], ("format", "built", "changes", "notes", "unsaved"), LAYOUT)
    return state


def _from_format_1(state: State, agent: Any, built: Built) -> State:
    """It has no record of how the agent had changed, so whatever an agent can do passes."""
    state = _learning_as_it_did(_with_runner(state, agent), agent)
    # A number that had become a tuple or a dict was left out, so any plain value may be absent.
    absent = [name for name in built.names if name not in state]
    absent = [
        name for name in absent if built.can_start_afresh(name) or not _was_saved(name, agent)
    ]
    exact = [p for p, x in built.objects.items() if isinstance(x, nn.Module) or is_ours(type(x))]

    def passes(path: str, found: str | None) -> bool:
        if found and path in built.outline.parts:
            return True  # another shape, which whatever loads it will judge
        if any(is_within(path, name) for name in absent):
            return True
        if path == root_of(path):
            return bool(found) and (hasattr(agent, path) or not is_ours(type(agent)))
        outers = (outer for outer in exact if outer != path or not found)
        return root_of(path) in state and not any(is_within(path, outer) for outer in outers)

    changes = {p: found for p, found in built.outline.changes_in(state).items() if passes(p, found)}
    tables = (path for name, node in state.items() for path in _tables(node, name))
    notes = {
        path: {"class": ""} for path in tables if not isinstance(built.objects.get(path), dict)
    }
    unsaved = [name for name in absent if not _is_a_networks_constant(name, built)]
    layout = {"built": built.outline.digests, "changes": changes, "notes": notes}
    return state | {LAYOUT: {"format": 2, **layout, "unsaved": unsaved}}


def _from_format_2(state: State, agent: Any, built: Built) -> State:
    state, layout = _with_runner(state, agent), state[LAYOUT]
    notes = {"_reported_figures": {"class": ""}} | layout.get("notes", {})
    return state | {LAYOUT: layout | {"notes": notes}}


def _with_runner(state: State, agent: Any) -> State:
    """Frames were `FrameStack`s, udrl's commands an attribute, and the figures `gauges`."""
    if "stacks" not in state.get("inputs", ()):
        return state
    state = {"_reported_figures" if name == "gauges" else name: x for name, x in state.items()}
    carried: State = {}
    if stacks := state["inputs"]["stacks"]:
        carried["frames"] = [*map(np.stack, zip(*map(_frames_in, stacks), strict=True))]
    if "command" in agent.inputs.state and "commands" in state:
        carried["command"] = [np.array(state.pop("commands"), float)]
    return state | {"inputs": carried}


def _frames_in(stack: Any) -> list[np.ndarray]:
    """A stack shows itself only after a push. That drops the oldest, which is not used again."""
    blank = zeros(stack.observation_space)
    try:
        pushed = copy.deepcopy(stack).push(blank)
    except ValueError:  # no episode had begun
        pushed = zeros(stack.observation_space, stack.k)
    return [np.roll(frames, 1, axis=0) for frames in leaves(pushed, np.ndarray)]


def _learning_as_it_did(state: State, agent: Any) -> State:
    """A program that leaves reward_scale out gets "auto", where its saved agent learned with 1.

    Likewise udrl now ranks an episode among the latest, which it did not note.
    """
    if not is_ours(type(agent)):
        return state
    is_scaled = agent.settings.reward_scale == "auto"
    if is_scaled and isinstance(state.get("replay"), dict):
        state["replay"] = state["replay"] | {"reward_scale": RewardScale.state_when_off()}
    if isinstance(state.get("memory"), dict):
        if is_scaled:
            state["memory"] = state["memory"] | {"reward_scale": Returns.state_when_off()}
            state["command_terms"] = torch.tensor(UNCHANGED)
        if agent.settings.keep_share != 1:
            state["memory"] = state["memory"] | {"latest": np.zeros(0)}
    return state


def _was_saved(name: str, agent: Any) -> bool:
    """Whether format 1 held this attribute, whatever a run can have made of it."""
    value = vars(agent).get(name)
    if isinstance(value, list):
        return bool(value) and all(kind_of(item) is Kind.STATEFUL for item in value)
    saved = isinstance(value, bool | int | float | str) or hasattr(value, "bit_generator")
    saved = saved or (isinstance(value, BUFFERS) and value._kind != "SumTree")
    return saved or kind_of(value) in (Kind.TENSOR, Kind.ARRAY, Kind.STATEFUL)


def _tables(node: Any, path: str) -> Iterator[str]:
    """A dict was not saved, so a table is the state of something that saves itself."""
    if isinstance(node, dict) and not is_tagged(node):
        yield path
    for index, item in enumerate(node if isinstance(node, list) else ()):
        yield from _tables(item, item_path(path, index))


def _is_a_networks_constant(name: str, built: Built) -> bool:
    """Most networks have attributes such as their width, whose loss is not worth a warning."""
    if "." not in name or isinstance(built.objects.get(name.rpartition(".")[0]), BUFFERS):
        return False
    return not any(is_within(path, name) for path in built.savers)


STEPS: dict[int, Callable[[State, Any, Built], State]] = {1: _from_format_1, 2: _from_format_2}
