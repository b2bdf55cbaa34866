"""With reward_scale="auto", the reward's units change nothing, and nor does the rescaling."""

import copy
import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlctl.envs import Step
from rlctl.memories._command_scale import Returns, rescaled
from rlctl.memories._reward_scale import RewardScale
from tests.agents.worlds import (
    ALL,
    CONTINUOUS,
    Corridor,
    agent_for,
    drive,
    noise_for,
    parameters,
)

CPU = torch.device("cpu")


def in_units(env, unit=1.0, offset=0.0):
    return gym.wrappers.TransformReward(env, lambda reward: reward * unit + offset)


class Timed(gym.Wrapper):
    """Its episodes end at a time limit where they would terminate."""

    def step(self, action):
        obs, reward, terminated, _, info = super().step(action)
        return obs, reward, False, terminated, info


def learned(name, env, steps=60, **settings):
    agent = agent_for(name, env, **settings)
    drive(agent, env, steps)
    assert agent.updates > 20
    return agent


@pytest.mark.parametrize("name", ALL)
def test_every_update_is_the_same_in_any_unit(name):
    """Powers of two leave no rounding, so the weights agree to the last bit."""
    settings = {"sample_by": "return"} if name == "udrl" else {"prioritized": True, "n_step": 3}
    settings = {} if name == "ppo" else settings
    units = (1, 2.0**-40, 2.0**40)
    first, *others = (learned(name, in_units(noise_for(name), u), **settings) for u in units)
    assert all(torch.equal(parameters(first), parameters(other)) for other in others)
    fixed = learned(name, in_units(noise_for(name), 2.0**7), reward_scale=1, **settings)
    assert not torch.allclose(parameters(first), parameters(fixed), atol=1e-3)


@pytest.mark.parametrize("name", ALL)
def test_and_at_any_level_where_episodes_do_not_terminate(name):
    envs = [in_units(Timed(noise_for(name)), *units) for units in ((1, 0), (1e4, -1e6))]
    first, other = (learned(name, env, adam_eps=1e-3) for env in envs)
    torch.testing.assert_close(parameters(first), parameters(other), rtol=0, atol=4e-3)


class Toll(gym.Env):
    """Action 0 stays for a toll of 10, and action 1 pays 25 to leave, which ends the episode.

    Leaving at once is best. Less their mean, the rewards are above 0 for staying and below 0 for
    leaving, and to stay for ever would be best.
    """

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)
    VALUES = (-10 + 0.9 * -25, -25)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, -25.0 if action else -10.0, bool(action), False, {}


@pytest.mark.parametrize(
    ("offset", "scale", "best"), [(0, "auto", 1), (17.5, 1, 0)], ids=["rescaled", "shifted"]
)
def test_the_best_policy_stays_where_a_plain_shift_would_change_it(offset, scale, best):
    env = in_units(Toll(), offset=offset)
    settings = {"gamma": 0.9, "n_step": 1, "epsilon_end": 1, "lr": 1e-2, "tau": 0.2, "steps": 1500}
    agent = learned("dqn", env, reward_scale=scale, **settings)
    drive(agent, env, 1440)
    assert agent.policy()(torch.tensor([0])).item() == best
    if scale == "auto":
        values = agent.replay._in_users_units(agent.q(agent.features(torch.tensor([0]))))
        assert values[0].tolist() == pytest.approx(Toll.VALUES, abs=0.3)


STEP = Step.zeros(spaces.Discrete(1), [0])


def give(scale, reward, ended):
    STEP.reward[0], STEP.terminated[0], STEP.last = reward, ended, [0] * ended
    scale.add(STEP)


def counted(rewards, endings=None, gamma=0.99, n_step=1):
    scale = RewardScale(gamma, n_step, CPU)
    for reward, ended in zip(rewards, endings or itertools.repeat(False), strict=False):
        give(scale, reward, ended)
    return scale


def seen(scale, reward, discount=0.99):
    return scale.rescaled(torch.tensor([reward]), torch.tensor([discount])).item()


@pytest.mark.parametrize(("gamma", "n_step"), [(0, 1), (0.9, 1), (0.9, 3), (1, 1), (1, 3)])
def test_every_return_is_moved_and_stretched_alike(gamma, n_step):
    """Whatever an episode's length, so no policy gains on another."""
    random = np.random.default_rng(0)
    episodes = [random.normal(-500, 40, random.integers(1, 12)) for _ in range(30)]
    endings = [t == len(rewards) - 1 for rewards in episodes for t in range(len(rewards))]
    scale = counted(np.concatenate(episodes), endings, gamma, n_step)
    scale._count()

    def discounted(rewards):
        return float(rewards @ gamma ** np.arange(len(rewards)))

    for rewards in episodes:
        value = 0.0
        for start in reversed(range(0, len(rewards), n_step)):
            discount = gamma**n_step * (start + n_step < len(rewards))
            value = seen(scale, discounted(rewards[start:][:n_step]), discount) + discount * value
        found = scale.in_users_units(torch.tensor(value)).item()
        assert found == pytest.approx(discounted(rewards), rel=1e-4)


@pytest.mark.parametrize("gamma", [0, 0.99, 1])
@pytest.mark.parametrize("reward", [0, -1, 0.1, 1e-30, 3e20])
def test_a_reward_that_never_varies_is_not_magnified(reward, gamma):
    assert abs(seen(counted([reward] * 2000, gamma=gamma), reward, gamma)) < 0.5


@pytest.mark.parametrize("prize", [1e-6, 1, 1e6])
@pytest.mark.parametrize("ends", [False, True])
def test_a_sparse_prize_has_a_steady_size_from_the_first(prize, ends):
    scale, sizes = counted([0] * 20_000), []
    for _ in range(200):
        give(scale, prize, ends)
        sizes.append(seen(scale, prize, 0 if ends else 0.99))
        for _ in range(100):
            give(scale, 0, False)
    assert 0.9 < min(sizes) <= max(sizes) < 1.5


@pytest.mark.parametrize("place", [0, 1500])
@pytest.mark.parametrize("wild", [1e30, -1e4])
def test_one_wild_reward_leaves_the_others_visible(wild, place):
    rewards = np.random.default_rng(0).normal(size=3000).tolist()
    calm, scale = counted(rewards), counted([*rewards[:place], wild, *rewards[place:]])
    assert seen(scale, 1.0) - seen(scale, -1.0) > (seen(calm, 1.0) - seen(calm, -1.0)) / 15
    assert seen(scale, wild) == pytest.approx(30 * np.sign(wild))


def test_a_size_that_comes_again_is_believed():
    scale = counted([1.0, 0.0] * 100 + ([-1e6] + [1.0, 0.0] * 100) * 6)
    nothing = seen(scale, 0.0)
    assert (seen(scale, -1e6) - nothing) / (seen(scale, -1e5) - nothing) == pytest.approx(10)


def test_so_is_the_first_prize_at_an_episodes_end():
    scale = counted([-0.01, -0.02] * 500 + [1000.0], [False] * 1000 + [True])
    scale._count()
    assert scale.in_users_units(torch.tensor(seen(scale, 1000.0, 0))) == pytest.approx(1000)


def test_rewards_that_grow_a_hundredfold_keep_their_size():
    random, scale, sizes = np.random.default_rng(0), counted([]), []
    for size in np.geomspace(1, 100, 20):
        for reward in random.normal(size, size / 2, 1000):
            give(scale, reward, False)
        sizes.append(seen(scale, 1.5 * size) - seen(scale, 0.5 * size))
    assert max(sizes) / min(sizes) < 2.5


@pytest.mark.parametrize("name", ["dqn", "sac", "udrl"])
def test_learning_goes_on_after_a_wild_reward(name):
    steps, env = itertools.count(), noise_for(name)
    wild = gym.wrappers.TransformReward(env, lambda r: -1e30 if next(steps) == 32 else r)
    assert parameters(learned(name, wild, 150)).abs().max() < 10


@pytest.mark.parametrize("name", ["dqn", "action-q", *CONTINUOUS])
def test_the_buffer_and_the_metrics_keep_the_users_units(name):
    first, other = (learned(name, in_units(noise_for(name), unit)) for unit in (1, 1024))
    stored = [agent.replay.buffer.sample(8).reward for agent in (first, other)]
    assert np.array_equal(stored[0] * 1024, stored[1])
    assert first._reported_figures.take()["q"] * 1024 == other._reported_figures.take()["q"] != 0


def test_udrl_is_commanded_in_the_users_units():
    first, other = (learned("udrl", in_units(Corridor(), unit), 100) for unit in (1, 1024))
    assert first.goal[0] * 1024 == other.goal[0] != 0
    obs, horizon = first.features(torch.arange(3)), torch.full((3,), 2)
    asked = torch.tensor([0.1, 1, 1.1])
    logits = first.behaviour(obs, asked, horizon)
    assert torch.equal(logits, other.behaviour(obs, asked * 1024, horizon))
    assert not torch.equal(logits, other.behaviour(obs, asked, horizon))


def test_a_delayed_return_is_asked_for_alike_at_every_step():
    returns = Returns()
    for total in (-20_100.0, -20_000.0, -19_900.0):
        returns.add(total, total, 200)
    terms = torch.tensor(returns.terms())
    asked = rescaled(torch.tensor(-19_900.0), torch.tensor([1.0, 100, 200]), terms)
    assert asked.tolist() == pytest.approx([100 * 1.5**0.5] * 3)


@pytest.mark.parametrize("name", ["dqn", "udrl"])
def test_a_state_goes_on_exactly_between_two_counts(name):
    first, second = learned(name, noise_for(name), 205), agent_for(name, noise_for(name))
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    for agent in (first, second):
        drive(agent, in_units(noise_for(name), 3), 100)
    assert torch.equal(parameters(first), parameters(second))
