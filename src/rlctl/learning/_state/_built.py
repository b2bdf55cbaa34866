"""An agent as its `__init__` left it, which a saved state is held against and restored into."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlctl._declaring import is_ours
from rlctl.learning._state._capture import Capture
from rlctl.learning._state._nodes import is_within
from rlctl.learning._state._outline import Outline

_COUNTERS = ("steps", "episodes", "updates", "rounds_due", "in_episode", "learning", "masked")


class Built:
    """The objects, entries and outline that an agent had when it was built."""

    def __init__(self, agent: Any) -> None:
        capture = Capture(agent)
        self.names = list(capture.nodes)  # of a state's entries
        self.objects, self.unsaved = capture.objects, capture.unsaved
        self.savers = [path for path, note in capture.notes.items() if "class" in note]
        foreign = [path for path in self.savers if not _keeps_its_keys(self.objects[path])]
        self.outline = Outline(capture.nodes, foreign)
        self._is_ours = is_ours(type(agent))
        learned = [p for p, x in self.objects.items() if isinstance(x, Tensor) and x.requires_grad]
        self._vital = [*self.savers, *learned]

    def can_start_afresh(self, name: str) -> bool:
        """Whether this entry is the user's, and has no network, optimizer, buffer or generator."""
        is_ours = name in _COUNTERS or (self._is_ours and "." not in name)
        return not is_ours and not any(is_within(path, name) for path in self._vital)

    def differences(
        self, then: Mapping[str, int], saved: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """The entries that must start afresh, and those that `__init__` no longer makes.

        The user may have edited it, or it keys a dict by the time or by `id`. An array of another
        shape is not among them, since it may be a table that was learned.
        """
        now = self.outline.digests
        added = [name for name in now if name not in then and name not in saved]
        changed = [
            name
            for name in now
            if then.get(name, now[name]) != now[name]
            and not isinstance(self.objects.get(name), Tensor | np.ndarray)
        ]
        removed = [name for name in then if name not in now]
        return (
            list(filter(self.can_start_afresh, added + changed)),
            list(filter(self.can_start_afresh, removed)),
        )


def _keeps_its_keys(saver: Any) -> bool:
    return isinstance(saver, nn.Module) or is_ours(type(saver))
