"""Presets: tables in presets/AGENT.toml, named after an environment, a family or a recipe."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, suggest


def presets_of(agent: str) -> dict[str, dict[str, Any]]:
    files = {file.stem: file for file in (Path(__file__).parent / "presets").glob("*.toml")}
    return tomllib.loads(files[agent].read_text("utf-8")) if agent in files else {}


def find_preset(
    agent: str, choice: bool | str, env_keys: Iterable[str]
) -> tuple[str, dict[str, Any]]:
    """The name and settings of the preset that `choice` asks for; "" and none if there is none."""
    presets = presets_of(agent) if choice else {}
    if isinstance(choice, str) and choice:
        if choice not in presets:
            hint = suggest(choice, presets) if presets else "It has none."
            raise InputError(f"{agent} has no preset {choice!r}. {hint}")
        return choice, presets[choice]
    name = next((key for key in env_keys if key in presets), "")
    return name, presets.get(name, {})
