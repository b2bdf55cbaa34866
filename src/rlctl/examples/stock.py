"""Stock with a lead time: rlctl train sac --env rlctl.examples.stock:Stock"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

HOLDING_COST = 30.0  # dollars for each tonne that stays overnight
LOST_MARGIN = 400.0  # dollars for each tonne that a customer asks for in vain
MEAN_DEMAND = 40.0  # tonnes a day
LARGEST_ORDER = 100.0  # tonnes
LEAD_TIME = 4  # days
DAYS = 100


class Stock(gymnasium.Env):
    """A cold store orders fish each morning. Customers who find none go elsewhere.

    Observation: tonnes in the store, then tonnes that arrive in 1, 2 and 3 days.
    Action: tonnes to order, which arrive in 4 days.
    Reward: minus the day's cost in dollars.
    """

    # How an episode's figures come from those of its days.
    metadata = {"info": {"fill_rate": "last", "tonnes_lost": "sum", "tonnes_held": "mean"}}

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, (LEAD_TIME,), np.float32)
        self.action_space = spaces.Box(0, LARGEST_ORDER, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.day = 0
        self.asked = self.sold = 0.0
        self.in_store = 2 * MEAN_DEMAND
        self.on_the_way = [MEAN_DEMAND] * (LEAD_TIME - 1)
        return self.observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        demand = self.draw_demand()
        lost = max(demand - self.in_store, 0.0)
        left = max(self.in_store - demand, 0.0)
        cost = HOLDING_COST * left + LOST_MARGIN * lost

        self.on_the_way.append(min(max(float(action[0]), 0.0), LARGEST_ORDER))
        self.in_store = left + self.on_the_way.pop(0)
        self.day += 1
        self.asked += demand
        self.sold += demand - lost
        info = {"fill_rate": self.sold / self.asked, "tonnes_lost": lost, "tonnes_held": left}
        # The business goes on after the last day, so the episode is truncated, not terminated.
        return self.observation(), -cost, False, self.day == DAYS, info

    def draw_demand(self) -> float:
        """Its standard deviation is half of its mean."""
        return self.np_random.gamma(4, MEAN_DEMAND / 4)

    def observation(self) -> np.ndarray:
        return np.array([self.in_store, *self.on_the_way], np.float32)


def rule(obs: np.ndarray, level: float = 246.0, cap: float = 45.0) -> list[float]:
    """Capped base stock: bring all that is held or on the way up to `level`, by at most `cap`."""
    return [min(max(level - sum(obs.tolist()), 0.0), cap)]
