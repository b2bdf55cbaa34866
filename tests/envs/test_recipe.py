import dataclasses
import sys

import gymnasium
import numpy as np
import pytest

from rlctl._errors import InputError
from rlctl.envs import EnvRecipe, open_source
from tests.envs.toys import Counter, play, transitions

USER_FILE = """
import gymnasium
from tests.envs.toys import Counter

class Mine(Counter):
    pass

class Double(gymnasium.RewardWrapper):
    def __init__(self, env, factor=2):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward

def broken():
    raise ValueError("no valve")

def nothing():
    return 3

gymnasium.register("Mine-v0", Mine, kwargs={"length": 2})
"""


@pytest.fixture(scope="module")
def user_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("my envs") / "my_envs.py"
    file.write_text(USER_FILE)
    return file


def first_length(recipe):
    source = open_source(recipe, seed=0)
    play(source, 10)
    return source.finished[0].length


def test_every_form_of_name(user_file, monkeypatch):
    assert first_length(EnvRecipe(f"{user_file}:Mine")) == 3
    assert first_length(EnvRecipe(f"{user_file}:Mine-v0")) == 2
    monkeypatch.chdir(user_file.parent)
    assert first_length(EnvRecipe("my_envs:Mine-v0", {"length": 4})) == 4
    assert first_length(EnvRecipe("my_envs:Mine", {"length": 9, "max_episode_steps": 5.0})) == 5
    assert EnvRecipe("my_envs.py:Mine").name == f"{user_file}:Mine"


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (EnvRecipe("Cartpole-v1"), r"Did you mean CartPole-v1\?"),
        (EnvRecipe("Taxi-v2"), r"Did you mean Taxi-v[34]\?"),
        (EnvRecipe("CartPole_v1"), r"Did you mean CartPole-v1\?"),
        (EnvRecipe("Hopper-v3"), r"Hopper-v5"),
        (EnvRecipe("Qwxz-v0"), "as in package:Qwxz-v0"),
        (EnvRecipe("no_such_module:Env"), "no module no_such_module"),
        (EnvRecipe("env.py"), "file.py:Name"),
        (EnvRecipe("Pendulum-v1", {"gg": 1}), r"no argument gg. Did you mean g\?"),
        (EnvRecipe("FrozenLake-v1", {"map_name": "9x9"}), "cannot be built with map_name='9x9'"),
        (EnvRecipe("CartPole-v1", {"sutton_barto_reward": "no"}), "needs true or false"),
        (EnvRecipe("CartPole-v1", {"max_episode_steps": 0}), "whole number above 0"),
        (EnvRecipe("CartPole-v1", wrappers=["TimeLimt"]), r"Did you mean TimeLimit\?"),
        (EnvRecipe("CartPole-v1", wrappers=["TimeLimit"]), "needs the argument max_episode_steps"),
        (EnvRecipe("CartPole-v1", wrappers=["ClipAction"]), "ClipAction cannot be applied"),
        (EnvRecipe("CartPole-v1", wrappers=["importlib"]), "no wrapper importlib"),
        (EnvRecipe("CartPole-v1", wrappers=["RecordVideo"]), "eval --video"),
        (EnvRecipe("CartPole-v1", wrappers=[{"steps": 3}]), "A wrapper is a name"),
    ],
)
def test_bad_input_is_named(recipe, message):
    with pytest.raises(InputError, match=message):
        open_source(recipe, seed=0)


def test_a_missing_namespace_is_offered():
    pytest.importorskip("ale_py")
    with pytest.raises(InputError, match=r"Did you mean ALE/Pong-v5\?"):
        open_source(EnvRecipe("Pong-v5"), seed=0)


def test_a_missing_extra_is_named(monkeypatch):
    spec = dataclasses.replace(gymnasium.spec("Hopper-v5"), entry_point="gymnasium.envs.mujoco.x:X")
    monkeypatch.setitem(gymnasium.registry, "Hopper-v5", spec)
    monkeypatch.setitem(sys.modules, "ale_py", None)
    for env, extra in [("Hopper-v5", "mujoco"), ("ALE/Absent-v5", "atari")]:
        with pytest.raises(InputError, match=rf'pip install "rlctl\[{extra}\]"'):
            open_source(EnvRecipe(env), seed=0)


def test_the_users_own_errors_are_not_rewritten(user_file):
    with pytest.raises(ValueError, match="no valve") as caught:
        open_source(EnvRecipe(f"{user_file}:broken"), seed=0)
    assert type(caught.value) is ValueError
    with pytest.raises(InputError, match="returned int"):
        open_source(EnvRecipe(f"{user_file}:nothing"), seed=0)


def test_a_built_environment_is_refused():
    with pytest.raises(InputError, match="already built"):
        EnvRecipe(Counter())


def test_wrappers_apply_in_order(user_file):
    clip = {"name": "ClipReward", "max_reward": 2.0}
    triple = {"name": f"{user_file}:Double", "factor": 3}
    assert [s.reward for s in transitions(Counter, 3, wrappers=[clip, triple])] == [3, 6, 6]
    assert transitions(Counter, 1, wrappers=f"{user_file}:Double")[0].reward == 2


@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_literals_become_what_a_wrapper_declares():
    wrappers = [
        {"name": "RescaleAction", "min_action": [0.0], "max_action": [10.0]},
        {"name": "ReshapeObservation", "shape": [1, 3]},
        {"name": "FrameStackObservation", "stack_size": 2.0},
    ]
    seat = open_source(EnvRecipe("Pendulum-v1", wrappers=wrappers), seed=0).seats[""]
    assert seat.observation_space.shape == (2, 1, 3)
    assert seat.action_space.high == 10


def test_quoted_numbers_and_flags_are_read_as_such():
    recipe = EnvRecipe(Counter, {"length": "4", "masked": "false"})
    assert first_length(recipe) == 4


def test_a_factory_is_named_so_that_it_can_be_built_again():
    assert first_length(EnvRecipe(EnvRecipe(Counter).name)) == 3
    unnamed = EnvRecipe(EnvRecipe(lambda: Counter()).name)
    assert (unnamed.name, unnamed.code) == ("<python lambda>", [])
    with pytest.raises(InputError, match="cannot be imported again"):
        open_source(unnamed, seed=0)


def test_code_is_listed_without_running_it(tmp_path):
    file = tmp_path / "stranger.py"
    file.write_text("raise SystemExit")
    wrappers = ["ClipAction", {"name": f"{file}:Wrap", "model": "weights.pkl"}]
    recipe = EnvRecipe("stranger:Env-v0", {"inner": {"env_id": "other:Env-v0"}, "g": 9}, wrappers)
    assert recipe.code == ["stranger:Env-v0", "other:Env-v0", f"{file}:Wrap", "weights.pkl"]
    assert EnvRecipe(f"{file}:Env").family == f"{file}:Env"
    plain = {"map_name": "4x4", "xml_file": r"C:\models\ant.xml", "start": "12:30"}
    assert EnvRecipe("FrozenLake-v1", plain, ["ClipAction"]).code == []


def test_an_argument_is_code_if_it_starts_with_a_module_that_exists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder/inner").mkdir(parents=True)
    (tmp_path / "folder/inner/stranger.py").write_text("raise SystemExit")
    code = ["folder.inner.stranger:1", "gymnasium.absent:-", "absent.PY: 1"]
    plain = ["folder:1", "folder.inner:1", "folder.absent:1", "localhost:80", "http://host/", "a:"]
    code.append("folder.inner.stranger://host")
    plain += ["gymnasium://host/0", "numpy:8813"]
    assert EnvRecipe("CartPole-v1", {"texts": plain + code}).code == code


def test_an_id_with_no_version_is_recorded_with_the_latest():
    assert EnvRecipe("CartPole").name == EnvRecipe("CartPole").family == "CartPole-v1"


@pytest.mark.parametrize(
    ("env", "needs"), [("CartPole-v1", "pygame"), ("MinAtar/Breakout-v1", "minatar")]
)
def test_frames_are_images(env, needs, monkeypatch):
    pytest.importorskip(needs)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with open_source(EnvRecipe(env), seed=0, render_mode="rgb_array") as source:
        frame = source.render()
    assert (frame.shape[2], frame.dtype) == (3, np.uint8)
    assert frame.max() > 100


def test_an_environment_that_cannot_draw_says_so():
    with pytest.raises(InputError, match="cannot be drawn"):
        open_source(EnvRecipe(Counter), seed=0, render_mode="rgb_array")
