"""A rollout's advantages and minibatches, against values that were worked out on paper."""

import dataclasses
from collections import Counter

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlctl import _core
from rlctl.agents._ppo import PPOSettings
from rlctl.envs import Step
from rlctl.memories._rollout import Rollout
from rlctl.memories._spec import MemorySpec
from rlctl.networks._features import Features

SPACE = spaces.Box(-100, 100, (1,))
PLAIN = {"gamma": 0.5, "gae_lambda": 0.5, "reward_scale": 1, "normalize_advantage": False}


def rollout_of(transitions, **changes):
    """Each is (environment, obs, reward, next_obs, ending)."""
    given = {"rollout_steps": 2, "batch_size": 3, **PLAIN, **changes}
    spec = MemorySpec(Features(SPACE), spaces.Discrete(2), 0, 2, torch.device("cpu"), 0)
    rollout = Rollout(spec, dataclasses.replace(PPOSettings(), **given))
    for transition in transitions:
        add(rollout, *transition)
    return rollout


def add(rollout, row, obs, reward, next_obs, ending=""):
    step = Step.zeros(SPACE, [row])
    step.obs[...], step.reward[...], step.next_obs[...] = obs, reward, next_obs
    step.terminated[...], step.truncated[...] = "terminated" in ending, "truncated" in ending
    step.last = [row] * bool(ending)
    rollout.add(step, np.zeros(1, np.int64))


def estimates(rollout):
    """By observation, with a critic that takes the observation for its value."""
    rollout.estimate(lambda: rollout.batch().obs[:, 0])
    found = {}
    for _ in rollout.minibatches(epochs=8):
        batch = rollout.batch()
        pairs = zip(batch.advantage.tolist(), batch.target.tolist(), strict=True)
        found |= dict(zip(batch.obs[:, 0].tolist(), pairs, strict=True))
    return found


@pytest.mark.parametrize(
    ("ending", "last_error"),
    [("terminated", 2 - 4), ("truncated", 2 + 5 - 4), ("terminated truncated", 2 - 4)],
)
def test_only_a_termination_is_worth_nothing_and_no_ending_is_crossed(ending, last_error):
    found = estimates(rollout_of([(0, 2, 1, 4), (0, 4, 2, 10, ending), (0, 6, 100, 8)]))
    first_error = 1 + 0.5 * 4 - 2
    assert found[4] == (last_error, last_error + 4)
    assert found[2][0] == first_error + 0.25 * last_error
    assert found[6][0] == 100 + 0.5 * 8 - 6  # at the rollout's end, the critic has the rest


def test_environments_that_take_unequal_turns_keep_their_own_episodes():
    steps = [(0, 2, 1, 4), (1, 20, 0, 40), (0, 4, 1, 6), (0, 6, 1, 8), (1, 40, 8, 0, "terminated")]
    found = {obs: advantage for obs, (advantage, _) in estimates(rollout_of(steps)).items()}
    assert found == {6: -1, 4: 0 - 0.25, 2: 1 - 0.0625, 40: -32, 20: 0 - 8}


def test_an_episode_that_is_lost_ends_as_at_a_time_limit():
    rollout = rollout_of([(0, 2, 1, 4)])
    rollout.cut_episodes()
    add(rollout, 0, 50, 0, 60)
    assert estimates(rollout)[2][0] == 1 + 0.5 * 4 - 2


def test_normalised_advantages():
    steps = [(0, obs, reward, 0, "terminated") for obs, reward in ((1, 2), (2, 5), (3, 8))]
    found = estimates(rollout_of(steps, normalize_advantage=True))
    assert [found[obs][0] for obs in (1, 2, 3)] == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])


def test_a_reward_that_never_varies_favours_no_action():
    steps = [(0, obs, -0.1, obs + 1) for obs in range(6)]
    found = estimates(rollout_of(steps, normalize_advantage=True, reward_scale="auto", gamma=0.9))
    assert set(found.values()) == {(0, 0)}


def test_one_wild_reward_leaves_the_later_targets_a_spread():
    steps = [(0, obs, 1e30 if obs == 3 else obs % 2, obs + 1) for obs in range(30)]
    rollout = rollout_of(steps, reward_scale="auto")
    estimates(rollout)
    assert 0 < rollout.state_dict()["scale"]["spread"] < 100


@pytest.mark.parametrize(("count", "batches"), [(12, 3), (13, 3), (15, 4), (1, 1)])
def test_an_epoch_shows_each_step_once_but_for_a_remainder(count, batches):
    rollout = rollout_of([(0, obs, 0, obs + 1) for obs in range(count)], batch_size=4)
    orders = []
    for _ in range(2):
        seen = [x for _ in rollout.minibatches(1) for x in rollout.batch().obs[:, 0].tolist()]
        assert len(seen) == 4 * batches
        assert len(set(seen)) == min(count, len(seen))
        orders.append(seen)
    assert count == 1 or orders[0] != orders[1]


def test_every_order_is_as_likely():
    counts = Counter(tuple(_core.shuffled(3, seed)) for seed in range(6000))
    assert len(counts) == 6
    assert all(abs(count - 1000) < 120 for count in counts.values())  # four deviations


@pytest.mark.parametrize(("length", "gamma"), [(10, 0.95), (200, 0.975), (600, 0.99)])
def test_the_discount_follows_a_time_limit_until_an_episode_terminates(length, gamma):
    def discount():
        return rollout.estimate(lambda: rollout.batch().obs[:, 0])["gamma"]

    rollout = rollout_of([(row, 0, 1, 0) for row in (0, 1)] * (length - 1), gamma="auto")
    assert discount() == 0.99
    add(rollout, 0, 0, 1, 0, "truncated")
    assert discount() == gamma
    add(rollout, 1, 0, 1, 0, "terminated")
    add(rollout, 0, 0, 1, 0, "truncated")
    assert discount() == 0.99
