"""A world on CityLearn, which has indicators of its own to set beside its baselines."""

from collections.abc import Sequence
from typing import Any

from rlctl._errors import InputError
from rlctl.envs._seeded_world import LocalPool, SeededWorld
from rlctl.envs._source import EnvSource
from rlctl.envs._streams import Seat
from rlctl.envs.citylearn import RULES, Outcome, play_baselines


class DistrictWorld(SeededWorld):
    def __init__(self, pool: LocalPool, seats: dict[str, Seat], **options: Any) -> None:
        super().__init__(pool, seats, **options)
        self.deterministic = True
        self._simulation = pool.envs[0].env.unwrapped.simulation

    def report(self) -> dict[str, Any]:
        return {"kpis": self._simulation.kpis()}

    def series(self) -> dict[str, list[float]]:
        return {"load": self._simulation.load()}


def district_baselines(source: EnvSource, rules: Sequence[str] = RULES) -> list[Outcome]:
    """No control and the best built-in rule, on the same span. Each plays one whole episode."""
    if source.citylearn_path is None:
        raise InputError(f"Only CityLearn has baselines, and this is {source.name}.")
    return play_baselines(source.citylearn_path, source.args, rules)
