"""Small environments whose every value is known, and a driver that writes down what it is told."""

import os
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rlctl.envs import EnvRecipe, open_source
from rlctl.learning._one_by_one import row_by_row


class Transition(NamedTuple):
    obs: object
    mask: object
    action: object
    reward: float
    next_obs: object
    terminated: bool
    truncated: bool
    next_mask: object


class Recorder:
    """Takes `action` if given, and otherwise legal actions at random."""

    def __init__(self, space, action=None, seed=0):
        self.space, self.action = space, action
        space.seed(seed)
        self.streams = {}
        self._open = {}

    def act(self, obs, mask, stream):
        action = self.action
        if action is None:
            action = self.space.sample(None if mask is None else mask.astype(np.int8))
        assert stream not in self._open
        self._open[stream] = (obs, mask, action)
        return action

    def observe(self, reward, next_obs, terminated, truncated, next_mask, stream):
        step = Transition(
            *self._open.pop(stream), reward, next_obs, terminated, truncated, next_mask
        )
        self.streams.setdefault(stream, []).append(step)


def advance(source, drivers):
    """One step, with a driver in each seat. Returns how many environments took it."""
    before = source.steps
    calls = {n: row_by_row(d, source.seats[n].observation_space) for n, d in drivers.items()}
    while source.steps == before:  # a step may consist of nothing but resets
        actions = {name: calls[name][0](step) for name, step in source.observe().items()}
        for name, step in source.step(actions).items():
            calls[name][1](step)
    return source.steps - before


def play(source, steps, action=None, seed=0):
    drivers = {
        name: Recorder(seat.action_space, action, seed) for name, seat in source.seats.items()
    }
    for _ in range(steps):
        advance(source, drivers)
    return drivers


def transitions(env, steps, action=None, args=None, wrappers=(), **options):
    """The first stream's transitions in a single-agent environment."""
    with open_source(EnvRecipe(env, args or {}, wrappers), **{"seed": 0} | options) as source:
        return play(source, steps, action)[""].streams[0]


class Counter(gymnasium.Env):
    """Observes 0, 1, 2... in one array that it overwrites, and pays the step's number."""

    def __init__(self, length: int = 3, masked: bool = False):
        self.observation_space = spaces.Box(0, np.inf, (1,), np.float32)
        self.action_space = spaces.Discrete(3)
        self.length, self.masked = length, masked
        self.obs = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[0] = 0
        return self.obs, self.info()

    def step(self, action):
        self.obs[0] += 1
        return self.obs, float(self.obs[0]), False, self.obs[0] == self.length, self.info()

    def info(self):
        """Action t is legal at step t, so after three steps none is."""
        return {"action_mask": (np.arange(3) == self.obs[0]).astype(np.int8)} if self.masked else {}


class Scripted(gymnasium.Env):
    """Starts at `first`, and then returns `later` with `reward` for ever."""

    def __init__(self, space, first, later, reward=0.0, actions=None, infos=({}, {})):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)
        self.first, self.later, self.reward, self.infos = first, later, reward, infos
        self.received = []

    def reset(self, *, seed=None, options=None):
        return self.first, self.infos[0]

    def step(self, action):
        self.received.append(action)
        return self.later, self.reward, False, False, self.infos[1]


class Drift(gymnasium.Env):
    """A seeded random walk of uneven length, which halves its action in place."""

    def __init__(self, seeded: bool = True):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Dict(
            push=spaces.Box(-1, 1, (2,)), gear=spaces.Tuple([spaces.Discrete(2, start=1)])
        )
        self.seeded = seeded

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        self.place = self.np_random.normal(size=2)
        return self.place, {"unpicklable": lambda: None} if self.seeded else {}

    def step(self, action):
        action["push"] *= 0.5
        self.place = self.place + action["push"] * action["gear"][0] + self.np_random.normal(size=2)
        return self.place, self.place[0], self.np_random.random() < 0.1, False, {}


class TwoPartError(Exception):
    """Cannot be pickled, even after a library such as tblib has taught exceptions how."""

    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")
        self.parts = lambda: (first, second)


class Faulty(Counter):
    def __init__(self, fault: str):
        super().__init__()
        self.fault = fault

    def step(self, action):
        if self.fault == "exit":
            os._exit(1)
        if self.fault == "odd":
            raise TwoPartError("this", "that")
        raise KeyError("lost the valve")


class Relay:
    """A stays for 5 steps. B leaves at step 2, and C joins for step 3. Each is paid 1 a step."""

    possible_agents = ("A", "B", "C", "never")

    def __init__(self, silent_exit: bool = False):
        self.silent_exit = silent_exit

    def observation_space(self, agent):
        return spaces.Box(0, 9, (2,)) if agent == "C" else spaces.Discrete(10)

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,)) if agent == "B" else spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, ["A", "B"]
        return self.seen(self.agents), {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        self.agents = {1: ["A", "B"], 5: []}.get(self.time, ["A", "C"])
        told = [name for name in {*actions, *self.agents} if name != "B" or self.time == 1]
        if self.time == 2 and not self.silent_exit:
            told.append("B")
        terminations = {name: name == "B" and self.time == 2 for name in told}
        truncations = dict.fromkeys(told, self.time == 5)
        return self.seen(told), dict.fromkeys(actions, 1), terminations, truncations, {}

    def seen(self, agents):
        return {name: [self.time] * 2 if name == "C" else self.time for name in agents}


def counters(mode: str, masked: bool = False, lengths=(3, 3)):
    makers = [lambda length=length: Counter(length, masked) for length in lengths]
    return gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode)


def cartpoles(mode: str = "NextStep"):
    return gymnasium.make_vec("CartPole-v1", 3, "sync", {"autoreset_mode": mode})


def native_cartpoles():
    return gymnasium.make_vec("CartPole-v1", 3, "vector_entry_point")
