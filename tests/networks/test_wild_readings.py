import copy
import warnings

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlctl import RlctlWarning
from rlctl._values import stack
from rlctl.networks._features import Features
from rlctl.networks._normalizer import GuardedNormalizer, Normalizer

pytestmark = pytest.mark.filterwarnings("error")
COUNT = 4096


def made(size, kind=GuardedNormalizer):
    features = Features(spaces.Box(-np.inf, np.inf, (size,), np.float64), normalize=True)
    return features, kind(features)


def scales(features):
    part = features.parts[0]
    return np.array([part.mean.numpy(), 1 / part.inverse_std.numpy()])


def fed(readings, kind=GuardedNormalizer):
    """The mean and deviation that the features end with, and the warnings."""
    features, normalizer = made(readings.shape[1], kind)
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always", RlctlWarning)
        for row in readings:
            normalizer.add(row[None], 1)
    return scales(features), [str(warning.message) for warning in told]


def near_one():
    return np.random.default_rng(0).normal(1, 0.5, (COUNT, 3))


def assert_scaled_as(found, ordinary):
    np.testing.assert_allclose(found, [ordinary.mean(), ordinary.std()], rtol=1e-5)


WHEN = {
    "first": [0],
    "early": [5],
    "late": [3000],
    "at the end of a fold": [1023],
    "a burst": range(700, 750),
    "one in twenty": range(0, COUNT, 20),
}


@pytest.mark.parametrize("when", WHEN)
@pytest.mark.parametrize("wild", [1e4, -1e30, 1e300])
def test_wild_readings_are_left_out_with_one_warning(wild, when):
    readings, places = near_one(), list(WHEN[when])
    readings[places, 1] = wild
    found, told = fed(readings)
    assert_scaled_as(found[:, 1], np.delete(readings[:, 1], places))
    assert_scaled_as(found[:, 0], readings[:, 0])
    assert len(told) == 1
    assert told[0].startswith(f"obs[1] had a reading of about {min(wild, 3e38):.3g}")


def test_a_zero_is_wild_among_readings_far_from_it():
    readings = near_one() + 101_325
    readings[900, 0] = 0
    assert_scaled_as(fed(readings)[0][:, 0], np.delete(readings[:, 0], 900))


@pytest.mark.parametrize("size", [1, 5000])
def test_a_wild_reading_before_a_column_first_moves_is_left_out(size):
    readings = near_one() * size
    readings[:300, 0] = 0
    readings[100, 0] = 1e30
    found, told = fed(readings)
    assert_scaled_as(found[:, 0], np.delete(readings[:, 0], 100))
    assert len(told) == 1


def test_it_stays_out_when_the_level_jumps():
    readings = near_one()
    readings[2000:, 0] += 1e4
    readings[700, 0] = 1e30
    assert_scaled_as(fed(readings)[0][:, 0], np.delete(readings[:, 0], 700))


def test_tame_readings_of_every_kind_are_scaled_as_without_the_guard():
    random, time = np.random.default_rng(1), np.arange(COUNT)
    noise, chance = random.normal(size=COUNT), random.random(COUNT)
    columns = {
        "tiny": noise * 1e-9,
        "huge": noise * 1e12,
        "constant": np.full(COUNT, 7e8),
        "ramp": time * 10.0 + noise,
        "walk": noise.cumsum(),
        "growth": np.exp(time / 200) * (1 + noise / 10),
        "jump": noise + 1e4 * (time > 1500),
        "late flag": (chance < 0.002) & (time > 1000),
        "rare orders": (chance < 0.005) * random.uniform(1000, 9000, COUNT),
        "a faint event first": (time == 200) * 1e-4 + (time == 600),
        "by episode": np.repeat(random.normal(size=8), COUNT // 8) + noise / 1e4,
        "long tail": np.exp(1.5 * noise),
    }
    readings = np.column_stack(list(columns.values()))
    (found, told), (wanted, _) = fed(readings), fed(readings, Normalizer)
    assert [n for i, n in enumerate(columns) if (found[:, i] != wanted[:, i]).any()] == []
    assert told == []


@pytest.mark.parametrize("stop", [3, 64, 100, 800])
def test_it_goes_on_from_its_state_exactly_and_warns_no_second_time(stop):
    readings = near_one()[:1024]
    readings[[0, 90, 900], [0, 1, 2]] = 1e30, 1e4, -1e5
    (before, first), (after, second) = made(3), made(3)
    with pytest.warns(RlctlWarning) as told:
        for row in readings[:stop]:
            first.add(row[None], 1)
        second.load_state_dict(copy.deepcopy(first.state_dict()))
        after.load_state_dict(before.state_dict())
        for row in readings[stop:]:
            second.add(row[None], 1)
    assert (scales(after) == fed(readings)[0]).all()
    assert len(told) == 1


def test_the_warning_names_the_part_and_the_network_gets_the_limit():
    space = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Box(-np.inf, np.inf, (2, 3)))
    features = Features(space, normalize=True)
    normalizer = GuardedNormalizer(features)
    space.seed(0)
    observations = [space.sample() for _ in range(512)]
    observations[9]["b"][1, 2] = 1e30
    with pytest.warns(RlctlWarning, match=r"obs\['b'\]\[1, 2\] had"):
        normalizer.add(stack(space, observations), len(observations))
    assert features({key: torch.tensor(x) for key, x in observations[9].items()})[0, -1] == 10
