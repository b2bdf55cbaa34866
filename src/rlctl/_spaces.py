"""The leaves of a nested observation space."""

from collections.abc import Callable
from typing import Any

from gymnasium import Space, spaces

Path = tuple[str | int, ...]


def leaf_spaces(space: Space[Any], path: Path = ()) -> list[tuple[Path, Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    parts: Any = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return [leaf for key, part in parts for leaf in leaf_spaces(part, (*path, key))]


def map_space(function: Callable[[Any], Any], space: Space[Any]) -> Any:
    """Dicts and tuples like the space's values, with `function(leaf_space)` at each leaf."""
    if isinstance(space, spaces.Dict):
        return {key: map_space(function, part) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_space(function, part) for part in space.spaces)
    return function(space)


def pick(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def name_of_part(path: Path) -> str:
    return "obs" + "".join(f"[{key!r}]" for key in path)
