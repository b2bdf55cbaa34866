import csv
import importlib.util
import json
import logging
from pathlib import Path

import numpy as np
import pytest

from rlctl._errors import InputError
from rlctl.envs import EnvSource, district_baselines, open_world
from rlctl.envs.citylearn._simulation import import_citylearn, logging_untouched
from tests.envs.test_resume import assert_resumes
from tests.envs.toys import Recorder, play

DATA = Path(__file__).parents[3] / "shared/data/citylearn/citylearn_challenge_2022_phase_1"
FIRST, END = 1000, 1048
NET_LOAD, CHARGE = 8, 10

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("citylearn"), reason="needs CityLearn"),
    pytest.mark.skipif(not DATA.is_dir(), reason="needs the CityLearn 2022 data set"),
]


def district(path=DATA, **args):
    return EnvSource(
        f"citylearn:{path}", args if "months" in args else {"span": [FIRST, END]} | args
    )


def column(file, name):
    with (DATA / file).open() as lines:
        return np.array([float(row[name]) for row in csv.DictReader(lines)])


def edited_schema(folder, edit):
    schema = json.loads((DATA / "schema.json").read_text()) | {"root_directory": str(DATA)}
    edit(schema)
    (folder / "schema.json").write_text(json.dumps(schema))
    return folder


def plain_citylearn():
    with logging_untouched():
        return import_citylearn("citylearn").CityLearnEnv(
            str(DATA), offline=True, central_agent=False, episode_time_steps=[[FIRST, END]]
        )


def district_kpis(env):
    table = env.evaluate().dropna()
    return dict(table[table["level"] == "district"][["cost_function", "value"]].values)


@pytest.fixture(scope="module")
def played():
    world = open_world(district(), seed=0)
    drivers = {}
    for seed, (name, seat) in enumerate(world.seats.items()):
        drivers[name] = Recorder(seat.action_space, seed=seed)
    for _ in range(END - FIRST):
        world.step(drivers)
    return world, {name: driver.streams[0] for name, driver in drivers.items()}


def test_the_adapter_changes_nothing_in_the_simulation(played):
    world, steps = played
    env = plain_citylearn()
    env.reset()
    for hour in zip(*steps.values(), strict=True):
        env.step([step.action.tolist() for step in hour])
    assert world.report()["kpis"] == district_kpis(env)
    assert world.series()["load"] == [float(kwh) for kwh in env.net_electricity_consumption]
    charges = [step.next_obs[CHARGE] for step in steps["Building_4"]]
    np.testing.assert_allclose(charges, 2 * env.buildings[3].electrical_storage.soc[:-1] - 1)


def test_the_end_of_the_data_is_a_truncation(played):
    world, steps = played
    assert world.deterministic and world.finished[0].length == END - FIRST
    assert (steps["Building_1"][-1].terminated, steps["Building_1"][-1].truncated) == (False, True)


def test_a_return_is_the_money_saved(played):
    world, _ = played
    building = world._simulation.env.buildings[0]
    price = column("pricing.csv", "electricity_pricing")
    load = column("Building_1.csv", "non_shiftable_load")
    idle = load - 4 * column("Building_1.csv", "solar_generation") / 1000
    saved = (price * idle.clip(0))[
        FIRST:END
    ].sum() - building.net_electricity_consumption_cost.sum()
    expected = saved / price.mean() / 2.5
    assert world.finished[0].by_agent["Building_1"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("meter", "lag"), [("current", 0), ("previous", 1)])
def test_the_meter_shows_the_hour_that_was_asked_for(meter, lag):
    world = open_world(district(meter=meter, buildings="Building_1"), seed=0)
    seen = [step.obs[NET_LOAD] for step in play(world, 24)["Building_1"].streams[0]]
    load = column("Building_1.csv", "non_shiftable_load")
    net = load - 4 * column("Building_1.csv", "solar_generation") / 1000
    np.testing.assert_allclose(seen[lag:], net[FIRST : FIRST + 24 - lag] / 2.5, atol=1e-5)


@pytest.mark.parametrize(
    ("months", "hours"), [(2, 28 * 24), ([12, 1], 62 * 24), ([7], 30 * 24 + 22)]
)
def test_months_choose_the_span(months, hours):
    simulation = open_world(district(months=months, buildings="Building_1"), seed=0)._simulation
    played = simulation.env.buildings[0].energy_simulation.month[:-1]
    assert (len(played), set(played)) == (hours, set(np.ravel(months)))


def test_a_later_episode_resumes():
    assert_resumes(district(span=[FIRST, FIRST + 20], buildings=["Building_2"]), 30)


def test_a_district_in_workers_also_needs_only_one_episode_to_evaluate():
    with open_world(district(), seed=0, workers=True) as world:
        assert world.deterministic


def test_baselines_match_citylearns_own_loop():
    idle, best = district_baselines(district())
    assert idle.kpis["cost_total"] == pytest.approx(1)
    env = plain_citylearn()
    rule = import_citylearn("agents.rbc").OptimizedRBC(env)
    observations, _ = env.reset()
    while not env.terminated:
        observations, *_ = env.step(rule.predict(observations))
    assert (best.name, best.kpis) == ("OptimizedRBC", district_kpis(env))  # On these two days.
    assert len(best.load) == len(idle.load) == END - FIRST


def test_other_devices_bring_citylearns_observations_and_reward(tmp_path):
    def add_tank(schema):
        schema["actions"]["dhw_storage"]["active"] = True
        schema["observations"]["dhw_storage_soc"]["active"] = True
        schema["buildings"]["Building_1"] |= {
            "dhw_device": {
                "type": "citylearn.energy_model.ElectricHeater",
                "attributes": {"nominal_power": 2.0},
            },
            "dhw_storage": {
                "type": "citylearn.energy_model.StorageTank",
                "attributes": {"capacity": 4.0},
            },
        }

    source = district(edited_schema(tmp_path, add_tank), buildings="Building_1", reward="schema")
    assert source.code == []
    world = open_world(source, seed=0)
    steps = play(world, 2, np.float32([0.2, 0]))["Building_1"].streams[0]
    assert len(steps[0].obs) > 11
    assert [step.reward for step in steps] == [-max(x, 0) for x in world.series()["load"]]


def test_the_root_logger_is_left_alone():
    logging.getLogger().setLevel(logging.WARNING)
    open_world(district(buildings="Building_1"), seed=0)
    assert logging.getLogger().level == logging.WARNING


def test_a_schema_that_names_foreign_code_counts_as_code(tmp_path):
    def edit(schema):
        schema["buildings"]["Building_1"]["pv"]["type"] = "stranger.Panel"
        schema["reward_function"]["type"] = {"default": "citylearn.data.FileHandler"}

    assert district().code == []
    assert district(edited_schema(tmp_path, edit)).code == [
        "citylearn.data.FileHandler",
        "stranger.Panel",
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (district("citylearn_challenge_2022"), "no CityLearn schema at"),
        (district(DATA / "pricing.csv"), "not a CityLearn schema"),
        (district(month=3), r"Did you mean months\?"),
        (district(months=[13]), "among those of the data"),
        (district(months=[1, 3]), "do not follow one another"),
        (district(span=[5, 9000]), r"within \[0, 8759\]"),
        (district(buildings=["Building1"]), r"Did you mean Building_1\?"),
        (district(meter="prevous"), r"Did you mean previous\?"),
    ],
)
def test_bad_input_is_named(source, message):
    with pytest.raises(InputError, match=message):
        open_world(source, seed=0)
