"""Trains by self-play, and counts wins, draws and losses against players that it never met.

    python benchmarks/games.py tictactoe|connect_four AGENT SEEDS [KEY=VALUE ...]

SEEDS is a list such as 1,2,3. Tic-tac-toe is trained with no preset. The players below can be given
to `rlctl eval --opponent` too, as in benchmarks/games.py:perfect.
"""

import ast
import functools
import random
import sys
import tempfile

import numpy as np

import rlctl

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
ROWS, COLUMNS = 6, 7
HEIGHT = ROWS + 1  # of a column's bits: the spare one keeps a line from wrapping around


def perfect(obs):
    """Tic-tac-toe: any one of the moves that are best by a search to the end."""
    mine, theirs = (frozenset(np.flatnonzero(obs["observation"][..., i])) for i in (0, 1))
    values = {move: -_value(theirs, mine | {move}) for move in set(range(9)) - mine - theirs}
    return _any_of_the_best(values)


@functools.cache
def _value(mine, theirs):
    if any(theirs.issuperset(line) for line in LINES):
        return -1
    return max((-_value(theirs, mine | {x}) for x in set(range(9)) - mine - theirs), default=0)


def search_4(obs):
    """Connect four: any one of the moves that are best by the wins and losses within four moves."""
    board = obs["observation"][::-1]
    mine, theirs = (
        sum(1 << int(c * HEIGHT + r) for r, c in np.argwhere(board[..., i])) for i in (0, 1)
    )
    return _any_of_the_best({c: -_ahead(theirs, mine | x, 3) for c, x in _drops(mine | theirs)})


def _drops(taken):
    for column in range(COLUMNS):
        height = (taken >> column * HEIGHT & 2**ROWS - 1).bit_length()
        if height < ROWS:
            yield column, 1 << column * HEIGHT + height


def _ahead(mine, theirs, depth):
    for shift in (1, HEIGHT - 1, HEIGHT, HEIGHT + 1):
        pairs = theirs & theirs >> shift
        if pairs & pairs >> 2 * shift:
            return -1 - depth  # the sooner, the worse
    drops = _drops(mine | theirs) if depth else ()
    return max((-_ahead(theirs, mine | bit, depth - 1) for _, bit in drops), default=0)


def _any_of_the_best(values):
    best = max(values.values())
    return random.choice(sorted(move for move, value in values.items() if value == best))


GAMES = {
    "tictactoe": ("classic/tictactoe-v3", {"preset": False}, {"random": 1000, perfect: 1000}),
    "connect_four": ("classic/connect_four-v3", {}, {"random": 1000, search_4: 200}),
}

if __name__ == "__main__":
    game, agent, seeds, *pairs = sys.argv[1:]
    env, settings, opponents = GAMES[game]
    settings |= {key: ast.literal_eval(x) for key, x in (pair.split("=", 1) for pair in pairs)}
    for seed in map(int, seeds.split(",")):
        with tempfile.TemporaryDirectory() as folder:
            run = rlctl.train(agent, env, out=f"{folder}/run", seed=seed, **settings)
            line = f"seed {seed}: {run.steps:,} steps in {run.train_seconds:.0f} s"
            for opponent, games in opponents.items():
                played = rlctl.evaluate(run, games, opponent=opponent)
                line += f"; {played.opponent} {played.wins}-{played.draws}-{played.losses}"
        print(line, flush=True)
