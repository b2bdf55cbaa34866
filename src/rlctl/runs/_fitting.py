"""The settings that only an environment can decide, once it has been built."""

from collections.abc import Mapping
from typing import Any

from rlctl._masks import is_of_combinations
from rlctl.envs import Source
from rlctl.settings._config import Config


def fitted_to(source: Source, config: Config) -> dict[str, Any]:
    """A layer to put over the user's settings."""
    fitted: dict[str, Any] = {}
    if source.num_envs != config.run.num_envs:
        fitted["num_envs"] = source.num_envs
    sizes = source.mask_sizes().items()
    is_joint = any(is_of_combinations(n, source.seats[name].action_space) for name, n in sizes)
    if is_joint and config.recipe.masks_by_choice and "factored" not in config.given:
        fitted["factored"] = False
    return fitted


def fitted_in(stored: Mapping[str, Any]) -> dict[str, Any]:
    """What `fitted_to` may have put into a run's config.toml, as a layer beneath the user's."""
    return {name: stored[name] for name in ("num_envs", "factored") if name in stored}
