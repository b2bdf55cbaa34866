"""The players that benchmarks/games.py sets a policy against."""

import numpy as np

from benchmarks.games import perfect, search_4


def board(*rows):
    cells = np.array([list(row) for row in rows])
    return {"observation": np.stack([cells == "x", cells == "o"], axis=2).astype(np.int8)}


def test_perfect_play_takes_every_safe_move_and_no_other():
    assert {perfect(board("o..", "...", "...")) for _ in range(20)} == {4}
    assert {perfect(board("o..", ".x.", "..o")) for _ in range(100)} == {1, 3, 5, 7}


def test_the_search_wins_blocks_and_sees_a_double_threat():
    empty = ["......."] * 3
    assert search_4(board(*empty, "x.....o", "x.....o", "x.....o")) == 0
    assert search_4(board(*empty, "......o", "x.....o", "x.x...o")) == 6
    threatened = board(*empty, ".......", "..x....", "..oo...")
    assert {search_4(threatened) for _ in range(30)} == {1, 4}
