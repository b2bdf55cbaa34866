"""Finds the lowest cost that any controller could reach on a CityLearn district of batteries.

    python benchmarks/buildings_limit.py PATH_TO_2022_PHASE_1

It takes about a minute, and renews a table in docs/buildings.md. A linear program that knows every
hour's load and price gives a lower bound. CityLearn then plays the program's schedule, and the true
limit lies between the two figures.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from manual import markdown_table, publish
from scipy import sparse
from scipy.optimize import linprog

from rlctl.envs.citylearn._district import open_district

SPANS = {"The whole year": {}, "April to July": {"months": [4, 5, 6, 7]}}
INDICATORS = {
    "Played: cost": "cost_total",
    "Carbon": "carbon_emissions_total",
    "Daily peak": "daily_peak_average",
    "Ramping": "ramping_average",
    "Highest peak": "all_time_peak_average",
}


@dataclass(frozen=True)
class Battery:
    """Energy is in kWh, and a step is an hour."""

    capacity: float
    first_charge: float
    kept: float  # the share of the charge that is left after an hour
    powers: np.ndarray  # a fine grid, from just above 0 to the rated power
    efficiencies: np.ndarray  # one way, at each of those
    power_limits: list[tuple[float, float]]  # each is (a, b), for a power of at most a + b · charge


@dataclass(frozen=True)
class Plan:
    """`cost` is a share of the bill with no battery. The arrays are by the hour."""

    cost: float
    charge: np.ndarray  # at the hour's end
    buys: np.ndarray  # whether the battery takes power from the grid


def battery_of(building):
    battery = building.electrical_storage
    plain = building.active_actions == ["electrical_storage"] and battery.depth_of_discharge == 1
    if not plain or building.seconds_per_time_step != 3600:
        raise SystemExit(f"{building.name} is not a battery alone, used in full, by the hour.")
    shares = np.union1d(np.linspace(0, 1, 401), battery.power_efficiency_curve[0])[1:]
    charge, power = battery.capacity_power_curve * [[battery.capacity], [battery.nominal_power]]
    slopes = np.diff(power) / np.diff(charge)
    return Battery(
        battery.capacity,
        battery.initial_soc * battery.capacity,
        1 - battery.loss_coefficient,
        shares * battery.nominal_power,
        np.interp(shares, *battery.power_efficiency_curve) ** 0.5,
        [((power - slope * charge).max(), slope) for slope in slopes],
    )


def best_rates(battery, load):
    """The most that the battery could do, at any power, in an hour of this net load.

    These are the kWh stored from surplus solar power, those stored for each kWh bought beyond that,
    and the load covered for each kWh given up. Efficiency varies with power, which no linear
    program can follow. Taking the best for each hour keeps the result a lower bound.
    """
    powers, stored = battery.powers, battery.powers * battery.efficiencies
    surplus, deficit = max(-load, 0), max(load, 0)
    free = np.interp(surplus, np.r_[0, powers], np.r_[0, stored])
    beyond = powers > surplus + 1e-6
    per_bought = ((stored[beyond] - free) / (powers[beyond] - surplus)).max(initial=0)
    useful = min(deficit, powers[-1])
    at_deficit = np.interp(useful, powers, battery.efficiencies**2) ** 0.5
    per_given = (battery.efficiencies * np.minimum(1, deficit / powers)).max(initial=at_deficit)
    return free, per_bought, per_given


def cheapest_plan(battery, loads, prices):
    """Exports earn nothing. The battery's slow loss of capacity is ignored, in its favour."""
    hours, deficits = len(loads), loads.clip(min=0)
    free, per_bought, per_given = np.array([best_rates(battery, load) for load in loads]).T
    one = sparse.eye_array(hours)
    before = battery.kept * sparse.eye_array(hours, k=-1)
    first = np.r_[battery.first_charge, np.zeros(hours - 1)]

    # The variables, each by the hour: kWh stored for free, bought, and given out, and the charge.
    gained, lost = sparse.diags_array(per_bought), sparse.diags_array(1 / per_given)
    balance = sparse.hstack([one, gained, -lost, before - one])
    into = one / battery.efficiencies.max()
    limits = [sparse.hstack([into, one, one, -b * before]) for _, b in battery.power_limits]
    most = np.r_[free, np.full(hours, np.inf), deficits, np.full(hours, battery.capacity)]
    solved = linprog(
        np.r_[np.zeros(hours), prices, -prices, np.zeros(hours)],
        A_ub=sparse.vstack(limits),
        b_ub=np.concatenate([a + b * first for a, b in battery.power_limits]),
        A_eq=balance,
        b_eq=-first,
        bounds=np.column_stack([np.zeros_like(most), most]),
        method="highs",
    )
    if not solved.success:
        raise SystemExit(solved.message)
    _, bought, _, charge = solved.x.reshape(4, hours)
    return Plan(1 + solved.fun / (prices @ deficits), charge, bought > 1e-6)


def action_towards(battery, change, load, buys):
    """The share of rated power that comes nearest to that change of charge, and wastes nothing."""
    powers = np.r_[0, battery.powers]
    if change > 0:
        power = np.interp(change, np.r_[0, battery.powers * battery.efficiencies], powers)
        return (power if buys else min(power, max(-load, 0))) / powers[-1]
    power = np.interp(-change, np.r_[0, battery.powers / battery.efficiencies], powers)
    return -min(power, max(load, 0)) / powers[-1]


def loads_and_prices(building):
    """For the hours that are played: the last row is only observed."""
    data = building.energy_simulation
    loads = data.non_shiftable_load - np.asarray(building.pv.get_generation(data.solar_generation))
    return np.array([loads, building.pricing.electricity_pricing], float)[:, :-1]


def limit(path, **args):
    """A lower bound on CityLearn's `cost_total`, and its indicators when it plays the schedule.

    `cost_total` is a mean over buildings, each with its own meter, so each has its own program.
    """
    simulation = open_district(Path(path), args).simulation
    simulation.reset()
    houses = []
    for building in simulation.env.buildings:
        battery, (loads, prices) = battery_of(building), loads_and_prices(building)
        houses.append((building, battery, loads, cheapest_plan(battery, loads, prices)))
    while not simulation.env.terminated:
        hour, actions = simulation.env.time_step, []
        for building, battery, loads, plan in houses:
            change = plan.charge[hour] - building.electrical_storage.energy_init
            actions.append([action_towards(battery, change, loads[hour], plan.buys[hour])])
        simulation.step(actions)
    return np.mean([plan.cost for *_, plan in houses]), simulation.kpis()


if __name__ == "__main__":
    rows = [["Span", "Lower bound on cost", *INDICATORS]]
    for title, args in SPANS.items():
        bound, played = limit(sys.argv[1], **args)
        figures = [np.floor(bound * 1000) / 1000, *map(played.get, INDICATORS.values())]
        rows.append([title, *(f"{figure:.3f}" for figure in figures)])
    publish("buildings.md", "limit", markdown_table(rows))
