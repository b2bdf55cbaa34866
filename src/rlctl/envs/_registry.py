"""Finding a registered id, and the packages whose ids appear only once they are imported."""

import difflib
import importlib
import importlib.util
import os
import re
import sys
import warnings

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlctl._errors import InputError, import_optional
from rlctl.envs._pettingzoo import (
    TeamSpec,
    find_team_spec,
    in_team_namespace,
    register_team_namespace,
    team_specs,
)

# The package that an entry point lies in, and the family that this makes an environment part of.
_FAMILIES = {"ale_py": "atari", "minatar": "minatar"}
_NAMESPACES = {"ale/": "ale_py", "minatar/": "minatar"}


def find_spec(env_id: str) -> EnvSpec | TeamSpec:
    """The registered environment. An id with no version means the latest."""
    if spec := _lookup(env_id):
        return spec
    if in_team_namespace(env_id):
        register_team_namespace(env_id)
    # Whatever has registered an id with PettingZoo has imported it.
    if "pettingzoo" in sys.modules and (team := find_team_spec(env_id)):
        return team
    named = [package for start, package in _NAMESPACES.items() if env_id.lower().startswith(start)]
    if "NoFrameskip-" in env_id:
        named = ["ale_py"]
    for package in named or filter(importlib.util.find_spec, _FAMILIES):
        _register(package, env_id)
        if spec := _lookup(env_id):
            return spec
    if env_id.lower() == "citylearn":
        raise InputError("Name CityLearn with its data set, as citylearn:PATH.")
    raise InputError(f"There is no environment {env_id}. {_advice(env_id)}")


def is_registered(env_id: str) -> bool:
    return env_id in gymnasium.registry or bool(
        "pettingzoo" in sys.modules and find_team_spec(env_id)
    )


def family_of(spec: EnvSpec | TeamSpec) -> str:
    if isinstance(spec, TeamSpec):
        return spec.family
    return _FAMILIES.get(_home(spec).partition(".")[0], spec.id)


def extra_for(spec: EnvSpec) -> str | None:
    """rlctl's extra that installs what one of Gymnasium's own environments needs."""
    found = re.match(r"gymnasium\.envs\.(box2d|mujoco)\b", _home(spec))
    return found[1] if found else None


def _home(spec: EnvSpec) -> str:
    entry = spec.entry_point
    return entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")


def _register(package: str, env_id: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        import_optional(package, env_id, f'"rlctl[{_FAMILIES[package]}]"')
        if package == "minatar" and not any(i.startswith("MinAtar/") for i in gymnasium.registry):
            importlib.import_module("minatar.gym").register_envs()


def _lookup(env_id: str) -> EnvSpec | None:
    return gymnasium.registry.get(env_id) or _latest(env_id)


def _latest(stem: str) -> EnvSpec | None:
    versions = [spec for key, spec in gymnasium.registry.items() if _stem(key) == stem]
    return max(versions, key=lambda spec: spec.version or 0, default=None)


def _stem(env_id: str) -> str:
    return re.sub(r"[-_]v\d+$", "", env_id, flags=re.IGNORECASE)


def _advice(env_id: str) -> str:
    spelled = {key.lower(): key for key in gymnasium.registry}
    for namespace in ("", *_NAMESPACES):
        if key := spelled.get(namespace + env_id.lower()):
            return f"Did you mean {key}?"
    teams = {_stem(key).lower(): key for key in team_specs()}
    for stem, key in teams.items():
        if _stem(env_id).lower() == stem.partition("/")[2]:
            return f"Did you mean {key}?"
    stems = teams | {_stem(key).lower(): _stem(key) for key in gymnasium.registry}
    near = difflib.get_close_matches(_stem(env_id).lower()[:100], stems, n=1, cutoff=0.7)
    if near and (spec := _latest(stems[near[0]]) or find_team_spec(stems[near[0]])):
        return f"Did you mean {spec.id}?"
    if os.path.isfile(file := f"{env_id.partition('.')[0]}.py"):
        name = env_id.partition(".")[2] or "Name"
        return f"Name a class in {file} as {file}:{name}."
    return (
        "If a package or a file of yours registers it, name that too, "
        f"as in package:{env_id} or file.py:{env_id}."
    )
