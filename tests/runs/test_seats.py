import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from rlctl import InputError, RlctlWarning
from rlctl.envs import Seat
from rlctl.runs._seats import require_same_seats

pytestmark = pytest.mark.filterwarnings("error::rlctl.RlctlWarning")


def seats(observations, masked=False):
    return {"": Seat(observations, Discrete(2), masked)}


@pytest.mark.parametrize(
    ("trained", "found"),
    [
        (Discrete(3), Discrete(3, start=-1)),
        (Discrete(3), MultiBinary(3)),
        (MultiDiscrete([2, 3]), MultiDiscrete([2, 3], start=[0, 1])),
        (MultiDiscrete([2] * 2000), MultiDiscrete([2] * 1000 + [3] + [2] * 999)),
        (Box(0, 255, (8, 8, 3), np.uint8), Box(0, 1, (8, 8, 3))),
        (Box(0, 1, (8, 8, 3)), Box(0, 255, (8, 8, 3), np.uint8)),
        (Dict(a=Box(0, 9, (2,), np.int32)), Dict(a=Box(0, 9, (2,)))),
        (Box(0, 9, (2,), np.int8), Box(0, 900, (2,), np.int16)),
    ],
)
def test_observations_that_a_policy_would_misread_are_refused(trained, found):
    with pytest.raises(InputError, match="was trained with observations"):
        require_same_seats(seats(trained), seats(found))


@pytest.mark.parametrize(
    ("trained", "found"),
    [
        (Box(0, 1, (2,)), Box(-5, 5, (2,), np.float64)),
        (Box(0, 9, (2,)), Box(0, 9, (2,), np.int64)),
        (Box(0, 9, (2,), np.int64), Box(0, 9, (2,), np.int32)),
    ],
)
def test_other_bounds_and_types_that_lose_nothing_are_accepted(trained, found):
    assert require_same_seats(seats(trained), seats(found)) is None


def test_masks_that_the_policy_cannot_take_are_told_of():
    with pytest.warns(RlctlWarning, match="trained without action masks"):
        require_same_seats(seats(Discrete(3)), seats(Discrete(3), masked=True))
    require_same_seats(seats(Discrete(3)), seats(Discrete(3), masked=True), weights_only=True)
