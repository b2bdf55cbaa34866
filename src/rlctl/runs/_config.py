"""Merges defaults, the preset and the user's settings into a run's complete, checked config."""

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlctl._errors import InputError
from rlctl._user_code import name_of
from rlctl.agents._agent import Agent
from rlctl.envs import EnvSource
from rlctl.runs._catalogue import AGENTS, agent_class, as_listed
from rlctl.runs._presets import find_preset
from rlctl.runs._schema import Setting, schema_of
from rlctl.runs._settings import RunSettings

Layer = Mapping[str, Any]

# What people who come from other toolkits type.
_OTHER_NAMES = {
    "learning_rate": "lr",
    "total_timesteps": "steps",
    "n_timesteps": "steps",
    "net_arch": "hidden",
    "train_freq": "train_every",
    "gradient_steps": "updates",
    "target_update_interval": "target_every",
    "exploration_final_eps": "epsilon_end",
    "exploration_initial_eps": "epsilon_start",
    "n_envs": "num_envs",
    "env_kwargs": "env_args",
}


@dataclass(frozen=True)
class Config:
    """From Python, the agent, the environment and other code may be objects rather than names."""

    kind: type[Agent]
    run: RunSettings
    agent: Any
    preset_name: str

    @property
    def schema(self) -> dict[str, Setting]:
        return _schema(self.kind)

    @property
    def values(self) -> dict[str, Any]:
        return {**vars(self.run), **vars(self.agent)}

    @property
    def source(self) -> EnvSource:
        run = self.run
        return EnvSource(run.env, run.env_args, run.wrappers, run.delay_reward)

    @property
    def agent_name(self) -> str:
        return name_of(self.run.agent)


def resolve(layers: Sequence[Layer], presets: bool = True) -> Config:
    """Later layers win. `presets` is off for a stored config, which is complete already."""
    agent = as_listed(_last(layers, "agent"))
    if not agent:
        raise InputError(f"Name an agent: {', '.join(AGENTS)}, or file.py:Class.")
    kind = agent_class(agent)
    schema = _schema(kind)
    given = [_checked(layer, schema, agent) for layer in (*layers, {"agent": agent})]
    preset_name = ""
    preset: Layer = {}
    if presets and isinstance(agent, str):
        env, choice = _last(given, "env"), _last(given, "preset", True)
        preset_name, preset = find_preset(agent, choice, _env_keys(env))

    values = {name: s.checked(s.default) for name, s in schema.items() if s.has_default}
    values["steps"] = kind.default_steps
    chosen: dict[str, Any] = {}
    for layer in given:
        # A complete config repeats lr as actor_lr, which does not make that the actor's own.
        repeated = [
            n for n in chosen if (to := schema[n].rule.follows) and chosen[n] == chosen.get(to)
        ]
        chosen = merged(_without_followers(chosen, repeated, layer, schema), layer)
    for layer in (_checked(preset, schema, agent), chosen):
        values = merged(_without_followers(values, list(values), layer, schema), layer)
    for name, setting in schema.items():
        if name not in values:
            derive = setting.rule.derive
            values[name] = derive(values) if derive else values[setting.rule.follows]

    def build(settings_class: type) -> Any:
        return settings_class(
            **{f.name: values[f.name] for f in dataclasses.fields(settings_class)}
        )

    return Config(kind, build(RunSettings), build(kind.Settings), preset_name)


def _schema(kind: type[Agent]) -> dict[str, Setting]:
    return {**schema_of(RunSettings), **schema_of(kind.Settings)}


def _last(layers: Sequence[Layer], name: str, default: Any = None) -> Any:
    return next((layer[name] for layer in reversed(layers) if name in layer), default)


def _env_keys(env: Any) -> list[str]:
    return [EnvSource(env).name, EnvSource(env).family] if env else []


def _checked(layer: Layer, schema: dict[str, Setting], agent: Any) -> dict[str, Any]:
    checked = {}
    for name, value in layer.items():
        if name not in schema:
            owner = getattr(agent, "__name__", agent)
            raise InputError(f"{owner} has no setting {name}. {_nearest(name, schema)}")
        is_object = name in ("agent", "env") and (callable(value) or hasattr(value, "step"))
        checked[name] = value if is_object else schema[name].checked(value)
    return checked


def _nearest(name: str, schema: dict[str, Setting]) -> str:
    known = {other: ours for other, ours in _OTHER_NAMES.items() if ours in schema}
    near = difflib.get_close_matches(name.lower(), [*schema, *known], n=1)
    return f"Did you mean {known.get(near[0], near[0])}?" if near else "`rlctl config` lists them."


def _without_followers(
    values: Layer, names: Sequence[str], layer: Layer, schema: dict[str, Setting]
) -> dict[str, Any]:
    """Drops those of `names` that follow a setting which `layer` gives."""
    dropped = [name for name in names if schema[name].rule.follows in layer]
    return {name: value for name, value in values.items() if name not in dropped}


def merged(base: Layer, layer: Layer) -> dict[str, Any]:
    """Tables merge key by key; anything else is replaced."""
    result = dict(base)
    for key, value in layer.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both else value
    return result
