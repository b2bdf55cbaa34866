import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlctl import InputError
from rlctl.networks._features import Features
from rlctl.networks._network import Architecture, Conditioned, network
from rlctl.networks._normalizer import Normalizer


def encoded(space, value, **options):
    return Features(space, **options)(torch.tensor([value]))[0].tolist()


def test_discrete_spaces_are_one_hot():
    assert encoded(spaces.Discrete(3, start=-1), -1) == [1, 0, 0]
    assert encoded(spaces.Discrete(2), [1, 0], frames=2) == [0, 1, 1, 0]
    assert encoded(spaces.MultiBinary([2, 3]), [[1, 0, 0], [0, 1, 1]]) == [1, 0, 0, 0, 1, 1]
    dials = encoded(spaces.MultiDiscrete([[2, 3], [4, 5]]), [[1, 0], [3, 2]])
    assert (len(dials), np.flatnonzero(dials).tolist()) == (14, [1, 2, 8, 11])


def test_dicts_are_matched_by_key():
    features = Features(spaces.Dict(a=spaces.Box(0, 9, (1,)), b=spaces.Tuple([spaces.Discrete(2)])))
    assert features({"b": (torch.tensor([1]),), "a": torch.tensor([[5.0]])}).tolist() == [[5, 0, 1]]


@pytest.mark.parametrize("frames", [1, 2])
def test_channels_first_and_last_give_the_same_image(frames):
    pixels = torch.randint(256, (4, frames, 3, 8, 9), dtype=torch.uint8)
    first = Features(spaces.Box(0, 255, (3, 8, 9), np.uint8), frames)(pixels)
    last = Features(spaces.Box(0, 255, (8, 9, 3), np.uint8), frames)(pixels.permute(0, 1, 3, 4, 2))
    torch.testing.assert_close(first, pixels.flatten(1, 2) / 255)
    torch.testing.assert_close(last, first)


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((84, 84), np.uint8, (1, 84, 84)),
        ((10, 10, 10), bool, (10, 10, 10)),
        ((7, 7, 20), np.float32, (20, 7, 7)),
        ((9, 9), np.float32, (81,)),
        ((2, 3, 4), np.uint8, (24,)),
    ],
)
def test_what_counts_as_an_image(shape, dtype, expected):
    features = Features(spaces.Box(0, 1, shape, dtype))
    assert features.shapes == [expected]
    module = network(Architecture(features.shapes, [8]), outputs=3)
    assert module(features(torch.zeros(2, *shape))).shape == (2, 3)
    assert any(isinstance(m, torch.nn.Conv2d) for m in module.modules()) == (len(expected) == 3)


def test_the_normalizer_matches_numpy_far_from_zero():
    features = Features(spaces.Box(-np.inf, np.inf, (3,)), normalize=True)
    normalizer = Normalizer(features)
    values = np.random.default_rng(0).normal([1000, 0, 5], [0.5, 20, 0], size=(1024, 3))
    normalizer.add(values, len(values))
    expected = (values - values.mean(0)) / (values.std(0) + np.array([0, 0, 1]))
    np.testing.assert_allclose(features(torch.from_numpy(values)), expected, atol=1e-3)


def test_a_normalised_value_is_clipped_at_ten_deviations():
    features = Features(spaces.Box(-np.inf, np.inf, (1,)), normalize=True)
    normalizer = Normalizer(features)
    for value in (3, 7):
        normalizer.add(np.array([[value]]), 1)
    assert features(torch.tensor([[-99.0], [23], [99]])).flatten().tolist() == [-10, 9, 10]


def test_scoring_every_action_at_once_equals_scoring_each():
    module = Conditioned(Architecture([(3,)], [8, 8]), extra=2, outputs=1)
    obs, actions = torch.randn(4, 3), torch.randn(5, 2)
    singly = torch.cat([module(obs, action.expand(4, 2)) for action in actions], dim=1)
    torch.testing.assert_close(module.for_each(obs, actions), singly)


def test_a_huge_network_is_refused_before_it_is_made():
    with pytest.raises(InputError, match="limit"):
        network(Architecture([(4,)], [10**6, 10**6]), outputs=2)
