import numpy as np
import pytest

from rlctl.examples.stock import Stock, rule


def test_five_days_on_paper():
    env = Stock()
    obs, _ = env.reset(seed=0)
    assert obs.tolist() == [80, 40, 40, 40]
    env.draw_demand = iter([30, 100, 0, 80, 5]).__next__
    days = [env.step([order]) for order in (7, 500, -3, 0, 0)]
    # 50 t stay; 10 t are lost; 40 t stay; all is sold; the first order is in, and 2 t of it stay.
    assert [reward for _, reward, *_ in days] == [-1500, -4000, -1200, 0, -60]
    assert [info["tonnes_lost"] for *_, info in days] == [0, 10, 0, 0, 0]
    assert days[2][0].tolist() == [80, 7, 100, 0]
    assert days[4][0].tolist() == [102, 0, 0, 0]


def test_demand_has_the_stated_mean_and_deviation():
    env = Stock()
    env.reset(seed=0)
    demands = [env.draw_demand() for _ in range(10_000)]
    assert (np.mean(demands), np.std(demands)) == pytest.approx((40, 20), rel=0.03)


@pytest.mark.parametrize(("in_store", "order"), [(0, 45), (100, 30), (200, 0)])
def test_the_rule_orders_up_to_its_level_within_its_cap(in_store, order):
    assert rule(np.array([in_store, 40, 40, 40]), level=250, cap=45) == [order]
