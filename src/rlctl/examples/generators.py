"""Running a site's generators: rlctl train ppo --env rlctl.examples.generators:Generators"""

import functools
import itertools
import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

# Of each generator: its least and most power in MW, and in dollars the cost of a MWh, of an hour
# of running, and of a start.
LEAST, MOST = (20.0, 10.0, 5.0), (60.0, 40.0, 30.0)
FUEL, RUNNING, START = (30.0, 50.0, 80.0), (300.0, 200.0, 100.0), (2000.0, 800.0, 200.0)
GRID_PRICE = 200.0  # dollars for each MWh that they leave short. A surplus is wasted.
PEAKS = (70.0, 130.0)  # MW, between which a day's highest load lies
HOURS = 24


def load(hour: int, peak: float) -> float:
    """In MW, with one hump in the morning and a higher one in the evening."""
    morning, evening = (math.exp(-(((hour - top) / 3) ** 2)) for top in (8, 18))
    return peak * (0.3 + 0.45 * morning + 0.7 * evening)


def cost(was_on: Any, on: Any, power: Any, demand: float) -> float:
    units = zip(was_on, on, power, FUEL, RUNNING, START, strict=True)
    own = sum(
        now * (fuel * mw + run + start * (not was)) for was, now, mw, fuel, run, start in units
    )
    return own + GRID_PRICE * max(demand - sum(x * y for x, y in zip(on, power, strict=True)), 0)


class Generators(gymnasium.Env):
    """Each hour, a site chooses which of three generators run, and how hard. Starting costs.

    Observation: the hour, its load, the day's highest load, and whether each generator runs.
    Action: a switch for each generator, and its power in MW.
    Reward: minus the hour's cost in dollars.
    """

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, PEAKS[1] + 1, (6,), np.float32)
        power = spaces.Box(np.array(LEAST, np.float32), np.array(MOST, np.float32))
        self.action_space = spaces.Dict({"on": spaces.MultiBinary(3), "power": power})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.hour, self.on = 0, [1, 0, 0]
        self.peak = float(np.float32(self.np_random.uniform(*PEAKS)))
        return self.observation(), {}

    def step(self, action: dict) -> tuple[np.ndarray, float, bool, bool, dict]:
        on, power = (np.asarray(action[name]).tolist() for name in ("on", "power"))
        spent = cost(self.on, on, power, load(self.hour, self.peak))
        self.hour, self.on = self.hour + 1, on
        return self.observation(), -spent, self.hour == HOURS, False, {}

    def observation(self) -> np.ndarray:
        return np.array([self.hour, load(self.hour, self.peak), self.peak, *self.on], np.float32)


def rule(obs: np.ndarray) -> dict:
    """The best, by dynamic programming over which generators run."""
    hour, _, peak, *on = obs.tolist()
    return _plan(int(hour), peak, tuple(map(int, on)))[1]


@functools.lru_cache(maxsize=4096)
def _plan(hour: int, peak: float, was_on: tuple[int, ...]) -> tuple[float, dict]:
    """The least that the rest of the day can cost, and the action that begins it."""
    if hour == HOURS:
        return 0.0, {}
    plans, demand = [], load(hour, peak)
    for on in itertools.product((0, 1), repeat=len(was_on)):
        power, short = list(LEAST), demand - np.dot(on, LEAST)
        for unit in np.flatnonzero(on):  # the cheapest first
            power[unit] += min(max(short, 0), MOST[unit] - LEAST[unit])
            short -= power[unit] - LEAST[unit]
        total = cost(was_on, on, power, demand) + _plan(hour + 1, peak, on)[0]
        plans.append((total, {"on": list(on), "power": power}))
    return min(plans, key=lambda plan: plan[0])
