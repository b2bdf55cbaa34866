import math

import numpy as np
import pytest
from scipy.stats import chisquare

from rlctl.buffers import SumTree


def test_the_total_does_not_drift_over_a_million_updates():
    tree, random = SumTree(1000), np.random.default_rng(0)
    for _ in range(1000):
        tree.update(random.integers(900, size=1000), 10 ** random.uniform(-8, 8, 1000))
    assert tree.total == pytest.approx(math.fsum(tree[np.arange(1000)]), rel=1e-12)
    tree[np.arange(1, 1000)], tree[0] = 0, 1e-8
    assert tree.total == 1e-8
    assert not tree.sample(1000).any()


@pytest.mark.parametrize("capacity", [1, 2, 8, 9, 64, 65, 513, 5000])
def test_find_agrees_with_a_running_sum(capacity):
    values = np.random.default_rng(capacity).integers(3, size=capacity)
    values[capacity // 2] = 1
    tree = SumTree(capacity)
    tree.update(np.arange(capacity), values)
    sums = np.arange(0, values.sum(), 0.5)
    np.testing.assert_array_equal(tree.find(sums), np.searchsorted(values.cumsum(), sums, "right"))
    assert tree.find(tree.total) == values.nonzero()[0][-1]


def test_rounding_never_finds_a_zero():
    random = np.random.default_rng(0)
    for _ in range(200):
        values = 10 ** random.uniform(-20, 20, 100) * (random.random(100) < 0.3)
        tree = SumTree(100)
        tree.update(np.arange(100), values)
        edges = np.minimum(values.cumsum(), tree.total)
        assert values[tree.find([edges, np.nextafter(edges, 0)])].all()


@pytest.mark.parametrize("stratified", [False, True])
def test_frequencies_follow_the_values(stratified):
    tree, values = SumTree(80, seed=0), np.arange(1, 81)
    tree.update(np.arange(80), values)
    counts = np.bincount(tree.sample(81 * 40 * 30, stratified=stratified))
    assert chisquare(counts, values * 30).pvalue > (0.999 if stratified else 1e-3)


def test_the_last_of_equal_indices_wins():
    tree = SumTree(3)
    tree.update([1, 1], [5, 2])
    assert (tree.total, list(tree)) == (2, [0, 2, 0])


@pytest.mark.parametrize(
    ("indices", "values"),
    [([0, 3], [1, 1]), ([0, -1], [1, 1]), ([0, 1], [1, -1]), ([0, 1], [1, np.nan]), ([0], [1, 1])],
)
def test_a_bad_update_changes_nothing(indices, values):
    tree = SumTree(3)
    with pytest.raises((ValueError, IndexError)):
        tree.update(indices, values)
    assert (tree.total, tree[0]) == (0, 0)


def test_nothing_is_found_outside_the_total():
    tree = SumTree(3)
    with pytest.raises(ValueError, match="every value"):
        tree.sample(1)
    tree[1] = 1
    for prefix_sum in -0.1, 1.1, np.nan:
        with pytest.raises(ValueError, match="prefix_sums"):
            tree.find(prefix_sum)
