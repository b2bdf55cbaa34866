import warnings

import numpy as np
import pytest

import rlctl
from rlctl.envs import EnvRecipe, corrections_since, open_source
from rlctl.envs._atari import atari_layers
from tests.envs.test_resume import assert_resumes
from tests.envs.toys import play, transitions

pytest.importorskip("ale_py")

FIRE = 1


@pytest.mark.parametrize("env", ["ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_atari_skips_frames_once(env):
    assert EnvRecipe(env).family == "atari"
    source = open_source(EnvRecipe(env), seed=0)
    emulator = source.pool.envs[0].unwrapped.ale
    before = emulator.getEpisodeFrameNumber()
    frame = play(source, 5)[""].streams[0][-1].next_obs
    assert emulator.getEpisodeFrameNumber() - before == 20
    assert (frame.shape, frame.dtype) == ((84, 84), np.uint8)


@pytest.mark.parametrize(
    ("args", "shape"),
    [
        ({"preprocessing": False}, (210, 160, 3)),
        ({"preprocessing": {"screen_size": 42}}, (42, 42)),
        ({"obs_type": "ram"}, (128,)),
    ],
)
def test_ataris_preprocessing_can_be_changed(args, shape):
    assert transitions("ALE/Pong-v5", 1, args=args)[0].obs.shape == shape


@pytest.mark.parametrize(
    ("args", "wrappers"),
    [
        ({}, []),
        ({"frameskip": 2}, []),
        ({"preprocessing": False}, []),
        ({}, ["RecordEpisodeStatistics", "AtariPreprocessing", "FlattenObservation"]),
    ],
)
def test_a_time_limit_counts_steps(args, wrappers):
    steps = transitions("ALE/Pong-v5", 20, args={"max_episode_steps": 20} | args, wrappers=wrappers)
    assert [step.truncated for step in steps] == [False] * 19 + [True]


@pytest.mark.parametrize("wrappers", [[], ["AtariPreprocessing"]])
def test_a_continuous_joystick_rests_through_the_no_ops(wrappers):
    def frames(action, **args):
        return [s.next_obs for s in transitions("ALE/Seaquest-v5", 60, action, args, wrappers)]

    down = frames(np.float32([1, -np.pi / 2, 0]), continuous=True)
    assert not np.array_equal(down[0], down[-1])
    np.testing.assert_array_equal(down, frames(5, full_action_space=True))


@pytest.mark.parametrize(
    ("args", "wrappers"),
    [
        ({"preprocessing": {"terminal_on_life_loss": True}}, []),
        ({}, [{"name": "AtariPreprocessing", "terminal_on_life_loss": True}]),
    ],
)
@pytest.mark.parametrize(("evaluation", "lives"), [(False, 4), (True, 0)])
def test_a_lost_life_ends_an_episode_only_in_training(args, wrappers, evaluation, lives):
    recipe = EnvRecipe("ALE/Breakout-v5", args, wrappers)
    with open_source(recipe, seed=0, evaluation=evaluation) as source:
        while not source.finished:
            play(source, 1, FIRE)
        assert source.pool.envs[0].unwrapped.ale.lives() == lives


def test_a_later_episode_under_a_time_limit_resumes():
    assert_resumes(EnvRecipe("ALE/Pong-v5", {"max_episode_steps": 70}), 100)


ONE_LIFE = {"terminal_on_life_loss": True}


@pytest.mark.parametrize(
    ("env", "args", "wrappers", "corrected"),
    [
        ("ALE/Pong-v5", {}, [], []),
        ("ALE/Pong-v5", {"max_episode_steps": -1}, [], []),
        ("ALE/Pong-v5", {"max_episode_steps": 9, "obs_type": "ram"}, [], []),
        ("CartPole-v1", {"max_episode_steps": 9}, [], []),
        ("ale_py:ALE/Pong-v5", {"max_episode_steps": 9}, [], ["max_episode_steps"]),
        ("ALE/Pong", {"preprocessing": ONE_LIFE}, [], ["evaluation"]),
        (
            "ALE/Pong-v5",
            {"max_episode_steps": 9},
            [{"name": "AtariPreprocessing"} | ONE_LIFE],
            ["max_episode_steps", "evaluation"],
        ),
    ],
)
def test_what_has_been_corrected_since_the_first_format(env, args, wrappers, corrected):
    recipe = EnvRecipe(env, args, wrappers)
    assert [text.split()[0] for text in corrections_since({"version": 1}, recipe)] == corrected


def test_a_best_policy_from_shorter_episodes_is_scored_again(tmp_path, monkeypatch):
    """No point of Pong is lost in 40 steps, so the old score of 0 would stay the best for good."""
    settings = {"hidden": [4], "buffer_size": 20, "eval_episodes": 1, "final_episodes": 0}
    args = {"max_episode_steps": 160, "preprocessing": {"screen_size": 8}}

    def limited_by_frames(args, wrappers, limit, evaluation):
        return atari_layers(args, wrappers, limit // 4, evaluation)

    with monkeypatch.context() as release:
        release.setattr("rlctl.envs._source.STATE_VERSION", 1)
        release.setattr("rlctl.envs._build.atari_layers", limited_by_frames)
        run = rlctl.train(
            "dqn", "ALE/Pong-v5", env_args=args, steps=2, out=tmp_path / "run", **settings
        )
    assert run.return_mean == 0
    with pytest.warns(rlctl.RlctlWarning, match="where it counted frames"):
        assert rlctl.resume(run.path, 4).return_mean < 0
    with warnings.catch_warnings():
        warnings.simplefilter("error", rlctl.RlctlWarning)
        assert rlctl.resume(run.path, 6).steps == 6
