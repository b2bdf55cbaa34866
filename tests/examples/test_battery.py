import numpy as np
import pytest

from rlctl.examples.battery import Battery, rule


@pytest.mark.parametrize(
    ("hour", "charge", "net_load", "power", "bill", "charge_after"),
    [
        (3, 2000, 200, 500, 56, 2450),  # 700 kWh at 0.08, and a tenth of the 500 is lost
        (3, 2000, 200, 5000, 96, 2900),  # held to 1,000 kW
        (7, 3910, 600, 1000, 140, 4000),  # room for 100 kWh from the grid, at 0.20
        (12, 0, -900, 800, 0, 720),  # the other 100 kWh are exported for nothing
        (17, 300, 700, -700, 200, 0),  # runs out, and 400 kWh are bought at 0.50
        (20, 3000, 700, -1000, 0, 2000),
        (21, 3000, 200, 0, 16, 3000),
    ],
)
def test_an_hour_on_paper(hour, charge, net_load, power, bill, charge_after):
    env = Battery()
    env.reset(seed=0)
    env.hours, env.charge, env.net_load = 24 + hour, charge, net_load
    obs, reward, *_ = env.step([power])
    assert (-reward, obs[3], obs[0]) == pytest.approx((bill, charge_after, hour + 1))


def test_the_mean_net_load_at_night_and_at_noon():
    env = Battery()
    days = []
    for seed in range(300):
        env.reset(seed=seed)
        days.append([env.step([0])[0][2] for _ in range(12)])
    means = np.mean(days, axis=0)
    assert means[0] == pytest.approx(200, abs=10)
    assert means[11] == pytest.approx(700 - 2000 * 0.55, abs=100)


@pytest.mark.parametrize(
    ("hour", "net_load", "charge", "power"),
    [
        (2, 200, 2550, 500),  # buys up to the night's reserve
        (9, 600, 2100, -100),  # covers the load down to the day's
        (12, -800, 2500, 800),
        (12, -1500, 2500, 1000),
        (18, 700, 1000, -700),
    ],
)
def test_the_rule_follows_the_meter_above_its_reserve(hour, net_load, charge, power):
    obs = np.array([hour, 0, net_load, charge])
    assert rule(obs, by_night=3000, by_day=2000) == [pytest.approx(power)]
