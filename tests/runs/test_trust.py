import shutil
import sys
from pathlib import Path

import gymnasium
import pytest
import tomli_w

import rlctl
from rlctl import InputError
from rlctl.runs import _opening
from rlctl.settings._config_text import read_config
from tests.training.short_runs import train
from tests.training.toys import Dropping

CODE = """
from pathlib import Path
from gymnasium import Wrapper
from gymnasium.envs.classic_control import CartPoleEnv as Env
from rlctl.agents._dqn import DQN as Agent
from torch import nn

Path(__file__).with_name("ran").touch()

def Network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.ReLU(), nn.Linear(8, outputs))
"""
SETTINGS = {"env": "CartPole-v1", "steps": 5, "layer_norm": False}
OPENERS = {
    "resume": rlctl.resume,
    "evaluate": lambda run, **options: rlctl.evaluate(run, 1, **options),
    "load": rlctl.load,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), **SETTINGS).path


@pytest.fixture
def naming(original, tmp_path):
    """A run whose `setting` names a file, which leaves a mark when it is imported."""

    def run_naming(setting):
        run = shutil.copytree(original, tmp_path / "run")
        file = tmp_path / "theirs.py"
        file.write_text(CODE)
        value = {"wrappers": [f"{file}:Wrapper"], "env_args": {"plugin": f"{file}:Env"}}.get(
            setting, f"{file}:{setting.title()}"
        )
        rewrite(run, **{setting: value})
        return run, value, tmp_path / "ran"

    return run_naming


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("setting", ["agent", "network", "env", "wrappers", "env_args"])
def test_code_that_a_run_names_does_not_run_unasked(setting, opener, naming):
    run, _, mark = naming(setting)
    if opener == "load" and setting not in ("agent", "network"):
        assert rlctl.load(run).act([0, 0, 0, 0]) in (0, 1)
    else:
        with pytest.raises(InputError, match=r"(?s)theirs\.py.*trust_code=True"):
            OPENERS[opener](run)
    assert not mark.exists()


@pytest.mark.parametrize("how", ["trusted", "named again"])
@pytest.mark.parametrize("setting", ["agent", "network", "env", "wrappers"])
def test_it_runs_when_asked(setting, how, naming):
    run, value, mark = naming(setting)
    options = {"trust_code": True} if how == "trusted" else {setting: value}
    assert rlctl.resume(run, **options).steps == 5
    assert mark.exists()


@pytest.mark.parametrize(
    ("setting", "opener"),
    [(each, "evaluate") for each in ("agent", "network", "env", "wrappers")]
    + [("network", "load"), ("wrappers", "resume")],
)
def test_the_import_refuses_what_the_scan_overlooks(setting, opener, naming, monkeypatch):
    monkeypatch.setattr(_opening, "code_of", lambda *_: [])
    run, value, mark = naming(setting)
    with pytest.raises(InputError, match=r"(?s)theirs\.py.*trust_code=True"):
        OPENERS[opener](run)
    assert not mark.exists()
    OPENERS[opener](run, **{setting: value})
    assert mark.exists()


def rewrite(run, **settings):
    config = run / "config.toml"
    config.write_text(tomli_w.dumps(read_config(config) | settings))


@pytest.fixture
def mark(tmp_path, monkeypatch):
    """Left by theirs.py, in the working directory, when it is imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("theirs.py").write_text(CODE)
    yield tmp_path / "ran"
    sys.modules.pop("theirs", None)


@pytest.mark.parametrize("scans", [True, False])
@pytest.mark.parametrize("name", ["theirs.py:1", "theirs:1", "theirs.py:Wrapper"])
def test_ataris_preprocessing_is_no_way_in(name, scans, original, mark, monkeypatch):
    pytest.importorskip("ale_py")
    if not scans:
        monkeypatch.setattr(_opening, "code_of", lambda *_: [])
    run = shutil.copytree(original, Path("run"))
    rewrite(run, env="ALE/Pong-v5", env_args={"preprocessing": {"name": name}})
    with pytest.raises(InputError, match=r"(?s)theirs.*trust_code=True"):
        rlctl.evaluate(run)
    assert not mark.exists()


@pytest.mark.parametrize("inner", ["theirs:CartPole-v1", "theirs:2048-v0", "theirs:"])
def test_nor_is_an_id_that_the_users_function_hands_to_gymnasium(inner, original, mark):
    run = shutil.copytree(original, Path("run"))
    rewrite(run, env_args={"inner": inner})
    with pytest.raises(InputError, match=r"(?s)theirs.*trust_code=True"):
        rlctl.evaluate(run, env=lambda inner: gymnasium.make(inner))
    assert not mark.exists()


def test_an_objective_needs_trust_only_for_training(mark):
    run = train("run", "expected-sarsa", **SETTINGS).path
    rewrite(run, objective="theirs.py:Network")
    assert rlctl.evaluate(run, 1).episodes == 1
    with pytest.raises(InputError, match=r"(?s)theirs\.py.*trust_code=True"):
        rlctl.resume(run)
    assert not mark.exists()


def test_a_refusal_leaves_the_user_free_to_import_that_code(naming, tmp_path):
    run, value, mark = naming("agent")
    with pytest.raises(InputError, match="trust_code=True"):
        rlctl.load(run)
    train(tmp_path / "new", value, **SETTINGS)
    assert mark.exists()


def test_naming_one_piece_of_code_trusts_no_other(naming):
    run, _, mark = naming("wrappers")
    with pytest.raises(InputError, match=r"theirs\.py"):
        rlctl.resume(run, env="CartPole-v1")
    assert not mark.exists()


def test_init_from_takes_weights_and_no_code(naming, tmp_path):
    run, _, mark = naming("agent")
    assert train(tmp_path / "new", **SETTINGS, init_from=run).steps == 5
    assert not mark.exists()


@pytest.mark.parametrize(
    "code", [{"network": lambda *sizes: Dropping(*sizes)}, {"wrappers": [lambda env: env]}]
)
def test_a_lambda_must_be_passed_again(code, tmp_path):
    train(tmp_path, env="CartPole-v1", steps=5, **code)
    with pytest.raises(InputError, match="<python lambda>, which cannot be imported again"):
        rlctl.resume(tmp_path)
    assert rlctl.resume(tmp_path, 9, **code).steps == 9
