"""Small games of turns, and a team, in PettingZoo's interfaces."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Nim(AECEnv):
    """Players take one to three stones in turn, and who takes the last wins.

    The one to move wins by leaving a multiple of four. Each move costs its maker `fee`, and
    `blind` is paid by the last player as the game begins.
    """

    def __init__(self, stones=(5, 12), players=2, fee=0.0, blind=0.0, mask_in="obs"):
        self.possible_agents = ["a", "b", "c"][:players]
        self.range, self.fee, self.blind, self.mask_in = stones, fee, blind, mask_in

    def observation_space(self, agent):
        seen = spaces.Discrete(self.range[1])
        pair = spaces.Dict(observation=seen, action_mask=spaces.MultiBinary(3))
        return pair if self.mask_in == "obs" else seen

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.stones = int(np.random.default_rng(seed).integers(*self.range))
        self.agents, self.agent_selection = list(self.possible_agents), "a"
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = self.rewards | {self.agents[-1]: -self.blind}
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.show()

    def show(self):
        self.mask = (np.arange(3) < self.stones).astype(np.int8)
        info = {"action_mask": self.mask} if self.mask_in == "info" else {}
        self.infos = {name: info | {"place": i} for i, name in enumerate(self.agents)}

    def observe(self, agent):
        pair = {"observation": self.stones, "action_mask": self.mask}
        return pair if self.mask_in == "obs" else self.stones

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        assert self.mask[action], "illegal"
        self.stones -= action + 1
        self._cumulative_rewards[mover] = 0
        self.rewards = dict.fromkeys(self.agents, 0 if self.stones else -1)
        self.rewards[mover] = (not self.stones) - self.fee
        self.terminations = dict.fromkeys(self.agents, not self.stones)
        self._accumulate_rewards()
        self.agent_selection = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]
        self.show()


def perfect(obs):
    return max(obs["observation"] % 4 - 1, 0)


def take_one(obs, action_mask):
    assert action_mask[0]
    return 0


class Roles(ParallelEnv):
    """All see the same, and each is paid for naming its own place. `odd` sees more than they."""

    def __init__(self, odd=False, leaves=False, box=False):
        self.possible_agents = ["x", "y", "z", *["odd"] * odd]
        self.leaves, self.box = leaves, box

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1 + (agent == "odd"),))

    def action_space(self, agent):
        return spaces.Box(0, 3, (1,)) if self.box else spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        self.random = np.random.default_rng(seed)
        return self.seen(), {}

    def seen(self):
        noise = self.random.uniform(-1, 1)
        return {name: np.full(1 + (name == "odd"), noise, np.float32) for name in self.agents}

    def step(self, actions):
        self.time += 1
        places = {name: self.possible_agents.index(name) for name in actions}
        rewards = {n: float(abs(np.sum(x) - places[n]) < 0.5) for n, x in actions.items()}
        goes = self.leaves and self.random.random() < 0.3
        ended = {name: name == "y" and goes for name in actions}
        cut, seen = dict.fromkeys(actions, self.time == 5), self.seen()
        self.agents = [name for name in self.agents if not (ended[name] or cut[name])]
        return seen, rewards, ended, cut, {}


def first_free(obs):
    return int(obs["action_mask"].argmax())
