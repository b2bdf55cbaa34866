"""A user edits their agent's `__init__`, and then resumes a run of the earlier version."""

import pytest
import torch

import rlctl
from rlctl.training._starting import reopened
from tests.state.keepers import Base
from tests.training.short_runs import stopped


class Edited(Base):
    def build(self):
        super().build()
        self.ticks, self.table = 0, torch.zeros(3)
        self.edit()

    def edit(self):
        pass

    def tick(self):
        self.ticks += 1


@pytest.fixture
def run(tmp_path):
    return stopped(tmp_path / "run", 45, Edited)


@pytest.mark.parametrize("value", [7, [1, 2], {"seen": 0}])
def test_a_new_plain_value_starts_afresh_and_the_rest_resumes(value, run, monkeypatch):
    monkeypatch.setattr(Edited, "edit", lambda self: setattr(self, "extra", value))
    with (
        pytest.warns(rlctl.RlctlWarning, match="made extra otherwise, or not at all"),
        reopened(run, {}, trust_code=True) as training,
    ):
        (agent,) = training.roster.agents.values()
        assert agent.extra == value
        assert agent.ticks == agent.updates > 0


@pytest.mark.parametrize(
    ("name", "build", "message"),
    [
        ("head", lambda agent: agent.new(), "has no head"),
        ("q", lambda agent: agent.network(3, hidden=[5]), r"shape \[5, 2\] is expected"),
        ("table", lambda agent: torch.zeros(4), r"table is a tensor of shape \[3\]"),
    ],
)
def test_a_new_network_or_another_shape_is_refused(name, build, message, run, monkeypatch):
    monkeypatch.setattr(Edited, "edit", lambda self: setattr(self, name, build(self)))
    with pytest.raises(rlctl.InputError, match=message):
        rlctl.resume(run, trust_code=True)
