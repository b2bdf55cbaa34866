"""Small environments that take their spaces and values from the test."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

BOX = spaces.Box(-1, 1, (1,))
TEXT = spaces.Text(5)
ACTIONS = {
    "choice": spaces.Discrete(3),
    "box": BOX,
    "wide_box": spaces.Box(-1, 1, (8,)),
    "huge_box": spaces.Box(-1, 1, (17,)),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
    "counts": spaces.Box(0, 99, (3,), np.int64),
    "dials": spaces.MultiDiscrete([10] * 6),
    "switches": spaces.MultiBinary(20),
    "mixed": spaces.Dict(gear=spaces.Discrete(3, start=1), pedal=spaces.Box(0, 0.1, (), float)),
    "pair": spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]),
    "many": spaces.Dict(a=spaces.MultiBinary(20), b=BOX),
}
OBSERVATIONS = {
    "box": BOX,
    "mission": spaces.Dict({"the view": BOX, "mission": TEXT}),
    "nested": spaces.Dict(arm=spaces.Dict(angle=BOX, log=spaces.Sequence(BOX)), note=TEXT),
    "tuple": spaces.Tuple([TEXT, BOX]),
    "text": TEXT,
}
QUICK = {
    "steps": 12,
    "hidden": [4],
    "batch_size": 4,
    "engine": "eager",
    "preset": False,
    "eval_every": 0,
    "eval_episodes": 1,
    "final_episodes": 0,
}


class World(gymnasium.Env):
    """Episodes of `length` steps, which insist on actions from their space."""

    def __init__(self, actions="choice", seen="box", length=3):
        self.action_space, self.observation_space = ACTIONS[actions], OBSERVATIONS[seen]
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time += 1
        return self.observation_space.sample(), 1.0, self.time == self.length, False, {}


def vector(actions="choice", seen="box", mode="SameStep"):
    return SyncVectorEnv([lambda: World(actions, seen)] * 2, autoreset_mode=mode)


class Pair:
    """A team of two `World`s."""

    possible_agents = ("a", "b")

    def __init__(self, actions="choice", others="choice", seen="box", length=3):
        self.worlds = {"a": World(actions, seen, length), "b": World(others, seen, length)}

    def observation_space(self, agent):
        return self.worlds[agent].observation_space

    def action_space(self, agent):
        return self.worlds[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = [*self.possible_agents]
        return {agent: world.reset()[0] for agent, world in self.worlds.items()}, {}

    def step(self, actions):
        outcomes = [self.worlds[agent].step(action) for agent, action in actions.items()]
        self.agents = [] if outcomes[0][2] else self.agents
        return tuple(dict(zip(actions, each, strict=True)) for each in zip(*outcomes, strict=True))
