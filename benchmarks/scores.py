"""Runs `rlctl benchmark scores`, and renews the tables in docs/scores.md.

    python benchmarks/scores.py FOLDER

It takes about an hour on two cores. Runs that FOLDER already holds are not trained again.
"""

import sys
from pathlib import Path

from manual import markdown_table, publish

from rlctl.bench._scores import benchmark_scores, score_rows

if __name__ == "__main__":
    for suite in ("full", "defaults"):
        scores = benchmark_scores([suite], Path(sys.argv[1]))
        publish("scores.md", suite, markdown_table(score_rows(scores)))
