"""sac holds its first random actions, and looks further ahead, where the environment is slow."""

import copy
import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.agents.worlds import agent_for, drive


class Lagging(gym.Env):
    """Each number moves its own share of the way to the action, and the last is a constant."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, *shares, unit=1.0):
        self.shares, self.unit = np.array([*shares, 0]), unit
        self.observation_space = spaces.Box(-np.inf, np.inf, self.shares.shape, np.float64)

    def reset(self, *, seed=None, options=None):
        self.level = np.zeros(len(self.shares))
        return self.level * self.unit, {}

    def step(self, action):
        self.level += self.shares * (action - self.level)
        return self.level * self.unit, 0.0, False, False, {}


def warming(env, most=100):
    return agent_for("sac", env, warmup_repeat=most, learning_starts=10_000)


def longest_hold(env, most=100):
    actions = [float(action[0]) for action in drive(warming(env, most), env, 2000)]
    assert min(actions) < -0.95 and max(actions) > 0.95
    return max(len(list(same)) for _, same in itertools.groupby(actions))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_an_action_is_held_for_at_most_the_time_that_the_quickest_number_takes(unit):
    assert 5 <= longest_hold(Lagging(0.001, 0.1, unit=unit)) <= 15
    assert longest_hold(Lagging(0.001, 0.9, unit=unit)) == 1


@pytest.mark.parametrize("most", [1, 4])
def test_the_setting_limits_the_hold(most):
    assert longest_hold(Lagging(0.001), most) == most


def test_where_nothing_moves_the_setting_is_the_only_limit():
    assert longest_hold(Lagging(), 30) == 30


def test_a_hold_ends_with_its_episode():
    env = gym.wrappers.TimeLimit(Lagging(), 5)
    actions = np.array(drive(warming(env), env, 1000)).reshape(-1, 5)
    assert (actions[:, 3] == actions[:, 4]).any() and (actions[1:, 0] != actions[:-1, 4]).all()


@pytest.mark.parametrize("steps", [100, 400])
def test_it_goes_on_from_a_saved_state_as_it_would_have(steps):
    env = Lagging(0.05)
    first, second = warming(env), warming(env)
    drive(first, env, steps)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert np.array_equal(drive(first, env, 600), drive(second, env, 600))


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize(
    ("share", "n_step", "window"),
    [(0.9, "auto", 1), (0.33, "auto", 2), (0.01, "auto", 3), (0.9, 4, 4), (0.01, 1, 1)],
)
def test_a_targets_window_follows_the_pace_unless_it_is_given(share, n_step, window, prioritized):
    env = Lagging(share)
    settings = {"n_step": n_step, "gamma": 0.5, "prioritized": prioritized, "warmup_repeat": 100}
    first, second = (agent_for("sac", env, learning_starts=300, **settings) for _ in range(2))
    drive(first, env, 301)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    drive(second, env, 1)
    for agent in (first, second):
        assert agent.replay.batch().discount.median() == 0.5**window
