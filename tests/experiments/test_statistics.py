import numpy as np
import pytest
from scipy import stats

from rlctl.experiments._statistics import interquartile_mean, interval, normaliser


@pytest.mark.parametrize("count", [1, 3, 4, 7, 10])
def test_interquartile_mean_is_the_mean_trimmed_by_a_quarter(count):
    values = np.random.default_rng(count).normal(size=count)
    assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))


def test_interval_agrees_with_scipy():
    values = np.random.default_rng(0).normal(size=30)
    reference = stats.bootstrap(
        [values], lambda v, axis: stats.trim_mean(v, 0.25, axis=axis), method="percentile", rng=1
    )
    assert interval([values]) == pytest.approx(tuple(reference.confidence_interval), abs=0.04)


def test_differences_between_environments_are_not_uncertainty():
    assert interval([[0, 0], [1, 1]]) == (0.5, 0.5)
    assert interval([[0], [1]]) is None


def test_one_diverged_run_does_not_set_the_scale():
    scale = normaliser([-1e9, *range(1, 101)])
    assert scale([5, 50, 95]) == pytest.approx([0, 0.5, 1])
    assert normaliser([7, 7])([7]) == [1]
