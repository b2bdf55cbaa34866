"""What a new run takes from the one whose weights it starts with, for them to keep their sense."""

from typing import Any

from rlctl._declaring import Added
from rlctl.runs._folder import RunFolder
from rlctl.settings._config import Config
from rlctl.settings._config_text import read_config

# The settings that decide the shape of the weights, or what a network's inputs and outputs mean.
_ARCHITECTURE = (
    *("hidden", "actor_hidden", "critic_hidden", "activation", "layer_norm", "dueling"),
    *("action_layer", "action_gain", "convolutions", "frame_stack", "normalize_obs"),
    *("actions", "action_bins", "action_scale", "one_network"),
    *("command_input", "return_scale", "horizon_scale", "min_log_std"),
    *("recurrent", "memory_size"),
)
# So do these, whose defaults matter only where the first release could not train.
_HEADS_AND_SEATS = ("factored", "shared", "seat_ids")


def inherited_settings(config: Config, origin: RunFolder) -> dict[str, Any]:
    """A layer to put beneath the user's settings, and so over the preset."""
    origin.seats  # noqa: B018 (checks the folder)
    stored = read_config(origin.config_file)
    inherited = _architecture(config, stored)
    if config.values.get("reward_scale") == "auto" and "reward_scale" not in config.given:
        inherited["reward_scale"] = stored.get("reward_scale", 1.0)
    return inherited


def _architecture(config: Config, stored: dict[str, Any]) -> dict[str, Any]:
    found = {}
    for name, setting in config.schema.items():
        is_given = name in config.given or setting.rule.follows in config.given
        if name not in (*_ARCHITECTURE, *_HEADS_AND_SEATS) or not setting.is_ours or is_given:
            continue
        if name in stored:
            found[name] = stored[name]
        elif isinstance(setting.rule.as_before, Added):
            found[name] = setting.rule.as_before.value
    if {"actions", "action_bins"} & set(config.given):  # two ways to say one thing
        return {name: x for name, x in found.items() if name not in ("actions", "action_bins")}
    return found
