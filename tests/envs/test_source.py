import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces

from rlctl._errors import InputError, RlctlWarning, RunError
from rlctl.envs import EnvRecipe, Episode, open_source
from rlctl.envs._source import episode_seed
from tests.envs.toys import Counter, Scripted, play, transitions

PAIR = spaces.Box(-9, 9, (2,))


def scripted(space, later, first=None, action=None, **options):
    first = space.sample() if first is None else first
    return transitions(lambda: Scripted(space, first, later, **options), 1, action)[0]


def test_a_reused_array_does_not_change_what_was_handed_over():
    steps = transitions(Counter, 4)
    assert [(s.obs[0], s.next_obs[0]) for s in steps] == [(0, 1), (1, 2), (2, 3), (0, 1)]
    assert [s.truncated for s in steps] == [False, False, True, False]
    assert {type(s.truncated) for s in steps} == {bool}


@pytest.mark.parametrize("flags", [(False, True), (True, False), (True, True)])
def test_an_ending_and_a_time_limit_reach_the_agent_apart(flags):
    class Ending(Counter):
        def step(self, action):
            return self.obs, 0.0, *flags, {}

    assert [(step.terminated, step.truncated) for step in transitions(Ending, 1)] == [flags]


def test_finished_episodes_carry_return_and_length():
    source = open_source(EnvRecipe(Counter), seed=0)
    play(source, 7)
    assert source.finished == [Episode(6.0, 3), Episode(6.0, 3)]
    assert source.abandon() == [Episode(1.0, 1)]
    assert play(source, 1)[""].streams[0][0].obs == 0
    assert len(source.finished) == 2


@pytest.mark.parametrize("evaluation", [False, True])
def test_delayed_reward_arrives_at_the_end(evaluation):
    source = open_source(EnvRecipe(Counter, delay_reward=True), seed=0, evaluation=evaluation)
    assert [step.reward for step in play(source, 6)[""].streams[0]] == [0, 0, 6, 0, 0, 6]
    assert source.finished[0].total == 6


def test_one_seed_gives_one_result():
    def first_observations(**options):
        return np.array([step.obs for step in transitions("CartPole-v1", 60, 1, **options)])

    assert np.array_equal(first_observations(seed=1), first_observations(seed=1))
    assert not np.array_equal(first_observations(seed=1), first_observations(seed=2))


def test_seeds_streams_and_evaluation_share_no_episode_seed():
    seeds = [
        episode_seed(seed, stream, episode, evaluation)
        for seed in range(5)
        for stream in range(4)
        for episode in range(500)
        for evaluation in (False, True)
    ]
    assert len(set(seeds)) == len(seeds)
    assert 0 <= min(seeds) <= max(seeds) < 2**31


@pytest.mark.parametrize(
    ("space", "given", "expected"),
    [
        (PAIR, [1, 2], np.float32([1, 2])),
        (PAIR, np.float64([0.1, 0, 2, 0])[::2], np.float32([0.1, 2])),
        (spaces.Box(0, 9, (2, 2), np.float64), np.eye(2, k=1).T, np.eye(2, k=-1)),
        (spaces.Box(0, 255, (1,), np.uint8), [200.0], np.uint8([200])),
        (spaces.Box(0, 1, ()), 0.5, np.array(0.5, np.float32)),
        (spaces.MultiBinary([1, 2]), [[True, False]], np.int8([[1, 0]])),
        (spaces.MultiDiscrete([2, 3], start=[0, -1]), (1, -1), np.int64([1, -1])),
    ],
)
def test_observations_take_the_form_of_their_space(space, given, expected):
    obs = scripted(space, given).next_obs
    np.testing.assert_array_equal(obs, expected, strict=True)
    assert obs.flags.c_contiguous


def test_nested_observations_are_matched_by_key():
    space = spaces.Dict([("z", spaces.Discrete(3, start=-1)), ("a", spaces.Tuple([PAIR]))])
    obs = scripted(space, {"a": [[1, 2]], "z": np.int8(-1)}).next_obs
    assert list(obs) == ["z", "a"]
    assert type(obs["z"]) is int and obs["z"] == -1
    assert type(obs["a"]) is tuple and obs["a"][0].tolist() == [1, 2]


@pytest.mark.parametrize("reward", [2, np.float32(2), np.array([2.0]), np.array(2), [2]])
def test_a_reward_becomes_a_float(reward):
    paid = scripted(PAIR, [0, 0], reward=reward).reward
    assert type(paid) is float and paid == 2


@pytest.mark.parametrize(
    ("space", "given", "message"),
    [
        (PAIR, np.float32([0, np.nan]), "the observation holds NaN"),
        (PAIR, [0, -np.inf], "the observation holds infinity"),
        (PAIR, [0, 1e300], "float32 cannot hold"),
        (PAIR, np.zeros(3, np.float32), r"shape \(3,\), and its space has shape \(2,\)"),
        (PAIR, None, "is None, where numbers are expected"),
        (PAIR, [[1], [2, 3]], "where numbers are expected"),
        (spaces.Box(0, 255, (1,), np.uint8), [300], "uint8 cannot hold"),
        (spaces.Discrete(3), 3, r"is 3, outside Discrete\(3\)"),
        (spaces.Discrete(3), 0.5, "int64 cannot hold"),
        (spaces.MultiDiscrete([2, 2]), [0, 2], "outside MultiDiscrete"),
        (spaces.Dict(a=PAIR), {"b": [0, 0]}, "lacks the key 'a'"),
        (spaces.Dict(a=PAIR), {"a": [0, np.nan]}, r"observation\['a'\] holds NaN"),
        (spaces.Tuple([PAIR]), ([0, 0], 1), "a Tuple of 1"),
    ],
)
def test_a_bad_observation_stops_the_run(space, given, message):
    with pytest.raises(RunError, match=f"At step 1, .*{message}"):
        scripted(space, given)


@pytest.mark.parametrize("reward", [float("nan"), np.float32("inf"), [1, 2], None])
def test_a_bad_reward_stops_the_run(reward):
    with pytest.raises(RunError, match="At step 1, the reward"):
        scripted(PAIR, [0, 0], reward=reward)


def test_nan_never_reaches_an_environment():
    env = Scripted(PAIR, [0, 0], [0, 0], actions=PAIR)
    source = open_source(EnvRecipe(lambda: env), seed=0)
    play(source, 4)
    with pytest.raises(RunError, match="At step 5, the action holds NaN"):
        play(source, 1, np.float32([0, np.nan]))
    assert len(env.received) == 4


@pytest.mark.parametrize("space", [spaces.Text(5), spaces.Dict(a=spaces.Sequence(PAIR))])
def test_a_space_of_no_fixed_size_is_refused(space):
    with pytest.raises(InputError, match="no fixed size"):
        scripted(space, None)


@pytest.mark.parametrize(("method", "result"), [("reset", np.zeros(2)), ("step", ([0], 0, 0, {}))])
def test_the_old_gym_interface_is_named(method, result):
    old = type("Old", (Counter,), {method: lambda *_, **__: result})
    with pytest.raises(RunError, match=rf"{method}\(\) did not return \(observation, "):
        transitions(old, 1)


def test_masks_follow_the_steps_and_are_all_true_after_the_end():
    steps = transitions(Counter, 3, args={"masked": True})
    assert [step.mask.tolist() for step in steps] == np.eye(3, dtype=bool).tolist()
    assert steps[2].next_mask.tolist() == [True] * 3
    assert steps[0].mask.dtype == bool
    assert transitions(Counter, 1)[0].mask is None


def test_a_mask_with_no_legal_action_stops_the_run():
    with pytest.raises(RunError, match="At step 3, the action_mask allows no action"):
        transitions(Counter, 3, args={"masked": True, "length": 5})


def test_a_mask_must_fit_the_actions():
    with pytest.raises(RunError, match=r"action_mask has shape \(3,\)"):
        scripted(PAIR, [0, 0], infos=[{"action_mask": [1, 1, 1]}] * 2)


def test_masks_for_each_part_become_a_mask_of_their_product():
    info = {"action_mask": (np.int8([0, 1]), np.int8([1, 0, 1]))}
    grid = spaces.MultiDiscrete([2, 3])
    step = scripted(PAIR, [0, 0], action=[1, 0], actions=grid, infos=[info] * 2)
    assert step.mask.tolist() == [0, 0, 0, 1, 0, 1]


def test_a_mask_that_reset_lacks_draws_a_warning():
    with pytest.warns(RlctlWarning, match=r"reset\(\) gave none"):
        scripted(PAIR, [0, 0], infos=({}, {"action_mask": [1, 0]}))


def test_torch_is_not_imported():
    script = (
        "import sys; from rlctl.envs import *; open_source(EnvRecipe('CartPole-v1'), seed=0); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
