"""A sweep imports the code that its command names, and none that only its folder names."""

import json
import shutil
from pathlib import Path

import pytest

import rlctl
from rlctl.experiments._design import design
from rlctl.experiments._sweep import opened
from tests.runs.test_trust import CODE, rewrite

GIVEN = {"agent": "expected-sarsa", "env": "CartPole-v1", "steps": 5, "workers": 1, "out": "s"}
GIVEN |= {"final_episodes": 1, "eval_episodes": 1}
NAMING = {
    "agent": "theirs.py:Agent",
    "env": "theirs:CartPole-v1",
    "network": "theirs.py:Network",
    "objective": "theirs.py:Network",
    "wrappers": [{"name": "theirs.py:Wrapper"}],
    "env_args": {"preprocessing": {"name": "theirs:1"}},
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return rlctl.sweep(**GIVEN | {"out": tmp_path_factory.mktemp("sweep")}, seeds=1).path


@pytest.fixture(autouse=True)
def beside_their_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("theirs.py").write_text(CODE)
    yield
    assert not Path("ran").exists()


def edit_description(edit):
    description = json.loads(Path("s/sweep.json").read_bytes())
    edit(description)
    Path("s/sweep.json").write_text(json.dumps(description))


@pytest.mark.parametrize("setting", NAMING)
def test_a_run_that_names_code_is_refused(setting, original):
    (run,) = shutil.copytree(original, Path("s")).glob("*/*/seed-0")
    (run / "result.json").unlink()
    rewrite(run, **{setting: NAMING[setting]})
    with pytest.raises(rlctl.InputError, match=f"holds a run with {setting} = .*theirs"):
        rlctl.sweep(**GIVEN, seeds=2)


def test_so_is_one_that_came_after_the_sweep_began(original):
    (run,) = shutil.copytree(original, Path("s")).glob("*/*/seed-0")
    (run / "result.json").unlink()
    settings = {name: value for name, value in GIVEN.items() if name not in ("workers", "out")}
    with opened(design({}, settings, 1, {}, {}, None), "s", 1, None) as sweep:
        rewrite(run, network=NAMING["network"])
        (failure,) = sweep.run()["failures"]
    assert "holds a run with network = 'theirs.py:Network'" in failure["error"]


def test_code_is_no_former_default(original):
    shutil.copytree(original, "s")
    edit_description(lambda description: description["defaults"].update(NAMING))
    sweep = rlctl.sweep(**GIVEN, seeds=2)
    assert not sweep.failures
    assert not any("theirs" in file.read_text() for file in sweep.path.rglob("*.toml"))


def test_a_trial_has_only_what_the_search_varies():
    pytest.importorskip("optuna")
    search = GIVEN | {"seeds": 1, "ranges": {"lr": (0.1, 0.2)}, "grid": {"network": [""]}}
    (run,) = rlctl.sweep(**search, trials=1).path.glob("*/*/seed-0")

    later = shutil.copytree(run, str(run).replace("trial-001", "trial-002"))
    Path(later, "result.json").unlink()
    rewrite(Path(later), network=NAMING["network"])
    with pytest.raises(rlctl.InputError, match=r"trial-002.* holds a run with"):
        rlctl.sweep(**search, trials=2)

    shutil.rmtree(run)
    for name in ("network", "wrappers"):
        point = {"lr": 0.1, "network": "", name: NAMING[name]}
        edit_description(lambda description, p=point: description["trials"][0].update(settings=p))
        with pytest.raises(rlctl.InputError, match=r"theirs.* outside the search"):
            rlctl.sweep(**search, trials=1)
