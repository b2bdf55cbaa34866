"""What a district achieves with no learning: the figures that a trained team is set against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from rlctl.envs.citylearn._district import District, open_district
from rlctl.envs.citylearn._simulation import import_citylearn, logging_untouched

RULES = ("BasicRBC", "OptimizedRBC", "BasicBatteryRBC")
NO_CONTROL = "no control"
_NET_LOAD = 8  # its place among a building's features


def surplus(obs: Any) -> list[float]:
    """Store any surplus of solar power, and cover any deficit from the battery."""
    return [min(max(-float(obs[_NET_LOAD]) / 2, -1.0), 1.0)]


@dataclass(frozen=True)
class Outcome:
    """CityLearn's indicators for the district, its net load in each step in kWh, and the return."""

    name: str
    kpis: dict[str, float]
    load: list[float]
    total: float = 0.0
    repeats: bool = True  # or else the data set leaves something to chance


def play_baselines(
    path: Path, args: Mapping[str, Any], rules: Sequence[str] = RULES
) -> list[Outcome]:
    """No control, then the cheapest of CityLearn's `rules` if any of them suits the district."""
    district = open_district(path, args)
    ruled = [outcome for rule in rules if (outcome := _play_rule(district, rule))]
    ruled.sort(key=_cost)
    return [_play_without_control(district), *ruled[:1]]


def _cost(outcome: Outcome) -> tuple[float, float]:
    """Consumption decides where a data set has no tariff."""
    return outcome.kpis.get("cost_total", 1), outcome.kpis.get("electricity_consumption_total", 1)


def _play_rule(district: District, rule: str) -> Outcome | None:
    env = district.simulation.env
    try:
        with logging_untouched():
            controller = getattr(import_citylearn("agents.rbc"), rule)(env)
    except ValueError:  # It has no schedule for one of the actions.
        return None
    # These rules read the hour alone, so no other observation is computed for them.
    controller.observation_names = [["hour"]] * len(env.buildings)

    def act() -> dict[str, Any]:
        hour = int(env.buildings[0].energy_simulation.hour[env.time_step])
        actions = controller.predict([[hour]] * len(env.buildings))
        return {each.name: action for each, action in zip(env.buildings, actions, strict=True)}

    return _play(district, rule, act)


def _play_without_control(district: District) -> Outcome:
    """This turns the district's actions off for good: an action of 0 would stop a heat pump."""
    with logging_untouched():
        import_citylearn("agents.base").BaselineAgent(district.simulation.env)
    return _play(district, NO_CONTROL, dict)


def _play(district: District, name: str, act: Callable[[], dict[str, Any]]) -> Outcome:
    district.reset()
    total = 0.0
    while district.agents:
        total += fmean(district.step(act())[1].values())
    return Outcome(name, district.simulation.kpis(), district.load(), total, district.repeats)
