"""The shape of a state without its values, by which a state that does not fit is refused."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from rlctl.agents._state._kinds import BUFFERS, PLAIN
from rlctl.agents._state._nodes import (
    CLASS,
    SAME,
    MisfitError,
    attribute_path,
    entries,
    is_left_out,
    is_tagged,
    is_within,
    item_path,
)

Changes = dict[str, str | None]  # what is at each path instead, or None for nothing


class Outline:
    """What is at each path of an agent as it was built.

    An agent changes its own shape: a list grows, an attribute comes later. A state records those
    changes, so any other difference is a misfit. What is inside the `foreign` paths belongs to a
    library and may differ with its version, so it is only held against the state's own record.
    """

    def __init__(self, nodes: Mapping[str, Any], foreign: Collection[str]) -> None:
        self.parts: dict[str, str] = {}
        self._opened = set(foreign)
        waiting = list(nodes.items())
        while waiting:
            path, node = waiting.pop()
            self.parts[path] = describe(node)
            if path not in foreign and (inner := _children(node, path)):
                self._opened.add(path)
                waiting += inner.items()

    def changes_in(self, nodes: Mapping[str, Any]) -> Changes:
        found, waiting = {}, list(nodes.items())
        while waiting:
            path, node = waiting.pop()
            found[path] = describe(node)
            waiting += _children(node, path).items() if path in self._opened else ()
        paths = sorted(found.keys() | self.parts.keys())
        return {path: found.get(path) for path in paths if found.get(path) != self.parts.get(path)}

    def require_fit(self, nodes: Mapping[str, Any], recorded: Changes) -> None:
        found, expected = self.parts | self.changes_in(nodes), self.parts | recorded
        reasons: dict[str, str] = {}
        for path in sorted(found.keys() | expected.keys()):
            there, wanted = found.get(path), expected.get(path)
            if there != wanted and not any(is_within(path, outer) for outer in reasons):
                reasons[path] = explain(path, there, wanted)
                if len(reasons) == 4:
                    break
        if reasons:
            raise MisfitError("; ".join(reasons.values()))


def explain(path: str, found: str | None, expected: str | None) -> str:
    if found is None:
        return f"it has no {path}"
    if expected is None:
        return f"its {path} is unknown"
    return f"its {path} is {found}, where {expected} is expected"


def describe(node: Any) -> str:
    if isinstance(node, torch.Tensor):
        return "a tensor" if is_lazy(node) else f"a tensor of shape {list(node.shape)}"
    if isinstance(node, np.ndarray):
        return f"an array of shape {list(node.shape)}"
    if isinstance(node, BUFFERS):
        return f"a {node._kind}"
    if is_tagged(node):
        return f"the same as {node[SAME] or 'the agent'}" if SAME in node else f"a {node[CLASS]}"
    if isinstance(node, list | tuple | dict):
        return f"a {type(node).__name__}"
    return "None" if node is None else "text" if isinstance(node, str | bytes) else "a number"


def _children(node: Any, path: str) -> dict[str, Any]:
    """By path. A sequence of plain values counts as one thing, whatever its length."""
    is_table = isinstance(node, dict) and ("keys" in node or not is_tagged(node))
    found = {}
    if is_table or not all(_is_plain(item) for _, item in entries(node)):
        found = {item_path(path, key, i): item for i, (key, item) in enumerate(entries(node))}
    if is_tagged(node):
        found |= {attribute_path(path, n): part for n, part in node.get("attributes", {}).items()}
    return {where: part for where, part in found.items() if not is_left_out(part)}


def _is_plain(node: Any) -> bool:
    return all(map(_is_plain, node)) if isinstance(node, list | tuple) else isinstance(node, PLAIN)
