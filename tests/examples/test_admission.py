import inspect
import itertools

import numpy as np
import pytest

from rlctl.examples.admission import Admission, rule


def profit_a_day(small, medium, large=60):
    """Exact, from the balance of a birth-and-death chain. 3, 2 and 1 of each fee come in a day."""
    jobs = np.arange(61)
    taken = np.array([3 * (jobs < small), 2 * (jobs < medium), 1 * (jobs < large)])
    shares = np.cumprod([1, *(taken.sum(axis=0)[:-1] / np.minimum(jobs[1:], 3))])
    return shares @ ([1000, 2000, 4000] @ taken - 600 * (jobs - 3).clip(0)) / shares.sum()


def test_the_chain_gives_erlangs_loss_formula():
    # Three crews with no queue turn a load of 6 away 36 / (1 + 6 + 18 + 36) of the time.
    assert profit_a_day(3, 3, 3) == pytest.approx(11_000 * 25 / 61)


@pytest.mark.parametrize(("small", "medium"), [(2, 5), (8, 8)])
def test_the_shop_earns_what_queueing_theory_says(small, medium):
    env = Admission()
    obs, _ = env.reset(seed=0)
    rewards = []
    for _ in range(30_000):
        obs, reward, *_ = env.step(rule(obs, small, medium))
        rewards.append(reward)
    assert 6 * np.mean(rewards) == pytest.approx(profit_a_day(small, medium), abs=250)


def test_no_thresholds_earn_more_than_the_rules():
    _, small, medium = (each.default for each in inspect.signature(rule).parameters.values())
    others = itertools.product(range(8), range(12), range(4, 30))
    best = max(itertools.starmap(profit_a_day, others))
    # Declining the largest fee too, in a shop that is almost never so full, gains the last of it.
    assert profit_a_day(small, medium) == pytest.approx(best, rel=1e-5)


def test_a_job_that_finds_a_crew_free_earns_its_whole_fee():
    env = Admission()
    obs, _ = env.reset(seed=0)
    for action in 1, 0, 1, 1:
        fee = obs[1]
        obs, reward, *_ = env.step(action)
        assert reward == action * fee
