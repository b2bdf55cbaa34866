"""A battery under a tariff: rlctl train td3 --env rlctl.examples.battery:Battery"""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

CAPACITY = 4000.0  # kWh
POWER = 1000.0  # kW, in or out
EFFICIENCY = 0.9  # the share of what goes in that is stored
PANELS = 2000.0  # kW at noon on a clear day
NIGHT, DAY, PEAK = 0.08, 0.20, 0.50  # dollars for each kWh
TARIFF = [NIGHT] * 7 + [DAY] * 10 + [PEAK] * 4 + [NIGHT] * 3  # by the hour, from midnight
HOURS = 7 * 24


class Battery(gymnasium.Env):
    """A factory with solar panels sets its battery's power each hour. Exports earn nothing.

    Observation: the hour, its price, the load less solar output in kW, and the charge in kWh.
    Action: kW into the battery, or out of it if negative.
    Reward: minus the hour's bill in dollars.
    """

    metadata = {"info": {"kwh_bought": "sum"}}

    def __init__(self) -> None:
        low, high = np.array([[0, 0, -np.inf, 0], [23, PEAK, np.inf, CAPACITY]], np.float32)
        self.observation_space = spaces.Box(low, high)
        self.action_space = spaces.Box(-POWER, POWER, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.hours = 0
        self.charge = CAPACITY / 2
        self.net_load = self.draw_net_load()
        return self.observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        most_in = min(POWER, (CAPACITY - self.charge) / EFFICIENCY)
        most_out = min(POWER, self.charge)
        power = min(max(float(action[0]), -most_out), most_in)
        self.charge += power * EFFICIENCY if power > 0 else power
        bought = max(self.net_load + power, 0.0)
        bill = TARIFF[self.hours % 24] * bought

        self.hours += 1
        self.net_load = self.draw_net_load()
        return self.observation(), -bill, False, self.hours == HOURS, {"kwh_bought": bought}

    def draw_net_load(self) -> float:
        hour = self.hours % 24
        if hour == 0:  # Nobody knows the day's weather until the sun is up.
            self.clearness = self.np_random.uniform(0.1, 1)
        solar = PANELS * self.clearness * max(math.sin((hour - 6) * math.pi / 12), 0.0)
        load = (700 if 7 <= hour < 21 else 200) * self.np_random.uniform(0.7, 1.3)
        return load - solar

    def observation(self) -> np.ndarray:
        hour = self.hours % 24
        return np.array([hour, TARIFF[hour], self.net_load, self.charge], np.float32)


def rule(obs: np.ndarray, by_night: float = 3400.0, by_day: float = 2700.0) -> list[float]:
    """Store any surplus and cover any deficit, but keep so many kWh in reserve until the peak."""
    hour, _, net_load, charge = obs.tolist()
    reserve = {NIGHT: by_night, DAY: by_day, PEAK: 0.0}[TARIFF[int(hour)]]
    lacking = reserve - charge
    power = max(-net_load, lacking / EFFICIENCY if lacking > 0 else lacking)
    return [min(max(power, -POWER), POWER)]
