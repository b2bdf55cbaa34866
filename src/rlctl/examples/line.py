"""Staffing a production line: rlctl train ppo --env rlctl.examples.line:Line"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

STATIONS = 6
MOST = 9  # units that a station can work on in a day, and that a day's order can ask for
PRICE, MATERIAL = 200.0, 20.0  # dollars for each unit
WAGE = 10.0  # dollars for each unit that a station is staffed for, whether or not one is there
HOLDING_COST = 2.0  # dollars for each unit that stays overnight
DAYS = 50


class Line(gymnasium.Env):
    """A unit passes six stations, one a day. What a station lacks today, the next lacks tomorrow.

    Observation: the orders of today and the next five days, then the units behind each station.
    Action: for each station, the units that it is staffed for. That is a million joint actions.
    Reward: the day's profit in dollars. An order that is not met on its day is lost.
    """

    metadata = {"info": {"units_lost": "sum", "idle_staff": "sum"}}

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, (2 * STATIONS,), np.float32)
        self.action_space = spaces.MultiDiscrete([MOST + 1] * STATIONS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.day = 0
        self.orders = self.np_random.integers(MOST + 1, size=DAYS + STATIONS).tolist()
        self.behind = [*self.orders[: STATIONS - 1][::-1], 0]  # as if it had been run well so far
        return self.observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        staffed, order = np.asarray(action).tolist(), self.orders[self.day]
        worked = [*map(min, staffed, [MOST, *self.behind])]
        sold = min(order, self.behind[-1] + worked[-1])
        changes = zip(self.behind, worked, [*worked[1:], sold], strict=True)
        self.behind = [units + came - went for units, came, went in changes]
        cost = MATERIAL * worked[0] + WAGE * sum(staffed) + HOLDING_COST * sum(self.behind)
        self.day += 1
        info = {"units_lost": order - sold, "idle_staff": sum(staffed) - sum(worked)}
        # The business goes on after the last day, so the episode is truncated, not terminated.
        return self.observation(), PRICE * sold - cost, False, self.day == DAYS, info

    def observation(self) -> np.ndarray:
        return np.array([*self.orders[self.day : self.day + STATIONS], *self.behind], np.float32)


def rule(obs: np.ndarray) -> list[int]:
    """Just in time. It meets every order, with no idle staff and no unit waiting: the best."""
    return [int(order) for order in obs[:STATIONS][::-1]]
