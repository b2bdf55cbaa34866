"""The figures in `info`, through a run: its metrics, its best policy, sweeps and plots."""

import csv
import json

import pytest

import rlctl
from rlctl import InputError
from rlctl.experiments._curves import read_panels
from tests.cli.in_process import shell  # noqa: F401
from tests.training import shops
from tests.training.shops import QUICK, Shop
from tests.training.short_runs import assert_same, rows, stopped, train

SHOP = f"{shops.__file__}:Shop"
# The first evaluation is of a policy that has not learned to open.
SLOW_START = QUICK | {"learning_starts": 300, "eval_every": 200, "eval_episodes": 2, "seed": 1}


def test_they_reach_the_metrics_the_result_and_the_plots(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = rlctl.train("dqn", Shop, out=tmp_path, tensorboard=True, env_args={"luck": 0}, **QUICK)
    episodes = rows(tmp_path, "episode")
    assert [row["info"]["wear"] for row in episodes] == [2 * row["return"] for row in episodes]
    assert run.info == rows(tmp_path, "eval")[-1]["info"] == {"opened": 1, "wear": 10}
    assert run.info_kinds == {"opened": "last", "wear": "sum"}
    events = reader.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert events.Scalars("eval/info/wear")[-1].value == 10
    assert len(events.Scalars("episode/info/wear")) == len(episodes)

    def curve(y):
        return read_panels([tmp_path], "steps", y)[0].curves[0].y

    assert curve("wear") == pytest.approx(2 * curve("return"))
    assert curve("eval.wear") == pytest.approx(2 * curve("eval"))
    with pytest.raises(InputError, match="Did you mean wear"):
        curve("waer")


def test_the_command_shows_them_as_text(shell, tmp_path):  # noqa: F811
    (tmp_path / "odd.py").write_text(
        "import gymnasium\n"
        "class Odd(gymnasium.Wrapper):\n"
        "    def step(self, action):\n"
        "        return *self.env.step(action)[:4], {'[red]rate\\x1b': 0.5}\n"
    )
    line = "rlctl train dqn --env CartPole-v1 --steps 60 --set wrappers=odd.py:Odd"
    _, out, err = shell(line)
    assert r"'[red]rate\x1b' 0.5, the mean over an episode's steps" in out and "[red]rate" in err
    assert json.loads(shell(f"{line} --json").out)["info"] == {"[red]rate\x1b": 0.5}


def test_best_by_keeps_the_policy_with_the_best_figure(tmp_path):
    def best(by):
        run = rlctl.train("dqn", Shop, out=tmp_path / by, best_by=by, **SLOW_START)
        return run.best_step, run.info["wear"]

    assert best("return") == best("wear") == (600, 10)
    step, wear = best("-wear")
    assert step == 200 and wear < 10


def test_a_name_that_is_no_figure_loses_nothing(tmp_path):
    with pytest.raises(InputError, match=r"Did you mean wear\?.* --set info\.waer=last"):
        rlctl.train("dqn", Shop, out=tmp_path / "a", best_by="waer", **SLOW_START)
    run = rlctl.resume(tmp_path / "a", env=Shop, best_by="wear")
    whole = rlctl.train("dqn", Shop, out=tmp_path / "b", best_by="wear", **SLOW_START)
    assert rows(run.path) == rows(whole.path)
    rare = {"best_by": "waer", "info": {"waer": "last"}}
    assert rlctl.train("dqn", Shop, out=tmp_path / "c", **rare, **SLOW_START).best_step == 600


@pytest.mark.parametrize("settings", [{"num_envs": 2}, {"single_env": True}])
def test_they_resume_exactly(settings, tmp_path):
    settings |= {"env": Shop, "best_by": "-wear", "eval_episodes": "auto", "steps": 400}
    whole = train(tmp_path / "whole", **settings)
    for step in (123, 242):
        parts = stopped(tmp_path / str(step), step, **settings)
        assert_same(rlctl.resume(parts, env=Shop).path, whole.path)


def test_a_sweep_ranks_by_the_figure(tmp_path):
    grid = {"env_args.price": [1, -1]}
    swept = rlctl.sweep("dqn", SHOP, seeds=1, grid=grid, best_by="-wear", out=tmp_path, **QUICK)
    ranking = [(e["settings"], e["score"], e["info"]["opened"]) for e in swept.ranking]
    assert ranking[0] == ({"env_args.price": -1}, 0, 0) and ranking[1][1] > 0
    with (tmp_path / "runs.csv").open() as file:
        assert [float(row["info.wear"]) for row in csv.DictReader(file)] == [0, ranking[1][1]]


def test_eval_env_args_are_for_evaluation_alone(tmp_path):
    settings = QUICK | {"env_args": {"luck": 0, "days": 4}, "eval_env_args": {"price": 3}}
    run = rlctl.train("dqn", Shop, out=tmp_path / "run", **settings)
    assert max(row["return"] for row in rows(run.path, "episode")) == 4
    assert run.return_mean == rlctl.evaluate(run, env=Shop).return_mean == 12
    assert rlctl.evaluate(run, env=Shop, env_args={"price": 2}).return_mean == 8
    with pytest.raises(InputError, match="no argument prize"):
        rlctl.train("dqn", Shop, out=tmp_path / "bad", eval_env_args={"prize": 3})
    assert not (tmp_path / "bad").exists()


def test_code_in_eval_env_args_needs_trust(tmp_path):
    run = train(tmp_path, env="CartPole-v1")
    file = run.path / "config.toml"
    named = 'eval_env_args = { render_mode = "evil.py:run" }'
    file.write_text(file.read_text().replace("eval_env_args = {}", named))
    for opening in (rlctl.evaluate, rlctl.resume):
        with pytest.raises(InputError, match=r"names code that would be run: evil\.py:run"):
            opening(run)


class Risky(Shop):
    """Tells of a crash, which staying shut is, only when there is one."""

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {} if action else {"crash": True}


def test_a_flag_that_an_episode_never_gives_is_false(tmp_path):
    run = rlctl.train("dqn", Risky, out=tmp_path / "run", best_by="-crash", **SLOW_START)
    assert (run.best_step, run.info) == (600, {"crash": 0})
    result = rlctl.evaluate(run, 3, env=Risky, baseline=shops.never_open)
    assert (result.info, result.baselines[0].info_difference) == ({"crash": 0}, {"crash": -1})
    parts = stopped(tmp_path / "parts", 555, env=Risky, **SLOW_START)
    whole = train(tmp_path / "whole", env=Risky, **SLOW_START)
    assert_same(rlctl.resume(parts, env=Risky).path, whole.path)


def test_an_extended_run_sets_its_first_best_against_later_ones_on_equal_terms(tmp_path):
    for seed in range(8):
        settings = QUICK | {"steps": 40, "seed": seed, "env_args": {"luck": 2}, "lr_steps": 1500}
        run = rlctl.train("dqn", Shop, out=tmp_path / str(seed), eval_every=0, **settings)
        assert rlctl.resume(run, 1500, env=Shop).best_step == 1500
