"""Numbers and flags in `info` become one figure for each episode, whatever else is in there."""

import threading
from decimal import Decimal
from types import MappingProxyType

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from rlctl import InputError, RlctlWarning
from rlctl.envs import EnvRecipe, open_source
from rlctl.envs._figures import MOST


class Telling(gymnasium.Env):
    """Four steps, in each of which `tell` gives the info for the step's number."""

    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(2)

    def __init__(self, tell):
        self.tell = tell

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {"cost": 1000.0}

    def step(self, action):
        self.time += 1
        return self.time, 1.0, self.time == 4, False, self.tell(self.time)


def usual(time):
    late = {"late": 7.0} if time == 4 else {}
    return {"cost": float(time), "won": np.bool_(time == 4), "parts": {"fuel": 2 * time}, **late}


def figures(env, chosen=(), **options):
    with open_source(EnvRecipe(env, figures=dict(chosen)), seed=0, **options) as source:
        while len(source.finished) < 4:
            source.step({n: [0] * len(step.rows) for n, step in source.observe().items()})
        first, *others = (episode.info for episode in source.finished)
    assert others == [first] * len(others)
    return first


class Twins:
    possible_agents = ("a", "b")

    def observation_space(self, name):
        return Telling.observation_space

    def action_space(self, name):
        return Telling.action_space

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["a", "b"], 0
        return dict.fromkeys("ab", 0), {}

    def step(self, actions):
        self.time += 1
        self.agents = [] if self.time == 4 else self.agents
        infos = {"a": usual(self.time), "b": usual(self.time) | {"lock": threading.Lock()}}
        infos["a"]["cost"], infos["b"]["cost"] = self.time - 1, self.time + 1
        return *(dict.fromkeys("ab", x) for x in (0, 1, self.time == 4, False)), infos


def vector(mode):
    return lambda: SyncVectorEnv([lambda: Telling(usual)] * 2, autoreset_mode=mode)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (lambda: Telling(usual), {}),
        (lambda: Telling(lambda time: MappingProxyType(usual(time))), {"num_envs": 2}),
        (lambda: Telling(lambda t: usual(t) | {"lock": threading.Lock()}), {"workers": True}),
        *((vector(mode), {}) for mode in ("NextStep", "SameStep", "Disabled")),
        (Twins, {}),
        (Twins, {"workers": True}),
    ],
)
def test_every_source_gives_the_same(env, options):
    assert figures(env, **options) == {"cost": 2.5, "late": 7, "parts.fuel": 5, "won": 1}
    chosen = {"cost": "sum", "won": "mean", "parts": {"fuel": "last"}, "late": "off"}
    assert figures(env, chosen, **options) == {"cost": 10, "parts.fuel": 8, "won": 0.25}


def test_the_environment_may_say_and_the_user_wins():
    class Saying(Telling):
        metadata = {"info": {"cost": "sum", "parts": "off"}}  # noqa: RUF012

    assert figures(lambda: Saying(usual))["cost"] == 10
    assert figures(lambda: Saying(usual), {"cost": "last"}) == {"cost": 4, "late": 7, "won": 1}
    with pytest.raises(InputError, match=r"info\.cost cannot be 'summ'\. Did you mean sum"):
        figures(lambda: Saying(usual), {"cost": "summ"})


class Touchy:
    def __float__(self):
        raise RuntimeError("not now")


@pytest.mark.parametrize("workers", [False, True])
def test_odd_values_are_passed_over(workers):
    def odd(time):
        loop = {}
        loop["loop"] = loop
        numbers = {"decimal": Decimal(2), "tensor": torch.ones(1), "one": np.ones((1, 1)), 7: 1}
        others = {"text": "1.5", "none": None, "list": [1], "array": np.ones(2), "complex": 1j}
        others |= {"touchy": Touchy(), "huge": 10**400, "inf": np.inf, "loop": loop, "big": 1e308}
        changing = {"gappy": [np.nan, 1, "n/a", 3][time - 1], "turns": 1 if time < 3 else {"x": 1}}
        return numbers | others | changing | {"episode": {"t": np.random.rand()}}

    wanted = {"7": 1, "decimal": 2, "gappy": 2, "one": 1, "tensor": 1, "turns": 1}
    assert figures(lambda: Telling(odd), workers=workers) == wanted


def test_keys_that_never_repeat_leave_room_for_those_that_are_named():
    def orders(time):
        return {f"order {time} {i}": 1 for i in range(500)} | {"rate": time}

    with pytest.warns(RlctlWarning, match=r"more than 64 figures.*--set info\.NAME=mean"):
        found = figures(lambda: Telling(orders), {"rate": "mean"})
    assert len(found) == MOST and found["rate"] == 2.5


def test_an_empty_info_gives_none():
    assert figures(lambda: Telling(lambda _: {})) is None
    assert figures(lambda: Telling(lambda _: None)) is None
