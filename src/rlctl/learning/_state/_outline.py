"""The shape of a state without its values, by which a state that does not fit is refused."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from rlctl.learning._state._kinds import BUFFERS, PLAIN
from rlctl.learning._state._nodes import (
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
        self.digests = {name: self._add(name, node, foreign) for name, node in nodes.items()}

    def _add(self, name: str, top: Any, foreign: Collection[str]) -> int:
        """Returns a digest of that entry's outline."""
        parts, waiting = {}, [(name, top)]
        while waiting:
            path, node = waiting.pop()
            parts[path] = describe(node)
            if path not in foreign and (inner := _children(node, path)):
                self._opened.add(path)
                waiting += inner.items()
        self.parts |= parts
        return zlib.crc32(repr(sorted(parts.items())).encode())

    def changes_in(self, nodes: Mapping[str, Any]) -> Changes:
        found, waiting = {}, list(nodes.items())
        while waiting:
            path, node = waiting.pop()
            found[path] = describe(node)
            waiting += _children(node, path).items() if path in self._opened else ()
        paths = sorted({path for path, _ in found.items() ^ self.parts.items()})
        return {path: found.get(path) for path in paths}

    def require_fit(self, nodes: Mapping[str, Any], recorded: Changes, but: list[str]) -> None:
        """All `but` those entries must be as built, apart from the `recorded` changes."""
        found, expected = self.parts | self.changes_in(nodes), self.parts | recorded
        reasons: dict[str, str] = {}
        for path in sorted({path for path, _ in found.items() ^ expected.items()}):
            there, wanted = found.get(path), expected.get(path)
            if there != wanted and not any(is_within(path, outer) for outer in (*but, *reasons)):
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
