import re
import subprocess
import sys

import pytest

import rlctl
from rlctl._errors import InputError
from rlctl.envs import EnvRecipe, open_source
from tests.envs.toys import play

pettingzoo = pytest.importorskip("pettingzoo", "1.28")
pytest.importorskip("mpe2")


def length(env, **args):
    with open_source(EnvRecipe(env, args), seed=0) as source:
        while not source.finished:
            play(source, 1)
    return source.finished[0].length


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize(
    "env",
    [
        "classic/rps-v2",
        "classic/rps_v2",
        "classic/rps",
        "pettingzoo:classic/rps-v2",
        "mpe/simple_spread-v4",
        "mpe2:mpe/simple_spread_v4",
    ],
)
def test_an_id_is_built_with_its_arguments(env):
    assert length(env, max_cycles=4) == 4


def test_an_id_is_recorded_in_one_spelling_and_is_no_code():
    for spelling in ("classic/rps_v2", "classic/rps"):
        assert (EnvRecipe(spelling).name, EnvRecipe(spelling).code) == ("classic/rps-v2", [])


def test_an_id_is_found_before_its_package_is_imported():
    script = "from rlctl.envs import EnvRecipe; print(EnvRecipe('mpe/simple_spread').name)"
    assert (
        subprocess.check_output([sys.executable, "-c", script]).strip() == b"mpe/simple_spread-v4"
    )


def test_an_id_has_its_modules_preset_and_is_evaluated_again(tmp_path):
    tiny = {"steps": 5, "eval_episodes": 1, "final_episodes": 0}
    run = rlctl.train("ddpg", "mpe/simple_spread-v4", out=tmp_path / "run", **tiny)
    assert "continuous_actions = true" in (run.path / "config.toml").read_text()
    assert list(rlctl.evaluate(run.path, 1).agents) == ["agent_0", "agent_1", "agent_2"]


@pytest.mark.parametrize("typed", ["classic/rps-v1", "clasic/rps-v2", "rps_v2"])
def test_the_id_that_is_offered_works(typed):
    with pytest.raises(InputError) as refusal:
        length(typed)
    (offered,) = re.findall(r"Did you mean (.*)\?", str(refusal.value))
    assert length(offered, max_cycles=2) == 2


@pytest.mark.filterwarnings("ignore:.*expected to be an instance")
def test_the_advice_to_name_the_file_that_registers_an_id_works(tmp_path):
    file = tmp_path / "relay_race.py"
    file.write_text(
        "import pettingzoo\npettingzoo.register('parallel', 'Baton-v0', 'tests.envs.toys:Relay')"
    )
    with pytest.raises(InputError, match=r"file\.py:Baton-v0"):
        length("Baton-v0")
    assert length(f"{file}:Baton-v0") == length(f"{file}:Baton_v0") == 5


@pytest.mark.parametrize(
    ("env", "args", "message"),
    [
        ("classic/rps-v2", {"hands": 3}, "has no argument hands"),
    ],
)
def test_what_cannot_be_played_is_named(env, args, message):
    with pytest.raises(InputError, match=message):
        length(env, **args)


def test_a_missing_extra_of_pettingzoo_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo.sisl.pursuit.pursuit", None)
    with pytest.raises(InputError, match=r'pip install "pettingzoo\[sisl\]"'):
        length("sisl/pursuit")


def test_a_pettingzoo_without_ids_is_to_be_upgraded(monkeypatch):
    monkeypatch.delattr(pettingzoo, "aec_registry")
    monkeypatch.delattr(pettingzoo, "parallel_registry")
    with pytest.raises(InputError, match="--upgrade pettingzoo"):
        length("classic/rps-v2")
