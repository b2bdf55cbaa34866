"""A checkpoint that lacks a part, or has an unknown one, is migrated or refused by that name."""

import copy
import re
import shutil

import pytest
import torch
from gymnasium import spaces

import rlctl
from rlctl.agents._dqn import DQN
from rlctl.learning._state import _migrations
from rlctl.runs._checkpoint import read_checkpoint, write_checkpoint
from tests.state.keepers import Base
from tests.training.short_runs import assert_same, stopped, train
from tests.training.toys import Walk


class Lazy(Base):
    def build(self):
        super().build()
        self.heads, self.tally = [self.new(), self.new()], {"n": 0}
        self.other = torch.optim.SGD(self.heads[0].parameters())

    def tick(self):
        self.made_later = self.tally[self.updates] = 1


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {agent: stopped(folder / str(i), 45, agent) for i, agent in enumerate(["dqn", Lazy])}


def altered(run, out, which, change, *keys):
    shutil.copytree(run, out)
    table = state = read_checkpoint(out / which)
    for key in keys[:-1]:
        table = table[key]
    table.__delitem__(keys[-1]) if change == "lacks" else table.update({keys[-1]: {"a": 1}})
    write_checkpoint(out / which, state)
    return out


def test_every_part_of_a_run_and_its_agent_is_needed(runs, tmp_path):
    state = read_checkpoint(runs["dqn"] / "last")
    places = [(key,) for key in state if key != "format"]
    places += [(name, key) for name in ("world", "trackers", "recorded") for key in state[name]]
    places += [("trackers", name, key) for name, part in state["trackers"].items() for key in part]
    places += [("agents", "", key) for key in state["agents"][""]] + [("torch_streams", "cpu")]
    for number, keys in enumerate(places):
        run = altered(runs["dqn"], tmp_path / str(number), "last", "lacks", *keys)
        with pytest.raises(rlctl.InputError, match=rf"it has no \S*{keys[-1]}"):
            rlctl.resume(run, trust_code=True)


AGENT = ("agents", "")


@pytest.mark.parametrize(
    ("agent", "change", "keys", "message"),
    [
        ("dqn", "lacks", (*AGENT, "optimizer", "means"), "has no optimizer['means']"),
        ("dqn", "lacks", (*AGENT, "optimizer", "squares", 0), "optimizer['squares'][0] is a"),
        ("dqn", "lacks", (*AGENT, "replay", "buffer"), "has no replay['buffer']"),
        ("dqn", "adds", (*AGENT, "novelty"), "novelty is unknown"),
        ("dqn", "adds", (*AGENT, "normalizer", "novelty"), "normalizer['novelty'] is unknown"),
        ("dqn", "adds", (*AGENT, "steps"), "steps is a dict, where a number is expected"),
        ("dqn", "adds", ("novelty",), "novelty is unknown"),
        ("dqn", "adds", ("agents", "novelty"), "agents['novelty'] is unknown"),
        ("dqn", "adds", ("trackers", "metrics", "novelty"), "['novelty'] is unknown"),
        (Lazy, "lacks", (*AGENT, "optimizer"), "has no optimizer"),
        (Lazy, "lacks", (*AGENT, "other", "state"), "has no other['state']"),
        (Lazy, "lacks", (*AGENT, "heads", 1), "has no heads[1]"),
        (Lazy, "lacks", (*AGENT, "tally", "n"), "has no tally['n']"),
        (Lazy, "lacks", (*AGENT, "made_later"), "has no made_later"),
        (Lazy, "adds", (*AGENT, "novelty"), "novelty is unknown"),
    ],
)
def test_a_resume_names_the_part(agent, change, keys, message, runs, tmp_path):
    run = altered(runs[agent], tmp_path / "run", "last", change, *keys)
    with pytest.raises(rlctl.InputError, match=re.escape(message)):
        rlctl.resume(run, trust_code=True)


@pytest.mark.parametrize(
    ("agent", "change", "keys", "message"),
    [
        ("dqn", "lacks", (*AGENT, "q"), "has no q"),
        ("dqn", "lacks", (*AGENT, "normalizer", "moments"), "has no normalizer['moments']"),
        ("dqn", "adds", (*AGENT, "novelty"), "novelty is unknown"),
        (Lazy, "lacks", (*AGENT, "heads[1]"), "has no heads[1]"),
        (Lazy, "adds", (*AGENT, "heads[2]"), "heads[2] is unknown"),
    ],
)
def test_loading_the_best_names_the_part(agent, change, keys, message, runs, tmp_path):
    run = altered(runs[agent], tmp_path / "run", "best", change, *keys)
    with pytest.raises(rlctl.InputError, match=re.escape(message)):
        rlctl.load(run, trust_code=True)


def test_a_later_format_needs_one_step_for_its_new_part(monkeypatch):
    def make():
        return rlctl.make_agent("dqn", spaces.Box(0, 1, (1,)), spaces.Discrete(2), hidden=[2])

    def with_statistics(self, *arguments):
        build(self, *arguments)
        self.statistics = torch.ones(2)

    state, build = copy.deepcopy(make().state_dict()), DQN.__init__
    monkeypatch.setattr(DQN, "__init__", with_statistics)
    with pytest.raises(rlctl.InputError, match="has no statistics"):
        make().load_state_dict(state)

    monkeypatch.setattr(_migrations, "FORMAT", 4)
    monkeypatch.setitem(_migrations.STEPS, 3, lambda old, *_: old | {"statistics": torch.zeros(2)})
    agent = make()
    agent.load_state_dict(state)
    assert agent.statistics.tolist() == [0, 0]


class Fragile(Walk):
    """Only an evaluation builds a second one."""

    built, fault = 0, None

    def __init__(self):
        super().__init__()
        Fragile.built += 1
        self.is_second = Fragile.built > 1

    def step(self, action):
        if self.is_second and Fragile.fault:
            Fragile.fault()
        return super().step(action)


def test_an_error_in_the_closing_evaluation_loses_nothing(tmp_path, monkeypatch):
    whole = train(tmp_path / "whole", env=Fragile, eval_every=0)
    monkeypatch.setattr(Fragile, "built", 0)
    monkeypatch.setattr(Fragile, "fault", lambda: 1 / 0)
    with pytest.raises(Exception, match="division by zero"):
        train(tmp_path / "run", env=Fragile, eval_every=0)
    assert read_checkpoint(tmp_path / "run/last")["step"] == 120
    assert rlctl.export(tmp_path / "run").is_file()
    monkeypatch.undo()
    assert_same(rlctl.resume(tmp_path / "run", trust_code=True).path, whole.path)
