"""Wrappers that the user names in the settings."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from rlctl._errors import InputError, suggest
from rlctl._user_code import load_named, names_code, require_named
from rlctl.envs._arguments import fitted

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

    builtin = _gymnasium_wrapper(wrapper, env)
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
        raise InputError(f"Gymnasium has no wrapper {name}. {suggest(name, names)}")
    try:
        return getattr(module, name)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise InputError(f"The wrapper {name} cannot be imported: {error}") from error
