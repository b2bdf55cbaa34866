"""A config as TOML, with each setting's meaning beside it, and the way back."""

import os
import re
import textwrap
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tomli_w

from rlctl._errors import InputError
from rlctl._user_code import name_of
from rlctl.learning._agent import ReplayAgent
from rlctl.settings._as_before import later_settings
from rlctl.settings._catalogue import AGENTS
from rlctl.settings._config import Config, resolve
from rlctl.settings._files import beyond_limits, read_settings

_COMMENT_COLUMN, _WIDTH = 26, 80
_NONE = {"none": True}  # TOML has no such value, and an environment's argument may be one


def config_text(config: Config, template: bool = False) -> str:
    """In a `template`, a value that the user left to come from others is a comment."""
    values = {**config.values, "agent": config.agent_name}
    values["env"] = config.recipe.name if config.run.env else ""
    values["wrappers"] = [_wrapper(entry) for entry in config.run.wrappers]
    lines = []
    for name, setting in config.schema.items():
        rule, value = setting.rule, values[name]
        if callable(value):
            value = name_of(value)
        source = rule.derive(values) if rule.derive else values.get(rule.follows)
        is_derived = (rule.derive or rule.follows) and value == source and name not in config.given
        implied = template and bool(is_derived or (name == "env" and not value))
        line = f"{'# ' * implied}{name} = {_inline(value, name)}"
        choices = f" ({', '.join(rule.choices)})" if len(rule.choices) > 2 else ""
        lines += _with_comment(line, f"{rule.meaning}{choices}")
    text = "\n".join(lines) + "\n"
    if cause := beyond_limits(text):
        raise InputError(
            f"A run with this config.toml could not be opened again: {cause}\n"
            "Give large data by the name of a file, or env as a function that holds it."
        )
    return text


def settings_text(settings: Mapping[str, Any]) -> str:
    """Only these settings, with no comments."""
    return "".join(f"{name} = {_inline(value, name)}\n" for name, value in settings.items())


def as_stored(config: Config, names: Iterable[str]) -> dict[str, Any]:
    """These settings as they are read back from config.toml."""
    values = config.values
    plain = {n: name_of(values[n]) if callable(values[n]) else values[n] for n in names}
    return parse_config(settings_text(plain))


def written_as_before(agent: str) -> dict[str, Any]:
    """The "as before" values as config.toml has them. A user's agent is not imported for them."""
    config = resolve([{"agent": agent if agent in AGENTS else ReplayAgent}], presets=False)
    return as_stored(config, later_settings(config.schema))


def _with_comment(line: str, meaning: str) -> list[str]:
    parts = textwrap.wrap(meaning, _WIDTH - _COMMENT_COLUMN - 2, break_on_hyphens=False)
    comments = [f"# {part}" for part in parts]
    beside = comments.pop(0) if comments and len(line) < _COMMENT_COLUMN else ""
    first = f"{line:<{_COMMENT_COLUMN}}{beside}".rstrip()
    return [first, *(" " * _COMMENT_COLUMN + comment for comment in comments)]


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    return {name: _with_nones(value) for name, value in read_settings(path).items()}


def parse_config(toml: str) -> dict[str, Any]:
    return {name: _with_nones(value) for name, value in tomllib.loads(toml).items()}


def _with_nones(value: Any) -> Any:
    if isinstance(value, dict):
        return None if value == _NONE else {key: _with_nones(item) for key, item in value.items()}
    return [_with_nones(item) for item in value] if isinstance(value, list) else value


def _wrapper(entry: Any) -> Any:
    if isinstance(entry, Mapping):
        return {key: _wrapper(item) if key == "name" else item for key, item in entry.items()}
    return name_of(entry)


def _inline(value: Any, name: str) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or (isinstance(value, Mapping) and all(isinstance(k, str) for k in value)):
        items = (_NONE if value is None else value).items()
        pairs = [f"{_key(key)} = {_inline(item, f'{name}.{key}')}" for key, item in items]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_inline(item, name) for item in value)}]"
    if not isinstance(value, bool | int | float | str | os.PathLike):
        kind = "dict with keys that are not text" if isinstance(value, Mapping) else None
        raise InputError(
            f"{name} is a {kind or type(value).__name__}, which config.toml cannot hold. "
            "Give env as a function that builds the environment with it."
        )
    scalar = os.fspath(value) if isinstance(value, os.PathLike) else value
    return tomli_w.dumps({"v": scalar}).removeprefix("v = ").removesuffix("\n")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _inline(key, key)
