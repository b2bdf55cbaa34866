"""Action spaces of many parts, and an environment that insists on legal actions."""

import gymnasium
import numpy as np
from gymnasium import spaces

from rlctl._values import leaf_spaces, pick

CHOICES = {
    "million": spaces.MultiDiscrete([10] * 6),
    "uneven": spaces.MultiDiscrete([[70, 2], [50, 3]], np.int32, start=[[-3, 0], [10, 1]]),
    "switches": spaces.MultiBinary([4, 5]),
    "nested": spaces.Dict(
        b=spaces.Tuple([spaces.Discrete(4, start=-1), spaces.MultiBinary(2)]), a=spaces.Discrete(3)
    ),
}
AMOUNTS = spaces.Dict(
    arm=spaces.Tuple([spaces.Box(0, 10, (2, 2)), spaces.Box(-0.1, 0, (), np.float64)]),
    count=spaces.Box(1, 9, (1,), np.int16),
)
MIXED = spaces.Dict(
    {
        'say "go".now': spaces.Discrete(5, start=2),
        "power": spaces.Box(1, 3, (2,)),
        "valves": spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.Box(0, 1, (1,))]),
    }
)
SPACES = CHOICES | {
    "amounts": AMOUNTS,
    "mixed": MIXED,
    "few": spaces.MultiDiscrete([2, 2]),  # whose flags are as many by choice as by combination
    "deep": spaces.Dict(x=spaces.Dict(a=spaces.Discrete(2), b=AMOUNTS), y=spaces.Discrete(3)),
}


def drawn_mask(space, random):
    """As Gymnasium's `sample` takes one."""
    if isinstance(space, spaces.Dict):
        return {key: drawn_mask(part, random) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(drawn_mask(part, random) for part in space)
    if isinstance(space, spaces.Box):
        return None
    if isinstance(space, spaces.MultiBinary):
        return random.integers(3, size=space.shape).astype(np.int8)
    return _flags(space.nvec if space.shape else space.n, random)


def _flags(sizes, random):
    if np.ndim(sizes):
        return tuple(_flags(each, random) for each in sizes)
    flags = random.random(sizes) < 0.3
    flags[random.integers(sizes)] = True
    return flags.astype(np.int8)


def is_legal(space, action, mask):
    for path, leaf in leaf_spaces(space):
        value, flags = np.asarray(pick(action, path)), pick(mask, path)
        if isinstance(leaf, spaces.MultiBinary):
            if ((flags != 2) & (flags != value)).any():
                return False
        elif not isinstance(leaf, spaces.Box):
            index = value - leaf.start
            if not all(pick(flags, at)[index[at]] for at in np.ndindex(leaf.shape)):
                return False
    return True


class Strict(gymnasium.Env):
    """It pays most for the highest values, which its masks often rule out."""

    observation_space = spaces.Box(-1, 1, (3,))

    def __init__(self, actions="mixed", masked=True):
        self.action_space, self.masked = SPACES[actions], masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(3, 8))
        return self.seen()

    def step(self, action):
        assert self.action_space.contains(action), action
        assert not self.masked or is_legal(self.action_space, action, self.mask), "illegal"
        self.left -= 1
        reward = sum(np.sum(pick(action, path)) for path, _ in leaf_spaces(self.action_space))
        obs, info = self.seen()
        return obs, float(reward), not self.left, False, info

    def seen(self):
        self.mask = drawn_mask(self.action_space, self.np_random)
        obs = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return obs, {"action_mask": self.mask} if self.masked else {}


def strict_vector(actions="mixed", mode="NextStep"):
    return gymnasium.vector.SyncVectorEnv([lambda: Strict(actions)] * 3, autoreset_mode=mode)
