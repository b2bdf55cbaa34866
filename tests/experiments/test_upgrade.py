"""A sweep that is older than a setting gives all of its runs the "as before" value."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import rlctl
from rlctl.experiments._design import design
from rlctl.experiments._sweep import opened
from rlctl.settings import _presets
from rlctl.settings._config import resolve
from rlctl.settings._config_text import config_text
from tests.settings.later_version import BEFORE, TODAY, change_dqn, later_values, upgrade

GIVEN = {"agent": "dqn", "env": "CartPole-v1", "steps": 5, "final_episodes": 1, "eval_episodes": 1}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned_jobs(file=None, grid=None, **changes):
    asked = design(file or {}, GIVEN | changes, 2, grid or {}, {}, None)
    with opened(asked, "s", 1, None) as sweep:
        return sweep.folder.jobs(*sweep.candidates)


def planned(*arguments, **changes):
    """The later settings of each run. A job's own process would know nothing of the upgrade."""
    jobs = planned_jobs(*arguments, **changes)
    return [later_values(resolve([job.layer]).values) for job in jobs]


@pytest.mark.parametrize("has_runs", [True, False])
def test_in_more_seeds_and_more_environments_and_at_every_later_call(has_runs, monkeypatch):
    rlctl.sweep(**GIVEN, seeds=1, out="s")
    if not has_runs:
        shutil.rmtree(next(Path("s").glob("*/")))
    upgrade(monkeypatch)
    assert planned(env=["CartPole-v1", "Acrobot-v1"], grid={"preset": [False]}) == [BEFORE] * 4
    assert planned() == [BEFORE] * 2


def test_a_new_sweep_has_the_new_defaults_at_every_call(monkeypatch):
    upgrade(monkeypatch)
    assert planned() == planned() == [TODAY] * 2


def test_it_keeps_them_through_a_second_upgrade_though_it_has_no_run(monkeypatch):
    upgrade(monkeypatch)
    planned()
    change_dqn(monkeypatch, ("memory", str, "none"), ("adam_eps", float | str, 7.0))
    assert planned() == [TODAY] * 2
    shutil.rmtree("s")
    assert planned() == [TODAY | {"memory": "none", "adam_eps": 7.0}] * 2


def test_a_default_that_its_setting_does_not_take_is_damage():
    planned_jobs()
    stored = json.loads(Path("s/sweep.json").read_bytes())
    stored["defaults"]["gamma"] = 2
    Path("s/sweep.json").write_text(json.dumps(stored))
    with pytest.raises(rlctl.InputError, match=r"sweep\.json is damaged: gamma must be at most 1"):
        planned_jobs()


def test_each_combination_keeps_what_its_own_preset_gave(monkeypatch):
    monkeypatch.setattr(_presets, "presets_of", lambda _: {"CartPole-v1": {"adam_eps": 0.5}})
    Path("s").mkdir()
    asked = {"agent": "dqn", "settings": {"steps": 5, "final_episodes": 1, "eval_episodes": 1}}
    Path("s/sweep.json").write_text(
        json.dumps({"format": 1, **asked, "search": None, "trials": []})
    )
    upgrade(monkeypatch)
    scales = [values["adam_eps"] for values in planned(grid={"preset": [True, False]})]
    assert scales == [0.5, 0.5, 1e-8, 1e-8]


def test_a_stored_runs_config_as_the_file_of_a_new_sweep(monkeypatch):
    file = tomllib.loads(config_text(resolve([GIVEN])))
    upgrade(monkeypatch)
    assert planned(file, {"lr": [0.1]}) == [BEFORE] * 2


def test_the_best_settings_repeat_a_run_of_the_sweep(monkeypatch):
    rlctl.sweep(**GIVEN, seeds=1, out="s")
    upgrade(monkeypatch)
    rlctl.sweep(**GIVEN, seeds=1, out="s")
    assert later_values(resolve([tomllib.loads(Path("s/best.toml").read_text())]).values) == BEFORE
