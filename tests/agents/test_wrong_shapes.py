"""An agent in a user's loop refuses what it would otherwise stretch to fit."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlctl

BOX = spaces.Box(-1, 1, (3,))
NESTED = spaces.Dict(arm=spaces.Tuple([BOX, spaces.Discrete(2)]))
GOOD = {id(BOX): np.zeros(3), id(NESTED): {"arm": (np.zeros(3), 1)}}


@pytest.mark.parametrize("name", ["dqn", "udrl"])
@pytest.mark.parametrize(
    ("space", "obs", "message"),
    [
        (BOX, 0.5, r"obs has shape \(\), and must have shape \(3,\)"),
        (BOX, [0.5], r"obs has shape \(1,\)"),
        (BOX, np.zeros((3, 1)), r"obs has shape \(3, 1\)"),
        (BOX, np.zeros((2, 3)), r"obs has shape \(2, 3\)"),
        (BOX, None, "obs is missing"),
        (BOX, (np.zeros(3), {}), "obs is missing or ragged"),
        (NESTED, {"arm": (0.0, 1)}, r"obs\['arm'\]\[0\] has shape \(\)"),
        (NESTED, {"leg": 0}, r"obs\['arm'\]\[0\] is missing"),
    ],
)
def test_a_wrong_observation_is_refused_and_changes_nothing(name, space, obs, message):
    agent = rlctl.make_agent(name, space, spaces.Discrete(2), hidden=[2])
    with pytest.raises(rlctl.InputError, match=message):
        agent.act(obs)
    assert agent.normalizer.state_dict()["count"] == 0
    agent.act(GOOD[id(space)])
    if obs is not None:  # which an agent that never reads next_obs may be given
        with pytest.raises(rlctl.InputError, match=f"next_{message}"):
            agent.observe(1.0, obs, False, False)
    agent.observe(1.0, GOOD[id(space)], False, False)
    assert agent.steps == 1


@pytest.mark.parametrize("obs", [[1, 0, -1], np.array([[1, 0, -1]]), torch.tensor([1.0, 0, -1])])
def test_a_list_a_tensor_or_a_batch_of_one_is_taken(obs):
    agent = rlctl.make_agent("dqn", BOX, spaces.Discrete(2), hidden=[2])
    agent.act(obs)
    assert agent.inputs.obs.tolist() == [[1, 0, -1]]
