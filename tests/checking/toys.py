"""Environments with one fault each. Their state outside an instance is in `WORLD`."""

import sys
import threading
import time

import gymnasium
import numpy as np
from gymnasium import spaces

WORLD = {}


class Walk(gymnasium.Env):
    """A healthy one: twelve noisy steps along a line."""

    observation_space = spaces.Box(-99, 99, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=12):
        self.length = length
        WORLD["built"] = WORLD.get("built", 0) + 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x = 0, 0.0
        return self.look(), {}

    def step(self, action):
        self.t += 1
        self.x = 0.9 * self.x + 2 * action - 1 + self.noise()
        return self.look(), self.reward(), False, self.t == self.length, self.info()

    def noise(self):
        return self.np_random.normal(0, 0.01)

    def look(self):
        return np.float32([self.x, self.t % 12])

    def reward(self):
        return -abs(self.x)

    def info(self):
        return {}


class Still(Walk):
    def noise(self):
        return 0


class GlobalDraws(Walk):
    def noise(self):
        return np.random.normal()


class Unseeded(Walk):
    def reset(self, *, seed=None, options=None):
        self.t, self.x = 0, 0.0
        return self.look(), {}


class Wearing(Walk):
    wear = 0

    def noise(self):
        self.wear += 1
        return min(self.wear, 1000) / 1000


class Shared(Walk):
    x = property(lambda self: WORLD["x"], lambda self, x: WORLD.update(x=x))


class NoisyShared(Shared, Unseeded):
    pass


class Tidy(Walk):
    def __init__(self):
        super().__init__()
        WORLD["connected"] = True

    def noise(self):
        if not WORLD["connected"]:
            raise ConnectionError("the simulator was shut down")
        return super().noise()

    def close(self):
        WORLD["connected"] = False


class Rig(Walk):
    waits = False

    def __init__(self):
        super().__init__()
        if not WORLD.setdefault("port", threading.Lock()).acquire(self.waits):
            raise OSError("the port is taken")

    def close(self):
        WORLD["port"].release()


class PatientRig(Rig):
    waits = True


class Slow(Walk):
    def noise(self):
        time.sleep(0.01)
        return super().noise()


class Paced(Walk):
    tick = 0

    def noise(self):
        time.sleep(max(self.tick + 0.01 - time.perf_counter(), 0))
        self.tick = time.perf_counter()
        return super().noise()


class Crashing(Walk):
    def reward(self):
        return self.x / (self.t - 7) if self.t != 7 else 1 / 0


class Leaving(Walk):
    def reward(self):
        sys.exit(0)


class Unbuildable(Walk):
    def __init__(self):
        open("no such [bold]licence")  # noqa: SIM115


class Unclosable(Walk):
    def close(self):
        raise RuntimeError("it is jammed")


class NotANumber(Walk):
    def reward(self):
        return np.nan if self.t == 5 else 0


class Worded(Walk):
    observation_space = spaces.Text(5)


class Unbounded(Walk):
    action_space = spaces.Box(-np.inf, np.inf, ())


class Straying(Walk):
    observation_space = spaces.Box(np.float32([-99, 0]), np.float32([99, 5]))


class Wild(Walk):
    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def look(self):
        return np.float32([self.x, -1e30 * (self.t == 3)])


class Unpaid(Walk):
    def reward(self):
        return 0


class Blind(Walk):
    def look(self):
        return np.zeros(2, np.float32)


class Clocked(Walk):
    def step(self, action):
        obs, reward, _, is_over, info = super().step(action)
        return obs, reward, is_over, False, info


class Telling(Walk):
    def info(self):
        return {"[red]day": self.t, "late": self.t > 10, "text": "no figure"}


class Guarded(Walk):
    """Only action 1 of four is ever legal."""

    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info()

    def step(self, action):
        assert action == 1
        return super().step(action)

    def info(self):
        return {"action_mask": [0, 1, 0, 0]}


class Fragile(Guarded):
    def info(self):
        return {}


class Parts(Walk):
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (40, 40, 3), np.uint8), day=spaces.Discrete(13)
    )

    def look(self):
        return {"camera": np.full((40, 40, 3), 20 * self.t, np.uint8), "day": self.t}


class Dated(Walk):
    def reset(self, *, seed=None):
        return super().reset(seed=seed)
