import shutil

import numpy as np
import pytest

import rlctl
from rlctl.envs import EnvRecipe, Outcome
from rlctl.envs.citylearn import DataSet
from rlctl.envs.citylearn._load_plot import load_figure
from tests.deploy.shapes import tiny_run
from tests.envs import test_citylearn
from tests.envs.district import write_district

pytestmark = test_citylearn.pytestmark

ARGS = {"span": [10, 40], "buildings": ["House_1", "House_2"]}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache" / name)
    return tmp_path / "cache"


def test_the_baselines_and_the_plot(tmp_path):
    pytest.importorskip("matplotlib")
    data = write_district(tmp_path / "data")
    run = tiny_run(tmp_path / "run", "ddpg", f"citylearn:{data}", env_args=ARGS)
    assert not rlctl.evaluate(run).baselines
    with pytest.raises(rlctl.InputError, match="no week 2"):
        rlctl.evaluate(run, plot=tmp_path / "week.svg", week=2, progress=pytest.fail)
    result = rlctl.evaluate(run, plot=tmp_path / "week.svg")
    idle, rule = result.baselines
    assert (idle.name, idle.kpis["cost_total"]) == ("no control", pytest.approx(1))
    assert rule.name.endswith("RBC")
    assert (result.episodes, list(result.agents)) == (1, ARGS["buildings"])
    assert result.details["kpis"].keys() == rule.kpis.keys()
    assert all(name in (tmp_path / "week.svg").read_text() for name in ("ddpg", rule.name))


@pytest.mark.parametrize(("noise", "episodes"), [(0, 1), (0.05, 3)])
def test_a_noisy_district_is_scored_on_several_fresh_episodes(tmp_path, noise, episodes):
    def edit(schema):
        schema["buildings"]["House_1"]["noise_std"] = noise

    env, scored = f"citylearn:{write_district(tmp_path / 'data', edit)}", []
    run = rlctl.train(
        "ddpg",
        env,
        env_args=ARGS,
        steps=4,
        eval_episodes=3,
        final_episodes=3,
        out=tmp_path / "run",
        callback=scored.append,
    )
    assert len(set(scored[-1].returns)) == scored[-1].episodes == episodes
    assert (run.return_mean != scored[-1].return_mean) == bool(noise)


def test_baselines_are_played_again_only_when_they_could_differ(tmp_path, cache, monkeypatch):
    played = []

    def play(recipe):
        played.append(recipe)
        return [Outcome("no control", {"cost_total": len(played)}, [0.5])]

    def cost(folder, **args):
        recipe = EnvRecipe(f"citylearn:{folder}", args)
        return recipe.data_set.baselines(lambda _: None)[0].kpis["cost_total"]

    monkeypatch.setattr(DataSet, "play_baselines", play)
    data, copy = write_district(tmp_path / "data"), write_district(tmp_path / "copy")
    assert [cost(data), cost(data), cost(copy), cost(copy, months=8)] == [1, 1, 1, 2]
    (copy / "tariff.csv").write_text("other prices")
    assert cost(copy) == 3
    for file in cache.rglob("*.json"):
        file.write_text('{"format": 1, "outcomes": [{"name": 3}]}')
    assert [cost(data), cost(data)] == [4, 4]
    shutil.rmtree(cache)
    cache.write_text("in the way")
    assert [cost(data), cost(data)] == [5, 6]


@pytest.mark.parametrize(("week", "first", "end"), [(None, 168, 336), (1, 0, 168), (3, 336, 400)])
def test_the_plot_shows_the_week_asked_for_or_that_of_the_peak(week, first, end):
    pytest.importorskip("matplotlib")
    load = np.arange(400.0)
    idle = Outcome("no control", {}, list(-abs(load - 200)))
    shaded, line = load_figure("ddpg", load, [idle], week, hours=1).axes[0].patches
    np.testing.assert_array_equal(line.get_data().values, load[first:end])
    np.testing.assert_array_equal(shaded.get_data().values, idle.load[first:end])
    assert line.get_data().edges[0] == first / 24
    with pytest.raises(rlctl.InputError, match="no week 4: the episode has 3"):
        load_figure("ddpg", load, [idle], 4, hours=1)


def test_its_rules_and_indicators_are_baselines_and_figures_like_any_other(tmp_path):
    env = f"citylearn:{write_district(tmp_path / 'data')}"
    run = tiny_run(tmp_path / "run", "ddpg", env, env_args=ARGS, best_by="-cost_total")
    named = ["no-control", "BasicRBC", "surplus", lambda obs: [0.0]]
    result = rlctl.evaluate(run, baseline=named)
    idle, hourly, surplus, still = result.baselines
    assert [each.name for each in (idle, hourly, surplus)] == ["no control", "BasicRBC", "surplus"]
    assert result.info == result.details["kpis"]
    assert idle.return_mean == 0 and still.return_mean == pytest.approx(0, abs=1e-4)
    assert still.kpis["cost_total"] == pytest.approx(1, abs=1e-4)
    for each in (hourly, surplus):  # The reward is money saved.
        assert (each.return_mean > 0) == (each.info["cost_total"] < 1)
        assert each.difference == pytest.approx(result.return_mean - each.return_mean)
        assert each.difference_interval is None and "cannot tell" not in each.verdict
    assert len(rlctl.evaluate(run, baselines=True).baselines) == 2
    assert rlctl.evaluate(run, baselines="all").baselines[2] == surplus
