import copy

import numpy as np
import pytest
from scipy.stats import chisquare

from rlctl.buffers import PrioritizedReplayBuffer
from tests.buffers.counting import make, play
from tests.buffers.model import assert_same_batch


def filled(count, capacity=100, **options):
    return play(make(capacity, PrioritizedReplayBuffer, **options), 0, [0] * count)


@pytest.mark.parametrize("capacity", [100, 70, None])
@pytest.mark.parametrize(("size", "replace"), [(1, True), (1, False), (16, True)])
def test_frequencies_follow_the_priorities(capacity, size, replace):
    buffer = filled(90, capacity, alpha=0.5)
    ids = np.arange(90 - len(buffer), 90)
    buffer.update_priorities(ids, (1.0 + ids % 7) ** 2)
    drawn = np.concatenate([buffer.sample(size, replace=replace).id for _ in range(10_000)])
    shares = (1 + ids % 7) / (1 + ids % 7).sum()
    assert chisquare(np.bincount(drawn)[ids], shares * len(drawn)).pvalue > 1e-3


def test_a_batch_is_stratified_and_weighted():
    buffer = filled(3, alpha=1)
    buffer.update_priorities([0, 1, 2], [1, 4, 2])
    batch = buffer.sample(7, beta=0.5)
    assert batch.id.tolist() == [0, 1, 1, 1, 1, 2, 2]
    assert batch.weight[[0, 1, 5]] == pytest.approx([1, 0.5, 0.5**0.5])


def test_a_new_transition_gets_the_highest_priority():
    buffer = filled(2, alpha=1)
    buffer.update_priorities([0, 1], [3, 1])
    assert np.bincount(play(buffer, 2, [0]).sample(7).id).tolist() == [3, 1, 3]


def test_priorities_for_overwritten_transitions_are_dropped():
    buffer = filled(4, capacity=4)
    ids = buffer.sample(4).id
    play(buffer, 4, [0] * 4).update_priorities(ids, [1e6, 0, 0, 0])
    assert sorted(play(buffer, 8, [0]).sample(4).id) == [5, 6, 7, 8]


def test_zero_is_raised_to_a_floor():
    buffer = filled(2, alpha=1)
    buffer.update_priorities([0, 1], [0, 1e-8])
    assert np.bincount(buffer.sample(101).id).tolist() == [1, 100]


def test_only_filled_slots_are_drawn_after_a_million_updates():
    buffer, random = filled(777, capacity=5000, alpha=1), np.random.default_rng(0)
    for _ in range(1000):
        batch = buffer.sample(1000)
        assert (batch.obs == batch.id).all()
        buffer.update_priorities(random.integers(777, size=1000), 10 ** random.uniform(-8, 8, 1000))


def test_extreme_priorities_give_finite_weights():
    buffer = filled(3, alpha=100)
    buffer.update_priorities([0, 1, 2], [1.7e308, 5e-324, 1])
    assert buffer.sample(3, beta=1, replace=False).weight.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("ids", "priorities", "message"),
    [
        ([0, 1], [9, np.nan], "finite"),
        ([0, 1], [9, np.inf], "finite"),
        ([0, 1], [9, -1], "at least 0"),
        ([0, 5], [9, 1], "id 5 was never issued"),
        ([0, -1], [9, 1], "never issued"),
        ([0, 1], [9], "2 ids and 1 priorities"),
        ([0, 1.5], [9, 1], "ids holds 1.5"),
    ],
)
def test_a_bad_update_changes_nothing(ids, priorities, message):
    buffer = filled(5)
    before = copy.deepcopy(buffer)
    with pytest.raises(ValueError, match=message):
        buffer.update_priorities(ids, priorities)
    assert_same_batch(play(buffer, 5, [0]).sample(50), play(before, 5, [0]).sample(50))


@pytest.mark.parametrize("beta", [-1, np.nan, np.inf, None])
def test_a_bad_beta_is_refused(beta):
    with pytest.raises((ValueError, TypeError), match="beta"):
        filled(5).sample(1, beta=beta)


def test_td_errors_can_be_given_as_torch_gives_them():
    import torch

    buffer = filled(2, alpha=1)
    errors = torch.tensor([[1.0], [3.0]], requires_grad=True, dtype=torch.bfloat16)
    buffer.update_priorities(torch.tensor([0, 1]), errors)
    assert buffer.sample(4).id.tolist() == [0, 1, 1, 1]
