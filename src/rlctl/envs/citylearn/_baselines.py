"""What a district achieves with no learning: the figures that a trained team is set against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlctl.envs.citylearn._district import open_district
from rlctl.envs.citylearn._simulation import Simulation, import_citylearn, logging_untouched

RULES = ("BasicRBC", "OptimizedRBC", "BasicBatteryRBC")


@dataclass(frozen=True)
class Outcome:
    """CityLearn's indicators for the district, and its net load in each step in kWh."""

    name: str
    kpis: dict[str, float]
    load: list[float]


def play_baselines(
    path: Path, args: Mapping[str, Any], rules: Sequence[str] = RULES
) -> list[Outcome]:
    """No control, then the cheapest of CityLearn's `rules` if any of them suits the district."""
    simulation = open_district(path, args).simulation
    ruled = [outcome for rule in rules if (outcome := _play_rule(simulation, rule))]
    ruled.sort(key=_cost)
    return [_play_without_control(simulation), *ruled[:1]]


def _cost(outcome: Outcome) -> tuple[float, float]:
    """Consumption decides where a data set has no tariff."""
    return outcome.kpis.get("cost_total", 1), outcome.kpis.get("electricity_consumption_total", 1)


def _play_rule(simulation: Simulation, rule: str) -> Outcome | None:
    env = simulation.env
    try:
        with logging_untouched():
            controller = getattr(import_citylearn("agents.rbc"), rule)(env)
    except ValueError:  # It has no schedule for one of the actions.
        return None
    simulation.reset()
    # These rules read the hour alone, so no other observation is computed for them.
    controller.observation_names = [["hour"]] * len(env.buildings)
    for hour in env.buildings[0].energy_simulation.hour[:-1].tolist():
        simulation.step(controller.predict([[hour]] * len(env.buildings)))
    return Outcome(rule, simulation.kpis(), simulation.load())


def _play_without_control(simulation: Simulation) -> Outcome:
    """This turns the district's actions off for good: an action of 0 would stop a heat pump."""
    with logging_untouched():
        import_citylearn("agents.base").BaselineAgent(simulation.env)
    simulation.reset()
    while not simulation.env.terminated:
        simulation.step([[] for _ in simulation.env.buildings])
    return Outcome("no control", simulation.kpis(), simulation.load())
