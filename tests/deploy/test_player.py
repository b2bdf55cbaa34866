"""A loaded policy takes what its environment gives."""

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

import rlctl
from tests.deploy.shapes import tiny_run
from tests.envs.toys import Scripted


class Numbered:
    """Agents named by numbers, whose masks are in their observations. Agent i may only take i."""

    possible_agents = (0, 1)

    def observation_space(self, agent):
        return Dict(observation=Discrete(2), action_mask=MultiBinary(3))

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = [0, 1]
        return {i: {"observation": 0, "action_mask": np.arange(3) == i} for i in self.agents}, {}

    def step(self, actions):
        seen, self.agents = self.reset()[0], []
        return seen, dict.fromkeys(actions, 0), dict.fromkeys(actions, True), {}, {}


def test_a_team_takes_pettingzoos_observations_as_they_are(tmp_path):
    team = rlctl.load(tiny_run(tmp_path, "dqn", Numbered))
    assert team.act(Numbered().reset()[0]) == {0: 0, 1: 1}
    with pytest.raises(rlctl.InputError, match="no agent 7"):
        team.act({7: 0})


@pytest.fixture(scope="module")
def grid_policy(tmp_path_factory):
    info = {"action_mask": (np.ones(2), np.ones(3))}

    def env():
        return Scripted(Discrete(2), 0, 0, actions=MultiDiscrete([2, 3]), infos=(info, info))

    run = tiny_run(tmp_path_factory.mktemp("run"), "dqn", env, env_args={"max_episode_steps": 3})
    return rlctl.load(run)


def test_a_mask_for_each_part_is_read_as_in_training(grid_policy):
    assert grid_policy.act(0, ([0, 1], [0, 0, 1])).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("mask", "message"), [([0] * 6, "allows no action"), ([np.nan] * 6, "NaN"), ([1], "shape")]
)
def test_a_bad_mask_is_refused(grid_policy, mask, message):
    with pytest.raises(rlctl.InputError, match=message):
        grid_policy.act(0, mask)
