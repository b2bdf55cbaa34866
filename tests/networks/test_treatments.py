import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from rlctl.networks._features import Features
from rlctl.networks._treatments import by_content, restored

INF = np.inf
BYTES = "pixels, divided by 255, through convolutions"
AS_THEY_ARE = "pixels, as they are, through convolutions"


def as_bytes(*shape):
    return Box(0, 255, shape, np.uint8)


def features_of(space, largest=None, **options):
    """`largest` is the largest value of the first observation, whose others are 0."""
    first = np.zeros(space.shape, space.dtype)
    first.flat[0] = largest or 0
    treatments = by_content(space, [] if largest is None else [first])
    return Features(space, normalize=True, treatments=treatments, **options)


@pytest.mark.parametrize(
    ("space", "largest", "summary"),
    [
        (Box(-INF, INF, (7, 10, 5)), 1, "numbers, normalised"),
        (Box(0, 1e6, (7, 10, 5)), 1, "numbers, normalised"),
        (Box(0, 1000, (7, 10, 5), np.int64), 1, "numbers, normalised"),
        (Box(-INF, INF, (50, 60, 5)), 1, "numbers, normalised"),
        (Box(0, INF, (48, 64, 1)), 1, "numbers, normalised, through convolutions"),
        (as_bytes(128), 3, "numbers, normalised"),
        (as_bytes(7, 7, 3), 10, "codes from 0 to 15, one-hot"),
        (as_bytes(3, 3, 3), 10, "codes from 0 to 15, one-hot"),
        (as_bytes(7, 7, 3), 0, "codes from 0 to 15, one-hot"),
        (Box(-1, 2, (6, 7), np.int64), None, "codes from -1 to 2, one-hot"),
        (Box(0, 3, (9, 9), np.uint8), None, "codes from 0 to 3, one-hot, through convolutions"),
        (as_bytes(25, 25, 3), 10, "pixels, divided by 15, through convolutions"),
        (as_bytes(7, 7, 3), 200, BYTES),
        (as_bytes(7, 7, 3), None, BYTES),
        (as_bytes(32, 32, 3), 0, BYTES),
        (as_bytes(84, 84), 9, BYTES),
        (Box(0, 255, (32, 32, 3)), 9, BYTES),
        (Box(0, 1, (10, 10, 4), bool), 1, AS_THEY_ARE),
        (Box(0, 1, (10, 10, 4), np.uint8), 1, AS_THEY_ARE),
        (Box(0, 1, (64, 64, 3)), 1, AS_THEY_ARE),
        (Box(-1, 1, (3, 16, 16)), 1, AS_THEY_ARE),
    ],
)
def test_how_a_box_is_treated(space, largest, summary):
    features = features_of(space, largest, frames=2)
    assert features.summaries == [summary]
    (shape,) = features.shapes
    assert (len(shape) == 3) == ("convolutions" in summary)
    assert features(torch.zeros(5, 2, *space.shape)).shape == (5, *shape)


def test_codes_become_their_size_and_a_plane_of_flags_each():
    features = features_of(Box(-1, 2, (1, 4), np.int8))
    planes = features(torch.tensor([[[-1, 0, 2, 14]]])).reshape(4, 4)
    assert planes[0].tolist() == pytest.approx([0, 0.5, 1, 2])
    assert planes[1:].tolist() == [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]]


@pytest.mark.parametrize("shape", [(2, 5, 6), (5, 6, 2)])
def test_a_code_keeps_its_place_in_the_planes(shape):
    grid = torch.zeros(1, 3, *shape, dtype=torch.uint8)
    grid[(0, 1, *((1, 3, 4) if shape[0] == 2 else (3, 4, 1)))] = 2
    planes = features_of(Box(0, 2, shape, np.uint8), frames=3)(grid)
    # Three frames of two channels, for the size and then for each of the codes 1 and 2.
    assert planes.nonzero().tolist() == [[0, 3, 3, 4], [0, 15, 3, 4]]


@pytest.mark.parametrize(
    ("space", "stored"),
    [
        (as_bytes(7, 7), [["codes", 0, 10**9]]),
        (as_bytes(7, 7), [["pixels", 0, 0]]),
        (as_bytes(7, 7), [["choices", 0, 1]]),
        (as_bytes(7, 7), [["numbers", 0, 1]] * 2),
        (Discrete(3), [["numbers", 0, 1]]),
    ],
)
def test_stored_treatments_that_do_not_fit_are_refused(space, stored):
    with pytest.raises(ValueError, match=r"treated|longer"):
        restored(space, stored)
