"""Whatever an agent keeps comes back from a checkpoint, or is named."""

import copy
import enum
import importlib
import itertools
import logging
import random
import sys
import threading
import warnings
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import rlctl
from rlctl.buffers import PrioritizedReplayBuffer, ReplayBuffer, SumTree
from rlctl.runs._checkpoint import read_checkpoint, write_checkpoint
from tests.state.keepers import Base

BOX, CHOICE = spaces.Box(-9, 9, (1,)), spaces.Discrete(2)
Step = namedtuple("Step", "obs reward")
Phase = enum.Enum("Phase", "WARM HOT")


@dataclass(frozen=True)
class Mark:
    count: int = 0
    seen: list = field(default_factory=list)


class Slotted:
    __slots__ = ("count", "owner")

    def __init__(self, owner):
        self.count, self.owner = 0, owner


class Doubling(ReplayBuffer):
    def __init__(self, factor):
        super().__init__(8, BOX, CHOICE, seed=0)
        self.factor, self.added = factor, []

    def add(self, reward):
        self.added.append(reward)
        super().add([0], 0, self.factor * reward, [0], True, False)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls, self.hidden = 0, [nn.Linear(1, 1)]


class Meter:
    def __init__(self):
        self.total, self.buffer, self.lock = 0, Doubling(3), threading.Lock()

    def state_dict(self):
        return {"sum": self.total, "buffer": self.buffer}

    def load_state_dict(self, state):
        self.total, self.buffer = state["sum"], state["buffer"]


class Wrapped:
    def __init__(self):
        self.inner = nn.Linear(1, 1)

    def __getattr__(self, name):
        return getattr(vars(self).get("inner", object), name)


class Terse:
    total = 0

    def state_dict(self):
        return [self.total]

    def load_state_dict(self, state):
        (self.total,) = state


class Dotted(dict):
    __getattr__ = dict.__getitem__


def trained(network, optimizer=None):
    network.zero_grad()
    network(torch.ones(1, 1)).sum().backward()
    (optimizer or torch.optim.SGD(network.parameters(), 0.1)).step()
    return network(torch.ones(1, 1)).item()


def scheduled(agent):
    network = nn.Linear(1, 1)
    optimizer = torch.optim.Adam(network.parameters(), 0.1)
    return network, optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 0.5**n)


def use_scheduled(agent, n):
    network, optimizer, scheduler = agent.thing
    return trained(network, optimizer), scheduler.step()


def swapped(agent, n):
    nets = agent.thing["nets"]
    nets.reverse()
    agent.thing["optimizer"].zero_grad()
    return trained(nets[0], agent.thing["optimizer"])


def swappable(agent):
    nets = [nn.Linear(1, 1), nn.Linear(1, 1)]
    return {"nets": nets, "optimizer": torch.optim.Adam(nn.ModuleList(nets).parameters(), 0.1)}


def pointing(agent, n):
    kept = agent.thing
    result = kept.active and trained(kept.active)
    kept.active = kept.heads[n % 3]
    return result, [head.bias.item() for head in kept.heads]


def copied(agent, n):
    kept = agent.thing
    if n == 1:
        kept.target = copy.deepcopy(kept.online)
    return trained(kept.online, kept.optimizer), kept.target.bias.item()


def tied(agent):
    online = nn.Linear(1, 1)
    optimizer = torch.optim.SGD(online.parameters(), 0.1)
    return SimpleNamespace(target=online, online=online, optimizer=optimizer)


def add_to(table, key):
    table[key] += 1
    return table


def later(agent, n):
    if n == 0:
        agent.episode, agent.code = [], np.array(["a", "bc"])
        agent.thing = [agent.episode, b"\0\xff", 1j, np.float32(0.1), np.datetime64("2020-01-01")]
    agent.episode.append(n)
    return agent.thing, agent.code


def become(agent, value):
    agent.thing = value
    return value


def count(holder, name):
    setattr(holder, name, getattr(holder, name) + 1)
    return getattr(holder, name)


def draws(agent, n):
    ours, legacy, python, theirs = agent.thing
    return ours.random(), legacy.randn(), python.gauss(), torch.rand(1, generator=theirs)


def generators(agent):
    numpys = np.random.default_rng(0), np.random.RandomState(0)
    return *numpys, random.Random(0), torch.Generator().manual_seed(0)


def doubled(buffer, n):
    buffer.add(n + 1)
    return type(buffer), buffer.added, buffer.sample(4).reward


def ranked(agent, n):
    agent.thing.add([n], 0, n, [n], True, False)
    agent.thing.update_priorities([n], [n + 1.0])
    return agent.thing.sample(4).id


def grown(agent, n):
    agent.thing.append(Step(np.full(2, n), Mark(n, [torch.ones(n)])))
    return agent.thing


def boxed(agent, n):
    agent.thing[n % 2] = (n, [n])
    return agent.thing


# How to make each, and a use of it that changes it and shows what it holds.
THINGS = {
    "numbers": (lambda a: {"n": 0, 3: 0.5}, lambda a, n: add_to(a.thing, "n")),
    "tuple": (lambda a: (0, 0), lambda a, n: become(a, (a.thing[1] + n, a.thing[0]))),
    "counter": (lambda a: Counter(), lambda a, n: add_to(a.thing, (n % 2, np.int64(1)))),
    "ordered": (lambda a: OrderedDict(a=1), lambda a, n: (a.thing.update({-n: n}), a.thing)),
    "reserved keys": (
        lambda a: {"__class__": 0, "$tuple": 0},
        lambda a, n: add_to(a.thing, "$tuple"),
    ),
    "table": (
        lambda a: defaultdict(lambda: np.zeros(2)),
        lambda a, n: dict(add_to(a.thing, bytes([n % 2]))),
    ),
    "nested tables": (
        lambda a: defaultdict(lambda: defaultdict(lambda: 5)),
        lambda a, n: dict(add_to(a.thing[n % 2], n)),
    ),
    "set": (lambda a: set(), lambda a, n: (a.thing.add((n, n)), sorted(a.thing))),
    "deque": (lambda a: deque([0], 3), lambda a, n: (a.thing.append(n), a.thing)),
    "records": (lambda a: deque(maxlen=4), grown),
    "objects": (lambda a: np.empty(2, object), boxed),
    "enumeration": (lambda a: Phase.WARM, lambda a, n: (a.thing, become(a, Phase.HOT))),
    "frozen": (lambda a: Mark(), lambda a, n: become(a, replace(a.thing, count=a.thing.count + 1))),
    "slots": (Slotted, lambda a, n: (count(a.thing, "count"), a.thing.owner is a)),
    "growing": (
        lambda a: torch.zeros(0),
        lambda a, n: become(a, torch.cat([a.thing, torch.ones(1)])),
    ),
    "made later": (lambda a: None, later),
    "generators": (generators, draws),
    "tree": (
        lambda a: SumTree(4, seed=0),
        lambda a, n: (a.thing.update([n % 4], [n + 1]), a.thing.sample(5)),
    ),
    "subclass": (lambda a: [Doubling(2)], lambda a, n: doubled(a.thing[0], n)),
    "priorities": (lambda a: PrioritizedReplayBuffer(9, BOX, CHOICE, seed=0), ranked),
    "saves itself": (
        lambda a: Meter(),
        lambda a, n: (count(a.thing, "total"), doubled(a.thing.buffer, n)),
    ),
    "saves a list": (lambda a: {"x": Terse()}, lambda a, n: count(a.thing["x"], "total")),
    "dotted": (lambda a: (Dotted(n=0),), lambda a, n: add_to(a.thing[0], "n")),
    "logger": (lambda a: logging.LoggerAdapter(logging.root), lambda a, n: a.thing),
    "scheduler": (scheduled, use_scheduled),
    "swapped": (swappable, swapped),
    "pointer": (
        lambda a: SimpleNamespace(active=None, heads=[nn.Linear(1, 1) for _ in range(3)]),
        pointing,
    ),
    "wrapped": (lambda a: Wrapped(), lambda a, n: trained(a.thing.inner)),
    "copied": (tied, copied),
    "in a network": (
        lambda a: nn.Sequential(Counting()),
        lambda a, n: (count(a.thing[0], "calls"), trained(a.thing[0].hidden[0])),
    ),
}


def keeping(make):
    class Keeping(Base):
        def build(self):
            super().build()
            self.thing = make(self)

    return lambda: rlctl.make_agent(Keeping, BOX, CHOICE, hidden=[2], buffer_size=8, engine="eager")


def through_a_file(agent, folder):
    write_checkpoint(folder, {"agent": agent.state_dict()})
    return read_checkpoint(folder)["agent"]


@pytest.mark.filterwarnings("error::rlctl.RlctlWarning")
@pytest.mark.parametrize("way", ["file", "copy", "back in time"])
@pytest.mark.parametrize("name", THINGS)
def test_it_goes_on_as_if_it_had_never_been_saved(name, way, tmp_path):
    make, use = THINGS[name]
    first, second = keeping(make)(), keeping(make)()
    for n in range(3):
        use(first, n)
    state = copy.deepcopy(first.state_dict()) if way == "copy" else through_a_file(first, tmp_path)
    wanted = [repr(use(first, n)) for n in range(3, 8)]
    second = first if way == "back in time" else second
    second.load_state_dict(state)
    second._keeper.warn_of_unsaved(second)
    assert [repr(use(second, n)) for n in range(3, 8)] == wanted


def test_a_replay_of_more_arrays_than_a_file_can_name_comes_back(tmp_path):
    make = keeping(lambda agent: deque())
    first, second = make(), make()
    first.thing += (Step(np.full(2, n), torch.tensor(n / 2)) for n in range(3000))
    second.load_state_dict(through_a_file(first, tmp_path))
    assert [(x.tolist(), r.item()) for x, r in second.thing] == [
        ([n, n], n / 2) for n in range(3000)
    ]


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda a: itertools.count(), r"thing \(a count\)"),
        (lambda a: {"draws": (n for n in [1])}, r"thing\['draws'\] \(a generator\)"),
        (lambda a: SimpleNamespace(n=0, event=threading.Event()), r"thing.event \(a Event\)"),
        (lambda a: {"x": torch.zeros(1, device="meta")}, r"thing\['x'\] \(a Tensor\)"),
        (lambda a: {"x": np.zeros(1, "O,f4")}, r"thing\['x'\] \(a ndarray\)"),
        (lambda a: a.adam(nn.Linear(1, 1).parameters()).minimize, "optimizer"),
    ],
)
def test_what_cannot_be_saved_is_named_once_and_left_alone(make, named, tmp_path):
    first, second = keeping(make)(), keeping(make)()
    with pytest.warns(rlctl.RlctlWarning, match=named):
        first._keeper.warn_of_unsaved(first)
    before = repr(second.thing)
    with warnings.catch_warnings(action="error"):
        second.load_state_dict(through_a_file(first, tmp_path))
        first._keeper.warn_of_unsaved(first)
    assert repr(second.thing) == before


def test_a_network_that_only_a_later_step_makes_is_named(tmp_path):
    first, second = keeping(lambda a: None)(), keeping(lambda a: None)()
    first.thing = nn.Linear(1, 1)
    state = through_a_file(first, tmp_path)
    with pytest.warns(rlctl.RlctlWarning, match=r"thing \(a Linear that __init__ does not make"):
        first._keeper.warn_of_unsaved(first)
    with pytest.warns(rlctl.RlctlWarning, match="does not hold the agent's thing"):
        second.load_state_dict(state)
    assert second.thing is None


@pytest.mark.parametrize("name", ["Popen", "TemporaryDirectory", "Thread", "NoSuchClass"])
def test_a_state_cannot_make_an_object_of_a_librarys_class(name):
    first, second = keeping(lambda a: [])(), keeping(lambda a: [])()
    state = first.state_dict() | {"thing": [{"__class__": name, "attributes": {"name": "x"}}]}
    with pytest.warns(rlctl.RlctlWarning, match="does not hold the agent's thing"):
        second.load_state_dict(state)
    assert second.thing == []


@pytest.fixture
def module_with_a_class(tmp_path, monkeypatch):
    def make(name):
        (tmp_path / f"{name}.py").write_text("class Namesake: pass")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]
        return importlib.import_module(name)

    return make


def test_a_library_outside_site_packages_is_a_library_too(module_with_a_class, tmp_path):
    (tmp_path / "elsewhere-1.0.dist-info").mkdir()
    first, second = keeping(lambda a: [])(), keeping(lambda a: [])()
    first.thing.append(module_with_a_class("elsewhere").Namesake())
    with pytest.warns(rlctl.RlctlWarning, match="does not hold the agent's thing"):
        second.load_state_dict(first.state_dict())
    assert second.thing == []


def test_classes_of_one_name_are_told_apart(module_with_a_class):
    classes = [module_with_a_class(name).Namesake for name in ("ours", "theirs")]
    first, second = keeping(lambda a: [])(), keeping(lambda a: [])()
    first.thing += [cls() for cls in classes]
    second.load_state_dict(first.state_dict())
    assert list(map(type, second.thing)) == classes


@pytest.mark.filterwarnings("error::rlctl.RlctlWarning")
def test_a_network_that_a_program_attaches_to_both_agents_comes_back():
    first, second = keeping(lambda a: None)(), keeping(lambda a: None)()
    first.head, second.head = nn.Linear(1, 1), nn.Linear(1, 1)
    second.load_state_dict(first.state_dict())
    assert second.head.bias == first.head.bias
