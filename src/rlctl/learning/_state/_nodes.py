"""The tree of plain data that an agent's state is, and the paths that name its parts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rlctl._errors import InputError
from rlctl.learning._state._kinds import PLAIN

LAYOUT = "__layout__"  # the entry of a state that says how to read the others
# A table with one of these keys stands for something else.
CLASS = "__class__"  # an object of that class, with its "keys", "items" and "attributes"
SAME = "__same__"  # the object at that earlier path
LEFT_OUT = {CLASS: None}
WHOLE = "__state__"  # the one key of a table that stands for a `state_dict` which is no table


class MisfitError(InputError):
    """A state that is not of the shape that its owner has."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The state does not fit this agent: {reason}.")
        self.reason = reason


def require_keys(table: Any, keys: Iterable[Any], path: str = "") -> None:
    """Refuses a table that lacks one of `keys`, or has another."""
    if not isinstance(table, Mapping):
        raise MisfitError(f"its {path} is not a table")
    for key in sorted(table.keys() ^ set(keys), key=str):
        name = item_path(path, key) if path else key
        raise MisfitError(f"its {name} is unknown" if key in table else f"it has no {name}")


def is_left_out(node: Any) -> bool:
    return isinstance(node, dict) and node.get(CLASS, "") is None


def is_tagged(node: Any) -> bool:
    return isinstance(node, dict) and (CLASS in node or SAME in node)


def all_plain(items: Iterable[Any]) -> bool:
    return set(map(type, items)) <= {bool, int, float, str, type(None)}


def attribute_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def item_path(path: str, key: Any, index: int = 0) -> str:
    """A key that is an object goes by its position."""
    return f"{path}[{key!r}]" if isinstance(key, (*PLAIN, tuple)) else f"{path}[#{index}]"


def root_of(path: str) -> str:
    """The agent's attribute that a path leads into."""
    return path.partition("[")[0].partition(".")[0]


def is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}[", f"{outer}."))


def entries(node: Any) -> Iterator[tuple[Any, Any]]:
    """The items of a collection's node, each with its key's node or its index."""
    if is_tagged(node):
        items = node.get("items", ())
        return zip(node.get("keys", range(len(items))), items, strict=True)
    if isinstance(node, dict):
        return iter(node.items())
    return enumerate(node if isinstance(node, list | tuple) else ())
