"""An agent as its `__init__` left it, which a saved state is held against and restored into."""

from typing import Any

from torch import nn

from rlctl.agents._as_before import is_ours
from rlctl.agents._state._capture import Capture
from rlctl.agents._state._outline import Outline


class Built:
    def __init__(self, agent: Any) -> None:
        capture = Capture(agent)
        self.names = list(capture.nodes)  # of a state's entries
        self.objects, self.unsaved = capture.objects, capture.unsaved
        self.savers = [path for path, note in capture.notes.items() if "class" in note]
        foreign = [path for path in self.savers if not _keeps_its_keys(self.objects[path])]
        self.outline = Outline(capture.nodes, foreign)


def _keeps_its_keys(saver: Any) -> bool:
    return isinstance(saver, nn.Module) or is_ours(type(saver))
