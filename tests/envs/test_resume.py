import json

import numpy as np
import pytest

from rlctl._errors import RlctlWarning
from rlctl.envs import EnvRecipe, _copies, _vector, open_source
from tests.envs.toys import Counter, Drift, Relay, cartpoles, counters, native_cartpoles, play


def stored(value):
    """A copy that has been through JSON, with its arrays set aside."""
    arrays = []

    def set_aside(array):
        assert isinstance(array, np.ndarray) and array.dtype != object
        arrays.append(array.copy())
        return {"array": len(arrays) - 1}

    text = json.dumps(value, default=set_aside, allow_nan=False)
    return json.loads(text, object_hook=lambda x: arrays[x["array"]] if "array" in x else x)


def assert_resumes(recipe, stop, **options):
    with open_source(recipe, seed=5, **options) as first:
        play(first, stop)
        state = stored(first.state())
        first.finished.clear()
        expected = {name: d.streams for name, d in play(first, 30, seed=1).items()}
    with open_source(recipe, seed=5, **options) as second:
        assert second.restore(state)
        np.testing.assert_equal(stored(second.state()), state)
        found = {name: d.streams for name, d in play(second, 30, seed=1).items()}
    np.testing.assert_equal(found, expected)
    assert second.finished == first.finished


@pytest.mark.parametrize("stop", [0, 3, 5, 47])
@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        (EnvRecipe(Counter, {"masked": True}, delay_reward=True), {}),
        (EnvRecipe(Drift), {}),
        (EnvRecipe(Drift), {"num_envs": 3}),
        (EnvRecipe(Drift), {"num_envs": 2, "workers": True}),
        (EnvRecipe(Relay), {}),
        (EnvRecipe(Relay), {"num_envs": 2, "workers": True}),
        (EnvRecipe(native_cartpoles), {}),
        *[(EnvRecipe(cartpoles, {"mode": m}), {}) for m in ("NextStep", "SameStep", "Disabled")],
    ],
)
def test_a_restored_world_goes_on_as_the_first_did(recipe, options, stop):
    assert_resumes(recipe, stop, **options)


@pytest.mark.parametrize(
    ("env", "needs"),
    [
        ("Taxi", "gymnasium"),
        ("LunarLander-v3", "Box2D"),
        ("Hopper-v5", "mujoco"),
        ("ALE/Pong-v5", "ale_py"),
        ("MinAtar/Breakout-v1", "minatar"),
        ("mpe2:simple_spread_v4", "mpe2"),
    ],
)
def test_real_environments_resume(env, needs, tmp_path, monkeypatch, capfd):
    pytest.importorskip(needs)
    monkeypatch.chdir(tmp_path)
    assert_resumes(EnvRecipe(env), 130)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr().out == ""


def test_minatar_carries_no_sticky_action_between_episodes():
    pytest.importorskip("minatar")
    for stop in (20, 35, 50):
        assert_resumes(EnvRecipe("MinAtar/Breakout-v1", {"sticky_action_prob": 0.7}), stop)


def test_an_environment_that_ignores_its_seed_starts_anew():
    first, second = (open_source(EnvRecipe(Drift, {"seeded": False}), seed=0) for _ in range(2))
    play(first, 25)
    state = first.state()
    with pytest.warns(RlctlWarning, match="led somewhere else"):
        assert not second.restore(state)
    assert second.finished == []
    play(second, 1)
    assert second.state()["episodes"] == [state["episodes"][0] + 1]
    assert second.state()["steps"] == 26


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        (EnvRecipe(Counter, {"length": -1}), {}),
        (EnvRecipe(Counter, {"length": -1}), {"num_envs": 2}),
        (EnvRecipe(counters, {"mode": "NextStep"}), {}),
    ],
)
def test_an_endless_episode_drops_its_log(recipe, options, monkeypatch):
    monkeypatch.setattr(_copies, "LOG_LIMIT", 10)
    monkeypatch.setattr(_vector, "LOG_LIMIT", 10)
    first, second = (open_source(recipe, seed=0, **options) for _ in range(2))
    play(first, 11)
    assert first.state()["log"] is None
    with pytest.warns(RlctlWarning, match="outgrew the log"):
        assert not second.restore(stored(first.state()))
    assert {steps[0].obs[0] for steps in play(second, 1)[""].streams.values()} == {0}
