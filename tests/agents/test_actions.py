import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import ClipAction

import rlctl
from rlctl import InputError, RlctlWarning
from rlctl.acting._exploration import ActionNoise, EpsilonGreedy, EpsilonSettings, NoiseSettings
from rlctl.agents import ActionList, ActionRange
from rlctl.envs import Step
from tests.agents.worlds import Aim, agent_for, drive


def listed(*arguments):
    actions = ActionList(*arguments)
    for_env = [np.asarray(actions.for_env(i)).tolist() for i in range(actions.count)]
    assert actions(torch.eye(actions.count)).tolist() == for_env
    return for_env


@pytest.mark.filterwarnings("ignore:action_bins=3 leaves out")
def test_lists_and_grids():
    assert listed(spaces.Discrete(3, start=-1)) == [-1, 0, 1]
    assert listed(spaces.Discrete(5), [4, 1]) == [4, 1]
    assert listed(spaces.MultiDiscrete([2, 2], start=[1, 0])) == [[1, 0], [1, 1], [2, 0], [2, 1]]
    assert listed(spaces.MultiDiscrete([101]), (), 3) == [[0], [50], [100]]
    assert listed(spaces.MultiBinary(1)) == [[0], [1]]
    assert listed(spaces.Box(0, 10, (1,)), (), 3) == [[0], [5], [10]]
    assert listed(spaces.Box(-2, 2, (1,)), [-2, 0.5]) == [[-2], [0.5]]
    assert listed(spaces.Box(-1, 1, (2,)), [[0, 1]]) == [[0, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spaces.Box(-1, 1, (6,)), (), 5), "15,625 actions"),
        ((spaces.Box(-1, 1, (400,)), (), 10**9), "about 1e3600"),
        ((spaces.Box(-1, 1, (2,)), [[0, 2]]), r"\[0, 2\], which is not in"),
        ((spaces.Box(-1, 1, (2,)), [0.5]), "not in"),
        ((spaces.Discrete(3), [0.5]), "not in"),
        ((spaces.Box(-2, 2, (1,)),), r"discrete actions.*Box\(-2, 2, \(1,\)\)"),
        ((spaces.Box(-np.inf, 1, (1,)), (), 3), "finite low and high"),
    ],
)
def test_lists_that_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        ActionList(*arguments)


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_unbounded_ranges_are_refused(bound):
    with pytest.raises(InputError, match="finite low and high"):
        ActionRange(spaces.Box(-bound, bound, (2,)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_a_range_is_scaled_alike_for_acting_and_in_the_policy(dtype):
    actions = ActionRange(
        spaces.Box(np.array([[0, -100]], dtype), np.array([[10, 100]], dtype), dtype=dtype)
    )
    unit = np.array([-0.6, 1.5], np.float32)
    in_policy = actions(torch.from_numpy(unit)[None])[0].numpy()
    for result in (actions.for_env(unit), in_policy):
        assert result.dtype == dtype
        np.testing.assert_allclose(result, [[2, 100]], rtol=1e-6)


def test_the_fast_scaling_gives_the_bits_that_numpy_gives():
    generator = np.random.default_rng(0)
    low = generator.normal(size=500).astype(np.float32)
    actions = ActionRange(spaces.Box(low, low + generator.random(500, np.float32)))
    unit = generator.normal(size=500).astype(np.float32)
    unit[0] = np.nan
    strided = np.repeat(unit, 2)[::2]  # which takes the long way
    np.testing.assert_array_equal(actions.for_env(unit), actions.for_env(strided))


def test_a_grid_that_drops_choices_says_so():
    with pytest.warns(RlctlWarning, match="action_bins=0 keeps them all"):
        assert ActionList(spaces.MultiDiscrete([10]), bins=5).count == 5


@pytest.mark.parametrize("name", ["ddpg", "td3"])
def test_action_scale_confines_acting_and_the_policy(name):
    agent = agent_for(name, Aim(), action_scale=0.2, noise_sigma=3, learning_starts=100, lr=0.01)
    actions = np.array(drive(agent, Aim(), 600))
    np.testing.assert_allclose([actions.min(0), actions.max(0)], [[4, -0.02], [6, 0.02]], rtol=1e-5)
    assert agent.policy()(torch.tensor([[100.0]]))[0, 0].item() == pytest.approx(5, abs=1.0001)


@pytest.mark.parametrize(
    ("kind", "variance", "correlation"), [("gaussian", 0.04, 0), ("ou", 0.04 / (1 - 0.85**2), 0.85)]
)
def test_the_noises_moments(kind, variance, correlation):
    noise = ActionNoise(NoiseSettings(noise=kind), 50, np.random.default_rng(0), num_envs=1)
    draws = np.array([noise.draw([0])[0] for _ in range(4000)])
    assert draws.mean() == pytest.approx(0, abs=0.01)
    assert draws.var() == pytest.approx(variance, rel=0.03)
    assert (draws[1:] * draws[:-1]).mean() / variance == pytest.approx(correlation, abs=0.03)
    assert abs(np.corrcoef(draws[:, 0], draws[:, 1])[0, 1]) < 0.15
    noise.reset(0)
    assert noise.draw([0])[0].var() < 0.07


def test_noise_decays_linearly():
    settings = NoiseSettings(noise_sigma=0.1, noise_start=1.2, noise_end=0.2, noise_steps=100)
    noise = ActionNoise(settings, 20_000, np.random.default_rng(0), num_envs=1)
    spreads = [noise.perturb(np.zeros(20_000), step, [0]).std() for step in (0, 50, 500)]
    assert spreads == pytest.approx([0.12, 0.07, 0.02], rel=0.03)


def test_epsilon_falls_over_steps_or_episodes():
    def explorer(**settings):
        random = np.random.default_rng(0)
        return EpsilonGreedy(EpsilonSettings(epsilon_end=0.2, **settings), 4, random, 10_000)

    by_steps, by_episodes = explorer(epsilon_steps=100), explorer(epsilon_episodes=10)
    assert [by_steps.epsilon(n, 0) for n in (0, 50, 999)] == pytest.approx([1, 0.6, 0.2])
    assert [by_episodes.epsilon(999, n) for n in (0, 5, 99)] == pytest.approx([1, 0.6, 0.2])
    step = Step.zeros(spaces.Discrete(1), range(10_000), mask_size=4)
    step.mask[:, 1::2] = False
    choices = by_steps.choose(0.3, step, greedy=lambda: np.full(10_000, -1))
    shares = [np.mean(choices == choice) for choice in (-1, 0, 2)]
    assert shares == pytest.approx([0.7, 0.15, 0.15], abs=0.015)


def test_a_wrapper_that_takes_the_bounds_away_is_blamed(tmp_path):
    with pytest.raises(InputError, match=r"(?s)Pendulum-v1 in its wrappers has .*ClipAction"):
        rlctl.train("sac", "Pendulum-v1", wrappers=[ClipAction], out=tmp_path)
