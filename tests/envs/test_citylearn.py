import importlib.util
import logging
import os

import numpy as np
import pytest
import yaml

from rlctl._errors import InputError
from rlctl.envs import EnvRecipe, open_source
from rlctl.envs.citylearn._simulation import import_citylearn, logging_untouched
from tests.envs.district import BATTERY_KW, LOADS, PANEL_KW, PRICE, SOLAR, device, write_district
from tests.envs.test_resume import assert_resumes
from tests.envs.toys import Recorder, advance, play

FIRST, END = 60, 107
NET_LOAD, CHARGE = 8, 10
UNIT = BATTERY_KW / 2
NET = LOADS["House_1"] - PANEL_KW * SOLAR / 1000

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("citylearn"), reason="needs CityLearn")


def district(path, **args):
    return EnvRecipe(
        f"citylearn:{path}", args if "months" in args else {"span": [FIRST, END]} | args
    )


def first_building(source):
    return source.scenario.simulation.env.buildings[0]


def plain_citylearn(path):
    with logging_untouched():
        return import_citylearn("citylearn").CityLearnEnv(
            str(path), offline=True, central_agent=False, episode_time_steps=[[FIRST, END]]
        )


def district_kpis(env):
    table = env.evaluate().dropna()
    return dict(table[table["level"] == "district"][["cost_function", "value"]].values)


def play_at_random(path):
    source = open_source(district(path), seed=0)
    drivers = {}
    for seed, (name, seat) in enumerate(source.seats.items()):
        drivers[name] = Recorder(seat.action_space, seed=seed)
    for _ in range(END - FIRST):
        advance(source, drivers)
    return source, {name: driver.streams[0] for name, driver in drivers.items()}


def assert_plays_as_citylearn(path, source, steps):
    env = plain_citylearn(path)
    env.reset()
    for hour in zip(*steps.values(), strict=True):
        env.step([step.action.tolist() for step in hour])
    assert source.scenario.report()["kpis"] == district_kpis(env)
    assert source.scenario.simulation.load() == [
        float(kwh) for kwh in env.net_electricity_consumption
    ]
    last = env.buildings[-1]
    charges = [step.next_obs[CHARGE] for step in steps[last.name]]
    np.testing.assert_allclose(charges, 2 * last.electrical_storage.soc[:-1] - 1)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_district(tmp_path_factory.mktemp("district"))


@pytest.fixture(scope="module")
def played(data):
    return play_at_random(data)


def test_the_adapter_changes_nothing_in_the_simulation(data, played):
    assert_plays_as_citylearn(data, *played)


def test_the_end_of_the_data_is_a_truncation(played):
    source, steps = played
    assert source.deterministic and source.finished[0].length == END - FIRST
    assert (steps["House_1"][-1].terminated, steps["House_1"][-1].truncated) == (False, True)


def test_a_return_is_the_money_saved(played):
    source, _ = played
    bill_without_storage = (PRICE * NET.clip(0))[FIRST:END].sum()
    saved = bill_without_storage - first_building(source).net_electricity_consumption_cost.sum()
    assert abs(saved) > 0.1
    expected = saved / PRICE.mean() / UNIT
    assert source.finished[0].by_agent["House_1"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("meter", "lag"), [("current", 0), ("previous", 1)])
def test_the_meter_shows_the_hour_that_was_asked_for(data, meter, lag):
    source = open_source(district(data, meter=meter, buildings="House_1"), seed=0)
    seen = [step.obs[NET_LOAD] for step in play(source, 24)["House_1"].streams[0]]
    np.testing.assert_allclose(seen[lag:], NET[FIRST : FIRST + 24 - lag] / UNIT, atol=1e-5)


@pytest.mark.parametrize(("months", "hours"), [(11, 48), ([12, 1], 96), ([2], 47)])
def test_months_choose_the_span(data, months, hours):
    source = open_source(district(data, months=months, buildings="House_1"), seed=0)
    played = first_building(source).energy_simulation.month[:-1]
    assert (len(played), set(played)) == (hours, set(np.ravel(months)))


def test_a_later_episode_resumes(data):
    assert_resumes(district(data, span=[FIRST, FIRST + 20], buildings=["House_2"]), 30)


def add_noise(schema):
    schema["buildings"]["House_1"]["noise_std"] = 0.05


def add_outages(schema):
    schema["simulation_end_time_step"] -= 1  # This model takes only whole days of rows.
    model = {
        "type": "citylearn.power_outage.ReliabilityMetricsPowerOutage",
        "attributes": {"saifi": 365.0, "caidi": 300.0, "start_time_steps": list(range(12))},
    }
    schema["buildings"]["House_1"]["power_outage"] = {
        "simulate_power_outage": True,
        "stochastic_power_outage": True,
        "stochastic_power_outage_model": model,
    }


def seed_outages(schema):
    add_outages(schema)
    outages = schema["buildings"]["House_1"]["power_outage"]
    outages["stochastic_power_outage_model"]["attributes"]["random_seed"] = 3


def drop_seed(schema):
    del schema["random_seed"]


@pytest.mark.parametrize(
    ("edit", "repeats"),
    [(add_noise, False), (add_outages, False), (drop_seed, False), (seed_outages, True)],
)
def test_a_district_is_deterministic_only_if_its_episodes_are_equal(tmp_path, edit, repeats):
    recipe = district(write_district(tmp_path, edit), buildings="House_1")
    with open_source(recipe, seed=0, evaluation=True) as source:
        for _ in range(3):
            play(source, END - FIRST)
    assert source.deterministic == repeats
    assert len({episode.total for episode in source.finished}) == (1 if repeats else 3)


@pytest.mark.parametrize(("edit", "repeats"), [(seed_outages, True), (add_noise, False)])
def test_a_district_in_workers_is_known_to_repeat_or_not(tmp_path, edit, repeats):
    with open_source(district(write_district(tmp_path, edit)), seed=0, workers=True) as source:
        assert source.deterministic == repeats


def test_a_noisy_district_resumes(tmp_path):
    folder = write_district(tmp_path, add_noise)
    assert_resumes(district(folder, span=[FIRST, FIRST + 20], buildings="House_1"), 30)


def test_a_noisy_district_has_one_set_of_baselines(tmp_path):
    recipe = district(write_district(tmp_path, add_noise), buildings="House_1")
    np.random.seed(1)
    first = recipe.data_set.play_baselines(["BasicRBC"])
    assert np.random.random() == np.random.RandomState(1).random()
    assert recipe.data_set.play_baselines(["BasicRBC"]) == first


def test_baselines_match_citylearns_own_loop(data):
    by_rule = {}
    for name in ("BasicRBC", "OptimizedRBC", "BasicBatteryRBC"):
        env = plain_citylearn(data)
        with logging_untouched():
            rule = getattr(import_citylearn("agents.rbc"), name)(env)
        observations, _ = env.reset()
        while not env.terminated:
            observations, *_ = env.step(rule.predict(observations))
        by_rule[name] = district_kpis(env)
    cheapest = min(by_rule, key=lambda name: by_rule[name]["cost_total"])

    idle, best = district(data).data_set.play_baselines()
    assert (best.name, best.kpis) == (cheapest, by_rule[cheapest])
    assert idle.kpis["cost_total"] == pytest.approx(1)
    unstored = sum(LOADS.values()) - len(LOADS) * PANEL_KW * SOLAR / 1000
    np.testing.assert_allclose(idle.load, unstored[FIRST:END], atol=1e-5)
    assert len(best.load) == END - FIRST


def test_other_devices_bring_citylearns_observations_and_reward(tmp_path):
    def add_tank(schema):
        schema["actions"]["dhw_storage"] = {"active": True}
        schema["observations"]["dhw_storage_soc"] = {"active": True}
        schema["buildings"]["House_1"] |= {
            "dhw_device": device("ElectricHeater", nominal_power=2.0),
            "dhw_storage": device("StorageTank", capacity=4.0),
        }

    recipe = district(write_district(tmp_path, add_tank), buildings="House_1", reward="schema")
    assert recipe.code == []
    source = open_source(recipe, seed=0)
    steps = play(source, 2, np.float32([0.9, 0.2]))["House_1"].streams[0]
    assert len(steps[0].obs) > 11
    assert [step.reward for step in steps] == [
        -max(x, 0) for x in source.scenario.simulation.load()
    ]
    assert steps[0].reward < 0


@pytest.fixture
def nothing_cached(tmp_path, monkeypatch):
    """CityLearn keeps a copy of each sizing table that it finds."""
    cache = str(tmp_path / "cache")
    monkeypatch.setattr(import_citylearn("data"), "user_cache_dir", lambda *_, **__: cache)
    monkeypatch.delenv("CITYLEARN_LOCAL_MISC_PATH", raising=False)
    monkeypatch.chdir(tmp_path)


def autosized_battery(folder):
    def edit(schema):
        schema["buildings"]["House_1"]["electrical_storage"]["autosize"] = True

    return district(write_district(folder, edit), buildings="House_1")


def write_battery_table(folder):
    sizes = {"capacity": 5.0, "nominal_power": 0.75, "depth_of_discharge": 1.0, "efficiency": 0.9}
    losses = {"loss_coefficient": 0.0, "capacity_loss_coefficient": 0.0}
    folder.mkdir()
    (folder / "battery_choices.yaml").write_text(yaml.dump({"A": {"attributes": sizes | losses}}))


@pytest.mark.usefixtures("nothing_cached")
def test_sizing_tables_are_found_in_a_clone_of_citylearn(tmp_path):
    recipe = autosized_battery(tmp_path / "clone/data/datasets/houses")
    write_battery_table(tmp_path / "clone/data/misc")
    assert first_building(open_source(recipe, seed=0)).electrical_storage.nominal_power == 0.75
    assert "CITYLEARN_LOCAL_MISC_PATH" not in os.environ


@pytest.mark.usefixtures("nothing_cached")
def test_the_advice_on_missing_sizing_tables_works(tmp_path, monkeypatch):
    recipe = autosized_battery(tmp_path / "some/where/houses")
    with pytest.raises(InputError, match="Copy that folder too, and set CITYLEARN_LOCAL_MISC_PATH"):
        open_source(recipe, seed=0)
    write_battery_table(tmp_path / "tables")
    monkeypatch.setenv("CITYLEARN_LOCAL_MISC_PATH", str(tmp_path / "tables"))
    assert first_building(open_source(recipe, seed=0)).electrical_storage.nominal_power == 0.75


@pytest.mark.usefixtures("nothing_cached")
def test_sizing_a_panel_names_the_package_that_it_needs(tmp_path, monkeypatch):
    def edit(schema):
        sizing = {"autosize": True, "autosize_attributes": {"epw_filepath": "sky.epw"}}
        schema["buildings"]["House_1"]["pv"] |= sizing

    monkeypatch.setattr(import_citylearn("energy_model"), "Pvwattsv8", None)
    recipe = district(write_district(tmp_path / "clone/datasets/houses", edit))
    (tmp_path / "clone/misc").mkdir()
    (tmp_path / "clone/misc" / import_citylearn("data").DataSet.PV_CHOICES_FILENAME).write_text(
        "a\n1"
    )
    with pytest.raises(InputError, match="pip install nrel-pysam"):
        open_source(recipe, seed=0)


def test_the_root_logger_is_left_alone(data):
    logging.getLogger().setLevel(logging.WARNING)
    open_source(district(data, buildings="House_1"), seed=0)
    assert logging.getLogger().level == logging.WARNING


def test_a_schema_that_names_foreign_code_counts_as_code(data, tmp_path):
    def edit(schema):
        schema["buildings"]["House_1"]["pv"]["type"] = "stranger.Panel"
        schema["reward_function"]["type"] = {"default": "citylearn.data.FileHandler"}

    assert district(data).code == []
    assert district(write_district(tmp_path, edit)).code == [
        "citylearn.data.FileHandler",
        "stranger.Panel",
    ]


@pytest.mark.parametrize(
    ("part", "args", "message"),
    [
        ("absent", {}, "no CityLearn schema at"),
        ("tariff.csv", {}, "not a CityLearn schema"),
        ("", {"month": 3}, r"Did you mean months\?"),
        ("", {"months": [13]}, "among those of the data"),
        ("", {"months": [11, 1]}, "do not follow one another"),
        ("", {"span": [5, 9000]}, r"within \[0, 192\]"),
        ("", {"buildings": ["House1"]}, r"Did you mean House_1\?"),
        ("", {"meter": "prevous"}, r"Did you mean previous\?"),
    ],
)
def test_bad_input_is_named(data, part, args, message):
    with pytest.raises(InputError, match=message):
        open_source(district(data / part, **args), seed=0)
