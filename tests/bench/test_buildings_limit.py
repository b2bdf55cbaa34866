import dataclasses
import importlib
from pathlib import Path

import numpy as np
import pytest

from rlctl.envs.citylearn._district import open_district
from tests.envs import test_citylearn
from tests.envs.district import write_district

pytest.importorskip("scipy")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("buildings_limit")


@pytest.fixture
def battery(script):
    """10 kWh and 4 kW, of which a fifth is lost on the way in and again on the way out."""
    return script.Battery(10, 0, 1, np.linspace(0.01, 4, 400), np.full(400, 0.8), [(4, 0)])


@pytest.mark.parametrize(
    ("changes", "loads", "prices", "cost"),
    [
        ({}, [-2, 2], [1, 1], (2 - 2 * 0.64) / 2),  # The surplus is stored.
        ({}, [0, 1.28], [1, 2], 2 / 2.56),  # It pays to buy 2 kWh early.
        ({}, [0, 1.28], [1, 1.5], 1),  # It does not.
        ({}, [2, -2], [1, 1], 1),  # The sun comes too late.
        ({}, [-9, 4], [9, 1], (4 - 4 * 0.64) / 4),  # Only 4 kW go in.
        ({}, [-4, -4, 5], [1, 1, 1], 1 / 5),  # Only 4 kW come out.
        ({"capacity": 1}, [-2, 2], [1, 1], (2 - 0.8) / 2),
        ({"kept": 0.5}, [-2, 2], [1, 1], (2 - 0.64) / 2),
        ({"first_charge": 1}, [2, 2], [1, 3], (2 + 1.5 / 0.8) / 8),  # It is topped up to 2.5.
        ({"first_charge": 10, "power_limits": [(4, -0.3)]}, [2], [1], 1 / 2),
    ],
)
def test_the_cheapest_plan_on_paper(script, battery, changes, loads, prices, cost):
    battery = dataclasses.replace(battery, **changes)
    plan = script.cheapest_plan(battery, np.array(loads, float), np.array(prices, float))
    assert plan.cost == pytest.approx(cost)


@test_citylearn.pytestmark
def test_citylearn_comes_close_to_the_bound_and_a_rule_does_not(script, tmp_path):
    path = write_district(tmp_path)
    bound, played = script.limit(path)
    assert bound <= played["cost_total"] < 1.03 * bound

    district = open_district(path, {})
    observations, _ = district.reset()
    while district.agents:
        actions = {name: [-obs[test_citylearn.NET_LOAD] / 2] for name, obs in observations.items()}
        observations, *_ = district.step(actions)
    assert 1.1 * bound < district.simulation.kpis()["cost_total"] < 1
