"""A world on CityLearn, which has indicators of its own to set beside its baselines."""

from collections.abc import Sequence

from rlctl._errors import InputError
from rlctl.envs._global_random import GlobalRandomKept, seed_global_random
from rlctl.envs._recipe import EnvRecipe
from rlctl.envs.citylearn import RULES, Outcome, play_baselines


def district_baselines(recipe: EnvRecipe, rules: Sequence[str] = RULES) -> list[Outcome]:
    """No control and the best built-in rule, on the same span. Each plays one whole episode."""
    if recipe.citylearn_path is None:
        raise InputError(f"Only CityLearn has baselines, and this is {recipe.name}.")
    with GlobalRandomKept():
        seed_global_random(0)  # Whatever the data set draws, its baselines are always the same.
        return play_baselines(recipe.citylearn_path, recipe.args, rules)
