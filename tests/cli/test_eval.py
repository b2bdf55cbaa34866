# ruff: noqa: F811 (the fixture is imported)
import json
import os
import re
import signal
import statistics

import pytest

from tests.cli.in_process import shell  # noqa: F401
from tests.deploy.shapes import tiny_run
from tests.envs import test_citylearn
from tests.envs.district import write_district
from tests.training.test_evaluate import Slider


class Terminated(Slider):
    def step(self, action):
        if self.render_mode:
            signal.raise_signal(signal.SIGTERM)
        return super().step(action)


def row(out, label):
    return re.search(rf"^{re.escape(label)}  +(.*)$", out, re.MULTILINE)[1].split()


def test_the_summary_and_json_agree_and_a_file_scores_the_same(shell):
    tiny_run("run", "dqn", "CartPole-v1")
    result = json.loads(shell("rlctl eval run --episodes 4 --json").out)
    assert result["return_mean"] == statistics.fmean(result["returns"])
    assert (result["episodes"], result["lengths"]) == (4, result["returns"])
    out = shell("rlctl eval run --episodes 4").out
    assert float(row(out, "Return")[0]) == pytest.approx(result["return_mean"], abs=0.06)
    low, _, high, *_ = row(out, "Interval")
    assert [float(low), float(high)] == pytest.approx(result["return_interval"], abs=0.06)
    shell("rlctl export run")
    played = shell("rlctl eval run --episodes 4 --policy run/policy.pt --json")
    assert json.loads(played.out) == result
    cut = shell("rlctl eval run --episodes 2 --set eval_max_steps=3")
    assert row(cut.out, "Cut off")[:3] == ["2", "of", "2,"]


def test_udrl_shows_asked_beside_achieved(shell):
    tiny_run("run", "udrl", "Pendulum-v1", env_args={"max_episode_steps": 5})
    line = "rlctl eval run --episodes 2 --desired-return -20 --horizon 7 --sample"
    result = json.loads(shell(f"{line} --json").out)
    assert (result["desired_return"], result["horizon"]) == (-20, 7)
    table = shell(line).out.partition("Achieved")[2]
    assert row(table, "Steps") == ["7", "5"]
    assert [float(x) for x in row(table, "Return")] == pytest.approx(
        [-20, result["return_mean"]], abs=0.06
    )


def test_cartpole_is_filmed_with_no_display(shell, monkeypatch):
    pytest.importorskip("pygame")
    pytest.importorskip("imageio_ffmpeg")
    image = pytest.importorskip("PIL.Image")
    monkeypatch.delenv("DISPLAY", raising=False)
    tiny_run("run", "dqn", "CartPole-v1", env_args={"max_episode_steps": 5})
    status, out, _ = shell("rlctl eval run --video films/cart.gif --json")
    assert (status, json.loads(out)["lengths"]) == (0, [5])
    with image.open("films/cart.gif") as gif:
        assert (gif.size, gif.n_frames) == ((600, 400), 6)


def test_sigterm_leaves_no_partial_video(shell):
    pytest.importorskip("imageio_ffmpeg")
    tiny_run("run", "dqn", f"{__file__}:Terminated")
    assert shell("rlctl eval run --video v.gif --trust-code").status == 143
    assert os.listdir() == ["run"]


@test_citylearn.pytestmark
def test_a_district_is_set_beside_its_baselines(shell, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    arguments = {"span": [10, 40], "buildings": ["House_1", "House_2"]}
    tiny_run("run", "ddpg", f"citylearn:{write_district(tmp_path / 'data')}", env_args=arguments)
    result = json.loads(shell("rlctl eval run --json").out)
    assert "baselines" not in result
    assert not (tmp_path / "cache").exists()
    out = shell("rlctl eval run").out
    _, rule, surplus = json.loads(shell("rlctl eval run --json --baselines").out)[
        "baselines"
    ].values()
    costs = (result["kpis"]["cost_total"], 1, rule["cost_total"], surplus["cost_total"])
    assert row(out, "Cost") == [f"{cost:.3f}" for cost in costs]
    for label, value in (*result["agents"].items(), ("Team (mean)", result["return_mean"])):
        assert float(row(out, label)[0]) == pytest.approx(value, abs=0.06)
    assert max(map(len, out.splitlines())) <= 80


def test_an_option_given_as_a_setting_is_refused(shell):
    refusal = shell("rlctl eval run --set seed=3")
    assert refusal.status == 2 and "--set does not take seed" in refusal.err
