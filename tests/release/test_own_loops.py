"""What a user's loop saved with the release's defaults loads into `make_agent` with today's."""

import pytest
import torch

from rlctl.runs._inheriting import _ARCHITECTURE
from tests.release import interface, readings
from tests.release.stored import RELEASE, differences, unpack

AGENTS = ["dqn", "expected-sarsa", "action-q", "udrl", "ddpg", "td3", "sac"]
pytestmark = pytest.mark.filterwarnings("error::rlctl.RlctlWarning")


@pytest.mark.parametrize("part", ["state", "weights"])
@pytest.mark.parametrize("name", AGENTS)
def test_it_acts_as_it_did_and_learns_on(name, part, tmp_path):
    unpack(RELEASE / "loops.tar.xz", tmp_path)
    saved = torch.load(tmp_path / f"{name}.pt", weights_only=False)
    agent, env = readings.with_defaults(name)
    agent.load_state_dict(saved[part])
    assert differences(readings.greedy_actions(agent), saved["actions"]) == []
    updates = agent.updates
    readings.drive(agent, env)
    assert agent.updates > updates


def test_no_new_default_changes_the_networks_of_such_a_loop():
    for schema in interface.schemas().values():
        for name in schema.keys() & set(_ARCHITECTURE):
            before = schema[name].rule.as_before
            assert before is None or "make_agent" in before.kept_for, name
