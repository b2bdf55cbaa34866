"""Wrappers that the user names in the settings."""

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium import spaces

from rlctl._errors import InputError, suggest
from rlctl._user_code import load_named, names_code, require_named
from rlctl._values import leaf_spaces, name_of_part
from rlctl.envs._arguments import fitted
from rlctl.envs._reshaping import drop_unsized, is_sized, observation_spaces

# Gymnasium has none like it, and its own take no teams.
DROP_UNSIZED = "DropUnsizedObservation"
_OURS = {DROP_UNSIZED: drop_unsized}

_REFUSED = {
    "Autoreset": "rlctl resets environments itself",
    "RecordVideo": "use rlctl eval --video",
}


def split_wrapper(entry: Any) -> tuple[Any, dict[str, Any]]:
    """A wrapper's name or class, and its arguments."""
    arguments = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    wrapper = arguments.pop("name", None)
    if not (isinstance(wrapper, str) or callable(wrapper)):
        raise InputError(
            f'A wrapper is a name, or a table such as {{name = "TimeLimit", '
            f"max_episode_steps = 100}}, and not {entry!r}."
        )
    return wrapper, arguments


def wrap(env: Any, entry: Any) -> Any:
    wrapper, arguments = split_wrapper(entry)
    require_named(wrapper, "wrapper")
    owner = f"The wrapper {getattr(wrapper, '__name__', wrapper)}"
    if callable(wrapper) or names_code(wrapper):
        own = wrapper if callable(wrapper) else load_named(wrapper, "wrapper")
        if not callable(own):
            raise InputError(f"{owner} is neither a class nor a function.")
        return own(env, **fitted(own, arguments, owner, skip=1))

    builtin = _OURS.get(wrapper) or _gymnasium_wrapper(wrapper, env)
    arguments = fitted(builtin, arguments, owner, skip=1)
    try:
        return builtin(env, **arguments)
    except Exception as error:  # Gymnasium refuses with assertions and errors of many types.
        reason = str(error) or "its arguments or the spaces do not suit it"
        raise InputError(f"{owner} cannot be applied: {reason}") from error


def _gymnasium_wrapper(name: str, env: Any) -> Any:
    if name in _REFUSED:
        raise InputError(f"The wrapper {name} is not supported: {_REFUSED[name]}.")
    if not isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise InputError(
            f"Gymnasium's wrappers, such as {name}, take environments with one agent. "
            "Name a wrapper of your own as file.py:Class."
        )
    module = gymnasium.wrappers if isinstance(env, gymnasium.Env) else gymnasium.wrappers.vector
    # Only listed classes: a name from a run folder must not reach any other attribute.
    names = [each for each in module.__all__ if each[0].isupper() and each not in _REFUSED]
    if name not in names:
        raise InputError(f"Gymnasium has no wrapper {name}. {suggest(name, [*names, *_OURS])}")
    try:
        return getattr(module, name)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise InputError(f"The wrapper {name} cannot be imported: {error}") from error


def flag_to_add(wrappers: Sequence[Any], entry: Any) -> str:
    """The flag that sets these wrappers and one more, for a shell. Empty if code has no name."""
    entries = [*wrappers, entry]
    if entries == [entry] and isinstance(entry, str):
        return f"--set wrappers={entry}"
    try:
        text = json.dumps(entries, ensure_ascii=False, separators=(",", ":"))
    except TypeError:
        return ""
    return f"--set {shlex.quote(f'wrappers={text}')}"


def require_fixed_size(env: Any, wrappers: Sequence[Any]) -> None:
    """Refuses observations of which only some parts can be learned from, with how to keep those."""
    wholes = observation_spaces(env)
    parts = [leaf_spaces(whole) for whole in wholes]
    unsized = {path: leaf for each in parts for path, leaf in each if not is_sized(leaf)}
    if not unsized or not all(any(is_sized(leaf) for _, leaf in each) for each in parts):
        return
    entry: Any = DROP_UNSIZED
    is_plain = isinstance(env, gymnasium.Env) and isinstance(wholes[0], spaces.Dict)
    if is_plain and all(len(path) == 1 for path in unsized):
        kept = [key for key in wholes[0].spaces if (key,) not in unsized]
        if all(isinstance(key, str) for key in kept):
            entry = {"name": "FilterObservation", "filter_keys": kept}
    named = ", ".join(f"{name_of_part(p)} ({type(leaf).__name__})" for p, leaf in unsized.items())
    flag = flag_to_add(wrappers, entry)
    raise InputError(
        f"The observation has parts with no fixed size: {named}. If the policy does not need "
        f"them, drop them. In Python, add {entry!r} to wrappers."
        + f" On the command line:\n  {flag}"
        * bool(flag)
    )
