"""Admission to a queue: rlctl train dqn --env rlctl.examples.admission:Admission"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

CREWS = 3  # Each finishes one job a day, on average.
OFFERS_A_DAY = 6.0
FEES = (1000.0, 1000.0, 1000.0, 2000.0, 2000.0, 4000.0)  # dollars; an offer pays one at random
DELAY_COST = 600.0  # dollars for each day that a job waits for a crew
OFFERS = 200


class Admission(gymnasium.Env):
    """A repair shop is offered twice the work that it can do, and takes or declines each job.

    Observation: the jobs in the shop, and the fee of the one on offer in dollars.
    Action: 1 takes the job, and 0 declines it.
    Reward: the fee if the job is taken, less the cost of delays until the next offer.
    """

    metadata = {"info": {"days_waited": "sum"}}

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, (2,), np.float32)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.offers = 0
        self.jobs = 0
        self.fee = self.draw_fee()
        return self.observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        earned = self.fee if action else 0.0
        self.jobs += int(action)
        waited = self.work_until_next_offer()

        self.offers += 1
        self.fee = self.draw_fee()
        reward = earned - DELAY_COST * waited
        return self.observation(), reward, False, self.offers == OFFERS, {"days_waited": waited}

    def work_until_next_offer(self) -> float:
        """Returns the days that jobs spent waiting, added up."""
        waited, events_a_day = 0.0, CREWS + OFFERS_A_DAY
        while True:
            waited += max(self.jobs - CREWS, 0) * self.np_random.exponential(1 / events_a_day)
            # Idle crews draw their events too, so that a seed gives every policy the same offers.
            event = self.np_random.uniform(0, events_a_day)
            if event >= CREWS:
                return waited
            if event < self.jobs:
                self.jobs -= 1

    def draw_fee(self) -> float:
        return FEES[self.np_random.integers(len(FEES))]

    def observation(self) -> np.ndarray:
        return np.array([self.jobs, self.fee], np.float32)


def rule(obs: np.ndarray, small: int = 2, medium: int = 5) -> int:
    """Thresholds: take a lesser fee only while the shop holds fewer than so many jobs."""
    jobs, fee = obs.tolist()
    return int(fee > 2000 or jobs < (medium if fee > 1000 else small))
