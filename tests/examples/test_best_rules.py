"""The line and the generators, whose rules are meant to be the best."""

import itertools

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from benchmarks.rules import returns
from rlctl.examples import generators, line


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("kind", [line.Line, generators.Generators])
def test_a_task_keeps_gymnasiums_rules(kind):
    check_env(kind(), skip_render_check=True)


def test_a_station_works_only_on_what_the_one_before_it_made_yesterday():
    env = line.Line()
    env.reset(seed=0)
    env.behind, env.orders[0] = [2, 0, 0, 0, 3, 1], 9
    _, profit, *_, info = env.step(np.array([5, 4, 4, 0, 0, 2]))
    assert env.behind == [5, 2, 0, 0, 1, 0]
    assert info == {"units_lost": 6, "idle_staff": 6}
    assert profit == 3 * 200 - 5 * 20 - 15 * 10 - 8 * 2


def test_just_in_time_loses_no_order_and_wastes_nothing():
    env = line.Line()
    obs, _ = env.reset(seed=0)
    for _ in range(line.DAYS):
        action = line.rule(obs)
        obs, *_, info = env.step(action)
        assert info == {"units_lost": 0, "idle_staff": 0}
        assert env.behind == [*action[:-1], 0]


@pytest.mark.parametrize("seed", range(3))
def test_no_change_in_one_hour_beats_the_generators_rule(seed):
    (best,) = returns(generators.Generators(), generators.rule, [seed])
    changes = [("on", unit, 0) for unit in range(3)]
    changes += [("power", unit, step) for unit in range(3) for step in (-1, 1)]
    found = []
    for hour, (part, unit, step) in itertools.product(range(generators.HOURS), changes):

        def policy(obs, hour=hour, part=part, unit=unit, step=step):
            action = {name: list(values) for name, values in generators.rule(obs).items()}
            if obs[0] == hour and part == "on":
                action["on"][unit] ^= 1
            elif obs[0] == hour:
                ends = generators.LEAST[unit], generators.MOST[unit]
                action["power"][unit] = np.clip(action["power"][unit] + step, *ends)
            return action

        found.extend(returns(generators.Generators(), policy, [seed]))
    assert min(found) < max(found) <= best + 1e-6
