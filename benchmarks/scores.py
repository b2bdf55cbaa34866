"""Runs `rlctl benchmark scores`, and renews the tables in docs/scores.md.

    python benchmarks/scores.py FOLDER [full] [defaults] [long] [wide]

They take over an hour on two cores. Runs that FOLDER already holds are not trained again.
"""

import sys
from pathlib import Path

from manual import markdown_table, publish

from rlctl.bench._score_tables import group_rows, preset_rows, task_rows
from rlctl.bench._scores import benchmark_scores, groups
from rlctl.bench._suites import chosen_rows, installed_rows


def full(scores):
    return [markdown_table(preset_rows(scores))]


def defaults(scores):
    tuning = [score for score in scores if not score.held_out]
    held_out = [score for score in scores if score.held_out]
    return [
        markdown_table(group_rows(groups(scores))),
        "The tasks that defaults are tuned on:",
        markdown_table(task_rows(tuning)),
        "The tasks that are held out:",
        markdown_table(task_rows(held_out)),
    ]


if __name__ == "__main__":
    tables = {"full": full, "long": full, "wide": full, "defaults": defaults}
    folder, *suites = sys.argv[1:]
    for suite in suites or tables:
        rows = chosen_rows([suite])
        scores = benchmark_scores(installed_rows(rows, required=list(rows)), Path(folder))
        publish("scores.md", suite, *tables[suite](scores))
