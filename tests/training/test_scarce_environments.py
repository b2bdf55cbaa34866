"""Robots, licences and slow simulators: one instance, few steps to spare, and a limit on time."""

import json
import math

import gymnasium
import pytest
from gymnasium.vector import SyncVectorEnv

import rlctl
from rlctl import InputError, RlctlWarning
from rlctl.runs._folder import RunFolder
from rlctl.settings._run import RunSettings
from rlctl.training import _timers
from rlctl.training._best import Best
from rlctl.training._starting import started
from tests.cli.in_process import shell  # noqa: F401
from tests.release.user_code import Pair
from tests.training import shops
from tests.training.shops import QUICK, Shop
from tests.training.short_runs import assert_same, checkpoint, rows, short, stopped, train


@pytest.fixture(autouse=True)
def counts(monkeypatch):
    for name in ("steps", "alive", "built"):
        monkeypatch.setattr(Shop, name, 0)


class Licensed(Shop):
    def __init__(self, days=7):
        if Shop.alive:
            raise OSError("the licence is in use")
        super().__init__(days=days)


def learned(run):
    return checkpoint(run.path / "last")["agents"]


def test_single_env_learns_as_a_run_with_two_does(tmp_path):
    single = train(tmp_path / "single", env=Licensed, single_env=True)
    assert (Shop.built, Shop.alive) == (1, 0)
    assert [row["step"] for row in rows(single.path, "eval")] == [42, 84, 120]
    usual = train(tmp_path / "usual", env=Shop, env_args={"days": 7})
    assert learned(single) == learned(usual)
    assert rlctl.evaluate(single, 3, env=Licensed, baseline="random").episodes == 3


def test_with_no_setting_it_goes_on_with_the_one_and_says_so(tmp_path):
    with pytest.warns(RlctlWarning, match="licence is in use.* --set single_env=true") as told:
        found = train(tmp_path / "found", env=Licensed)
        rlctl.resume(stopped(tmp_path / "parts", 60, env=Licensed), env=Licensed)
    assert len(told) == 3
    assert_same(found.path, tmp_path / "parts")
    assert_same(found.path, train(tmp_path / "told", env=Licensed, single_env=True).path)


@pytest.mark.parametrize(
    "settings",
    [{"env": Pair}, {"env": Shop, "workers": True}, {"env": lambda: SyncVectorEnv([Shop] * 2)}],
)
def test_any_source_lends_its_environment(settings, tmp_path):
    single = train(tmp_path / "single", single_env=True, **settings)
    assert Shop.built <= 2 and single.episodes == 2
    assert learned(single) == learned(train(tmp_path / "usual", **settings))


def test_scoring_best_again_starts_a_new_episode(tmp_path):
    run = stopped(tmp_path, 60, env=Licensed, single_env=True)
    rlctl.resume(run, env=Licensed, best_by="wear")
    assert {row["length"] for row in rows(run, "episode")} == {7}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"single_env": True, "num_envs": 2}, "Leave out num_envs"),
        ({"single_env": True, "eval_env_args": {"days": 2}}, "needs a second instance"),
        ({"eval_episodes": 0, "stop_at": 1}, "Leave out eval_episodes=0"),
        ({"best_by": "-"}, "best_by must be"),
        ({"stop_at": "soon"}, "stop_at"),
    ],
)
def test_what_cannot_be_combined_is_refused(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", env=Licensed, **settings)
    assert not (tmp_path / "run").exists()


def test_a_sweep_with_single_env_runs_one_at_a_time(tmp_path):
    with pytest.raises(InputError, match="Leave out --workers"):
        rlctl.sweep("dqn", f"{shops.__file__}:Shop", workers=2, single_env=True, out=tmp_path)


def test_updates_wait_for_an_episodes_end(tmp_path):
    settings = {"env": Shop, "env_args": {"days": 7}}
    with started([short(train_between_episodes=True, **settings)], tmp_path / "a") as trainer:
        agent, source, days = trainer.roster.agents[""], trainer.loop.source, []
        update = agent.run_update
        agent.run_update = lambda: days.append(source.steps) or update()
        run = trainer.run()
    assert set(days) == {*range(28, 120, 7), 120}
    assert run.updates == train(tmp_path / "b", **settings).updates
    parts = stopped(tmp_path / "c", 60, train_between_episodes=True, **settings)
    assert_same(rlctl.resume(parts, env=Shop).path, run.path)


def test_with_no_evaluation_best_is_the_last_policy(tmp_path):
    run = train(tmp_path, env=Shop, eval_episodes=0)
    assert (Shop.built, Shop.steps, rows(tmp_path, "eval"), run.episodes) == (1, 120, [], 0)
    latest = [row["return"] for row in rows(tmp_path, "episode")[-20:]]
    assert run.return_mean == pytest.approx(sum(latest) / 20)
    assert rlctl.resume(run, 160, env=Shop).best_step == 160
    assert rlctl.evaluate(run, 1, env=Shop).step == 160


def test_a_run_in_which_no_episode_ends_has_no_return(shell):  # noqa: F811
    line = "rlctl train --env Pendulum-v1 --steps 20 --set eval_episodes=0"
    assert "unknown" in shell(f"{line} --out run").out
    assert json.loads(shell("rlctl train --resume run --json").out)["return_mean"] is None


@pytest.mark.parametrize(("steps", "days"), [(5000, 200), (3000, 10), (2000, 50), (400, 20)])
def test_evaluation_takes_a_fifth_of_the_steps_and_waits_for_an_update(steps, days, tmp_path):
    settings = {"steps": steps, "learning_starts": steps // 2, "train_every": 50, "hidden": [4]}
    run = rlctl.train("dqn", Shop, env_args={"days": days, "price": 0}, out=tmp_path, **settings)
    assert steps * 0.1 < Shop.steps - steps <= steps * 0.2
    assert min(row["step"] for row in rows(tmp_path, "eval")) > steps // 2
    assert run.episodes >= 2


def test_an_episode_that_never_ends_is_cut_short(tmp_path):
    with pytest.warns(RlctlWarning, match="at 1,000 steps.*give eval_episodes a number"):
        rlctl.train("dqn", Shop, env_args={"days": math.inf}, steps=100, out=tmp_path)
    assert Shop.steps == 1100
    with pytest.warns(RlctlWarning, match="at 10,000 steps. eval_max_steps sets that"):
        never = {"env_args": {"days": math.inf}, "eval_episodes": 1, "final_episodes": 0}
        rlctl.train("dqn", Shop, steps=100, out=tmp_path / "long", **never)


def test_a_schedule_that_is_given_is_kept(tmp_path):
    seen = []
    rlctl.train("dqn", Shop, steps=60, eval_every=20, callback=seen.append, out=tmp_path)
    assert [(each.step, each.episodes) for each in seen] == [(20, 10), (40, 10), (60, 10)]


@pytest.mark.parametrize(
    ("goal", "price"), [({"stop_at": 5}, 1), ({"stop_at": 0, "best_by": "-wear"}, -1)]
)
def test_stop_at_ends_the_run(goal, price, tmp_path):
    settings = QUICK | goal | {"env_args": {"luck": 0, "price": price}, "steps": 10**6}
    run = rlctl.train("dqn", Shop, out=tmp_path, eval_every=100, **settings)
    assert run.steps < 2000 and run.info["wear"] == 10 * (price > 0)
    (tmp_path / "result.json").unlink()  # as after Ctrl-C during the final scoring
    assert rlctl.resume(run, env=Shop).steps == run.steps
    assert rlctl.resume(run, run.steps + 150, env=Shop, stop_at="never").steps == run.steps + 150


def test_max_seconds_ends_the_run_and_each_resume(tmp_path, monkeypatch):
    class Clock:
        def perf_counter(self):
            return Shop.steps  # a second for each step

    monkeypatch.setattr(_timers, "time", Clock())
    run = train(tmp_path, env=Shop, steps=10**9, max_seconds=50, eval_every=0)
    assert run.steps == run.best_step == 50
    assert rlctl.resume(run, env=Shop).steps == 100


@pytest.mark.parametrize(
    ("env", "agent", "why"),
    [("CartPole-v1", "dqn", "a finite choice"), ("Pendulum-v1", "sac", "continuous")],
)
def test_with_no_agent_one_is_chosen_by_the_spaces(env, agent, why, shell):  # noqa: F811
    _, out, err = shell(f"rlctl train --env {env} --steps 20 --set n_step=2 --json")
    assert json.loads(out)["agent"] == agent
    assert f"rlctl chose {agent}, because the actions are {why}" in err and f"preset {env}" in err


def test_choosing_builds_no_other_instance(tmp_path):
    run = rlctl.train(env=Licensed, steps=20, single_env=True, out=tmp_path / "a")
    assert (run.agent, Shop.built) == ("dqn", 1)

    class Dial(Licensed):
        action_space = gymnasium.spaces.Box(0, 1, ())

    run = rlctl.train(env=Dial, steps=20, single_env=True, out=tmp_path / "b")
    assert (run.agent, Shop.built) == ("sac", 2)


@pytest.mark.parametrize(
    ("old", "new", "wins"),
    [
        ([0, 100, 200], [0, 95, 195], True),
        ([0, 100, 200], [0, 0, 0], False),
        ([500, 500, 500], [500, 499], False),
        ([0, 100, 900], [0, 101], True),
        ([0, 100] * 5, [0, 99] * 5, False),
    ],
)
def test_with_few_episodes_the_later_policy_has_the_benefit_of_the_doubt(old, new, wins, tmp_path):
    best = Best(RunSettings(info={}), RunFolder(tmp_path), roster=None)
    best.evaluation = rlctl.Evaluation(1, old, [])
    assert best.is_beaten_by(rlctl.Evaluation(2, new, [])) == wins


def test_a_sweep_that_cannot_build_two_at_once_says_what_to_do(tmp_path):
    settings = {"seeds": 2, "out": tmp_path / "sweep", "env_args": {"port": str(tmp_path / "port")}}
    env = f"{shops.__file__}:Rig"
    with pytest.warns(RlctlWarning) as told:
        rlctl.sweep("dqn", env, workers=2, **settings, **QUICK)
        assert not rlctl.sweep("dqn", env, workers=1, **settings, **QUICK).failures
    assert any("add --workers 1" in str(each.message) for each in told)
