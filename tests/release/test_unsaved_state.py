"""What the release never saved of a user's agent is said, and no untrained policy is used."""

import hashlib
import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import rlctl
from rlctl.buffers import ReplayBuffer
from rlctl.runs._checkpoint import read_checkpoint
from rlctl.training._starting import reopened
from tests.release import user_code

pytestmark = pytest.mark.usefixtures("among_stored_files")
RUN = "runs/own-agent-with-lists"


def weights_of(player):
    return player.module.network.state_dict()


def test_networks_that_only_last_has_are_taken_from_there():
    trained = read_checkpoint(Path(RUN, "last"))["agents"][""]["heads"][0]
    torch.testing.assert_close(weights_of(rlctl.load(RUN, "last", trust_code=True)), trained)
    with pytest.warns(rlctl.RlctlWarning, match="last checkpoint is used in its place"):
        torch.testing.assert_close(weights_of(rlctl.load(RUN, trust_code=True)), trained)


def test_without_them_there_is_no_policy_to_export():
    shutil.rmtree(f"{RUN}/last")
    with pytest.raises(rlctl.InputError, match=r"did not save the agent's heads\[0\]"):
        rlctl.export(RUN, trust_code=True)


def test_a_resume_names_what_is_lost_and_makes_a_whole_best():
    with pytest.warns(rlctl.RlctlWarning, match="does not hold the agent's tally, visits,"):
        run = rlctl.resume(RUN, 63, trust_code=True)
    assert run.best_step == 63
    assert "heads[0]" in read_checkpoint(run.path / "best")["agents"][""]
    with reopened(RUN, {}, trust_code=True) as training:
        agent = training.roster.agents[""]
    assert (type(agent.diary), agent.tally["steps"], agent.visits.total) == (user_code.Diary, 1, 1)


@pytest.mark.parametrize("run", ["priorities", "own-agent"])
@pytest.mark.parametrize(
    "keys", [["optimizer"], ["replay"], ["steps"], ["random"], ["optimizer", "means"]], ids=str
)
def test_what_the_release_did_save_is_needed(run, keys):
    with edited_state(f"runs/{run}/last") as state:
        table = state["agents"][""]
        del (table[keys[0]] if keys[1:] else table)[keys[-1]]
    with pytest.raises(rlctl.InputError, match=rf"it has no \S*{keys[-1]}"):
        rlctl.resume(f"runs/{run}", trust_code=True)


def test_an_unknown_part_is_refused():
    with edited_state("runs/priorities/last") as state:
        state["agents"][""]["novelty"] = 1
    with pytest.raises(rlctl.InputError, match="novelty is unknown"):
        rlctl.resume("runs/priorities", trust_code=True)


@contextmanager
def edited_state(folder):
    """As JSON, so that the checkpoint stays of the release's format."""
    file = Path(folder, "checkpoint.json")
    manifest = json.loads(file.read_bytes())
    yield manifest["body"]["state"]
    manifest["sha256"] = hashlib.sha256(json.dumps(manifest["body"]).encode()).hexdigest()
    file.write_text(json.dumps(manifest))


class Pouch:
    def __init__(self, buffer):
        self.buffer = buffer

    def state_dict(self):
        return {"kept": self.buffer}

    def load_state_dict(self, state):
        self.buffer = state["kept"]


class WithPouch(user_code.Plain):
    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.pouch = Pouch(ReplayBuffer(48, task.observation_space, self.actions.space))


def test_what_a_users_own_state_dict_gave_comes_back():
    with edited_state("runs/own-agent/last") as state:
        state["agents"][""]["pouch"] = {"kept": state["agents"][""]["replay"]["buffer"]}
    with reopened("runs/own-agent", {"agent": WithPouch}, trust_code=True) as training:
        assert len(training.roster.agents[""].pouch.buffer) == 48


class Careful(user_code.Hoarder):
    """It saves its networks itself, under a name of its own."""

    def weights(self):
        return super().weights() | {"mine": self.heads[0].state_dict()}

    def load_state_dict(self, state):
        self.heads[0].load_state_dict(state["mine"])
        super().load_state_dict({name: part for name, part in state.items() if name != "mine"})


@pytest.mark.filterwarnings("error::rlctl.RlctlWarning")
def test_networks_that_an_agent_saved_itself_are_not_missed():
    trained = read_checkpoint(Path(RUN, "last"))["agents"][""]["heads"][0]
    with edited_state(f"{RUN}/last") as state:
        state["agents"][""]["mine"] = state["agents"][""].pop("heads")[0]
    torch.testing.assert_close(weights_of(rlctl.load(RUN, "last", agent=Careful)), trained)


class WithMore(user_code.Plain):
    """The release left out a number that had become a tuple, as if it had never been there."""

    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.previous, self.view = 0, self.policy().network.state_dict()


@pytest.mark.filterwarnings("error::rlctl.RlctlWarning")
def test_a_plain_value_that_is_absent_is_named_and_the_run_goes_on():
    rlctl.load("runs/own-agent", agent=WithMore)  # with no word of the view
    with pytest.warns(rlctl.RlctlWarning, match="does not hold the agent's previous"):
        assert rlctl.resume("runs/own-agent", 63, agent=WithMore, trust_code=True).steps == 63
