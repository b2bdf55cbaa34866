import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple

from rlctl.buffers._spaces import space_from_json, space_to_json


def through_text(space):
    return space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False)))


@pytest.mark.parametrize(
    "space",
    [
        Box(np.float32([-np.inf, 0.1]), np.float32([1e-7, np.inf])),
        Box(-np.inf, np.inf, (), np.float64),
        Box(0, 2**64 - 1, (2,), np.uint64),
        Box(-np.inf, np.inf, (2,), np.int32),
        Box(np.array([0, -np.inf]), 2**62 + 1, dtype=np.int64),
        Box(0, 1, (2, 0)),
        Box(0, 1, (2,), np.bool_),
        Discrete(3, start=-1),
        MultiBinary(3),
        MultiBinary([2, 3]),
        MultiDiscrete([[2, 3], [4, 5]], np.int16, start=[[0, 1], [-1, 0]]),
        Tuple([Discrete(2), Dict({1: Tuple([])}), Dict()]),
    ],
)
def test_a_space_survives(space):
    restored = through_text(space)
    assert restored == space
    assert repr(restored) == repr(space)
    if isinstance(space, Box):
        np.testing.assert_array_equal(restored.high, space.high, strict=True)
        assert restored.is_bounded() == space.is_bounded()


def test_keys_keep_their_order():
    assert list(through_text(Dict([("z", Discrete(2)), ("a", Discrete(3))]))) == ["z", "a"]


def test_an_image_takes_few_bytes():
    assert len(json.dumps(space_to_json(Box(0, 255, (210, 160, 3), np.uint8)))) < 100


def test_a_space_of_varying_size_is_refused():
    with pytest.raises(TypeError, match="fixed size"):
        space_to_json(Sequence(Discrete(2)))


@pytest.mark.parametrize(
    "change",
    [
        {"type": "Graph"},
        {"dtype": "object"},
        {"dtype": None},
        {"shape": [10**6, 10**6]},
        {"low": [0, 0, 0]},
        {"low": 9},
        {"high": None},
        {"type": "Dict"},
    ],
)
def test_a_bad_description_is_a_value_error(change):
    with pytest.raises(ValueError):
        space_from_json(space_to_json(Box(0, 1, (2,))) | change)
