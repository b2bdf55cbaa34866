"""A world on CityLearn, which has indicators of its own to set beside its baselines."""

from collections.abc import Sequence
from typing import Any

from rlctl._errors import InputError
from rlctl.envs._global_random import GlobalRandomKept, seed_global_random
from rlctl.envs._recipe import EnvRecipe
from rlctl.envs._seeded_world import LocalPool, SeededWorld
from rlctl.envs._streams import Seat
from rlctl.envs._team import Team
from rlctl.envs.citylearn import RULES, District, Outcome, play_baselines


class DistrictWorld(SeededWorld):
    def __init__(self, pool: LocalPool, seats: dict[str, Seat], **options: Any) -> None:
        super().__init__(pool, seats, **options)
        self._district = district_of(pool.envs[0])
        self.deterministic = self._district.repeats

    def report(self) -> dict[str, Any]:
        return {"kpis": self._district.simulation.kpis()}

    def series(self) -> dict[str, list[float]]:
        return {"load": self._district.simulation.load()}


def district_of(team: Team) -> District:
    district: District = team.env.unwrapped
    return district


def district_baselines(recipe: EnvRecipe, rules: Sequence[str] = RULES) -> list[Outcome]:
    """No control and the best built-in rule, on the same span. Each plays one whole episode."""
    if recipe.citylearn_path is None:
        raise InputError(f"Only CityLearn has baselines, and this is {recipe.name}.")
    with GlobalRandomKept():
        seed_global_random(0)  # Whatever the data set draws, its baselines are always the same.
        return play_baselines(recipe.citylearn_path, recipe.args, rules)
