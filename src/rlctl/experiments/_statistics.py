"""The interquartile mean, its bootstrap interval, and scores on one scale (Agarwal et al. 2021)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000


def interquartile_mean(values: ArrayLike) -> Any:
    """Along the last axis, the mean without the lowest and the highest quarter (rounded down)."""
    ordered = np.sort(np.asarray(values, np.float64), axis=-1)
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(axis=-1)


def interval(strata: Sequence[ArrayLike]) -> tuple[float, float] | None:
    """A 95% interval for the interquartile mean of all values, each stratum resampled by itself.

    None if no stratum has two values. It does not depend on the values' order.
    """
    arrays = [np.sort(np.asarray(stratum, np.float64)) for stratum in strata]
    if max(map(len, arrays)) < 2:
        return None
    generator = np.random.default_rng(0)
    resampled = np.hstack([generator.choice(each, (RESAMPLES, len(each))) for each in arrays])
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5])
    return float(low), float(high)


def normaliser(scores: ArrayLike) -> Callable[[ArrayLike], NDArray[np.float64]]:
    """Maps the 5th percentile of `scores` to 0 and the 95th to 1.

    The lowest and highest would let one diverged run squeeze all the others together.
    """
    low, high = np.percentile(np.asarray(scores), [5, 95])
    if low == high:
        low, high = np.min(scores), np.max(scores)
    return lambda values: 1 + (np.asarray(values, np.float64) - high) / ((high - low) or 1)
