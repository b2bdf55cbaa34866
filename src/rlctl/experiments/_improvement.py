"""The probability of improvement (Agarwal et al. 2021), and whether luck could explain it.

That probability is Mann and Whitney's U as a share, so their test goes with it. The test is exact
for any scores and any number of seeds. A bootstrap is not: with three seeds each, it calls equal
settings different at least one time in ten.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.05
_FEWEST_SEEDS = 3  # Fewer say nothing of a group's spread, however many the other has.
_MOST_FOR_EXACT = 5000  # the smaller group's seeds, times those of both


def probability_better(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """That a run of ours beats one of theirs. A tie counts half."""
    return float((np.sign(np.subtract.outer(ours, theirs)).mean() + 1) / 2)


def p_value(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """How often equal settings would give ranks as far apart as these, in either direction."""
    few, many = sorted((ours, theirs), key=len)
    _, places, counts = np.unique([*few, *many], return_inverse=True, return_counts=True)
    ranks = (2 * np.cumsum(counts) - counts + 1)[places]  # doubled, so that a tie's is whole
    size, total = len(few), int(ranks[: len(few)].sum())
    if size * len(ranks) <= _MOST_FOR_EXACT:
        chances = _chances_of_sums(tuple(sorted(ranks.tolist())), size)
        return min(1.0, 2 * float(min(chances[: total + 1].sum(), chances[total:].sum())))
    variance = size * len(many) / (len(ranks) - 1) * ranks.var()
    # Ties make the sum move in larger jumps, which the normal curve must allow for.
    jump = np.diff(np.unique(ranks)).min(initial=len(ranks))
    distance = max(abs(total - size * ranks.mean()) - jump / 2, 0)
    return math.erfc(distance / math.sqrt(2 * variance)) if variance else 1.0


def level_among(groups: int) -> float:
    """The best of many is chosen by its luck too, so every pair shares the risk (Bonferroni)."""
    return LEVEL / max(math.comb(groups, 2), 1)


def can_tell(ours: int, theirs: int, level: float) -> bool:
    """Whether so many seeds could show a difference, if all of ours beat all of theirs."""
    return min(ours, theirs) >= _FEWEST_SEEDS and 2 / math.comb(ours + theirs, ours) <= level


def seeds_needed(level: float) -> int:
    return next(count for count in itertools.count(1) if can_tell(count, count, level))


@functools.lru_cache(maxsize=256)
def _chances_of_sums(ranks: tuple[int, ...], size: int) -> NDArray[np.float64]:
    """Of each sum of `size` ranks that are drawn at random."""
    ways = np.zeros((size + 1, sum(ranks[-size:]) + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank]
    return ways[size] / ways[size].sum()
