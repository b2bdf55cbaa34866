"""Saves and loads the whole state of one agent."""

from collections.abc import Mapping
from typing import Any

from rlctl._declaring import is_ours
from rlctl._errors import warn
from rlctl.learning._state import _migrations
from rlctl.learning._state._built import Built
from rlctl.learning._state._capture import Capture
from rlctl.learning._state._nodes import LAYOUT, is_within, root_of
from rlctl.learning._state._restore import Restore
from rlctl.learning._state._weights import POLICY, Weights


class Keeper:
    """What saves and loads one agent. It is made once that is built, and is given it each time."""

    def __init__(self, agent: Any) -> None:
        self._built = Built(agent)
        self.weights = Weights(agent)
        methods = (type(agent).state_dict, type(agent).load_state_dict)
        # Such an agent may add, drop or rename parts, and answers for that itself.
        self.is_overridden = not all(map(is_ours, methods))
        self._unsaved = dict(self._built.unsaved)
        self._told: set[str] = set()

    def capture(self, agent: Any) -> dict[str, Any]:
        capture = Capture(agent, self._built.objects)
        self._unsaved |= capture.unsaved
        late = [path for path in _first_of_each(capture.unsaved) if path not in self._built.unsaved]
        layout = {
            "format": _migrations.FORMAT,
            "built": dict(self._built.outline.digests),
            "changes": self._built.outline.changes_in(capture.nodes),
            "notes": {path: note for path, note in capture.notes.items() if note},
            "unsaved": late,
        }
        return capture.nodes | {LAYOUT: layout}

    def restore(self, agent: Any, state: Mapping[str, Any]) -> None:
        """Refuses a state that lacks a part or has an unknown one."""
        nodes = _migrations.upgraded(state, agent, self._built)
        layout = nodes.pop(LAYOUT)
        afresh: list[str] = []
        if self.is_overridden:
            absent = [name for name in self._built.names if name not in nodes]
            lost = [n for n in absent if any(is_within(path, n) for path in self._built.savers)]
        else:
            afresh, removed = self._built.differences(layout["built"], nodes)
            self._built.outline.require_fit(nodes, layout["changes"], but=afresh + removed)
            nodes = {name: node for name, node in nodes.items() if name not in afresh}
            lost = list(layout["unsaved"])
        restore = Restore(agent, self._built.objects, nodes, layout["notes"])
        lost = [path for path in lost if not restore.has_restored(path)] + restore.lost
        if afresh:
            warn(
                f"The agent's __init__ made {', '.join(afresh)} otherwise, or not at all, when "
                "the state was saved. That will start as __init__ leaves it now."
            )
        if lost:
            unless = ", unless its own load_state_dict sees to that" * self.is_overridden
            warn(
                f"The saved state does not hold the agent's {', '.join(dict.fromkeys(lost))}, "
                f"which will start as __init__ leaves it{unless}."
            )

    def load_weights(self, agent: Any, weights: Mapping[str, Any]) -> None:
        if others := self.weights.load(agent, weights):  # which the agent's own `weights` added
            self.restore_some(agent, weights, others)

    def restore_some(self, agent: Any, state: Mapping[str, Any], names: list[str]) -> None:
        """These entries of a state, with no check of the whole."""
        notes = _migrations.upgraded(state, agent, self._built)[LAYOUT]["notes"]
        Restore(agent, self._built.objects, {name: state[name] for name in names}, notes)

    def warn_of_unsaved(self, agent: Any) -> None:
        """Once for each attribute, by what the agent has held when it was built or saved."""
        unsaved = {path: self._unsaved[path] for path in _first_of_each(self._unsaved)}
        held = set(map(id, self._built.objects.values()))
        if any(id(optimizer) not in held for optimizer in agent._rates):
            unsaved["optimizer"] = "one that is in no attribute"
        if any(part.name == POLICY for part in self.weights.parts(agent)):
            unsaved["policy"] = "whose network is in no attribute"
        news = {path: what for path, what in unsaved.items() if root_of(path) not in self._told}
        self._told |= set(map(root_of, news))
        if news and not self.is_overridden:
            names = ", ".join(f"{path} ({what})" for path, what in news.items())
            warn(
                f"A resumed run will not get back the agent's {names}. To have a thing saved, "
                "make it in __init__, as an attribute with state_dict and load_state_dict."
            )


def _first_of_each(paths: Mapping[str, str]) -> list[str]:
    """Of the many items of one collection, one path is enough."""
    first: dict[str, str] = {}
    for path in paths:
        first.setdefault(path.partition("[")[0], path)
    return list(first.values())
