"""Trains DDPG on CityLearn in four ways, and renews the table in docs/buildings.md.

    python benchmarks/buildings.py PATH_TO_2022_PHASE_1 FOLDER

It takes about a quarter of an hour. Runs that FOLDER already holds are not trained again.
"""

import statistics
import sys
from pathlib import Path

from manual import markdown_table, publish

import rlctl

SEEN, UNSEEN = [8, 9, 10, 11, 12, 1, 2, 3], [4, 5, 6, 7]
# A title, the seeds, the settings, and the environment's arguments for scoring if they differ.
WAYS = {
    "year": ("No other flag: the whole year", 3, {}, None),
    "unseen": (
        "Trained on August to March, scored on April to July",
        3,
        {"env_args": {"months": SEEN}},
        {"months": UNSEEN},
    ),
    "previous": ("`meter=previous`", 1, {"env_args": {"meter": "previous"}}, None),
    "small": ("`preset=citylearn-small`", 1, {"preset": "citylearn-small"}, None),
}


def indicators(env: str, folder: Path, seed: int, settings: dict, scored_on: dict | None):
    if folder.exists():
        run = rlctl.resume(folder)
    else:
        run = rlctl.train("ddpg", env, seed=seed, out=folder, **settings)
    changes = {"env_args": scored_on} if scored_on else {}
    return run.steps, rlctl.evaluate(folder, **changes).details["kpis"]


def main(data: str, folder: str) -> None:
    rows = [["Training", "Steps", "Cost", "Each seed", "Carbon", "Daily peak", "Ramping"]]
    for name, (title, seeds, settings, scored_on) in WAYS.items():
        runs = [
            indicators(
                f"citylearn:{data}", Path(folder, f"{name}-{seed}"), seed, settings, scored_on
            )
            for seed in range(1, seeds + 1)
        ]
        keys = ("cost_total", "carbon_emissions_total", "daily_peak_average", "ramping_average")
        cost, *others = (f"{statistics.median(k[key] for _, k in runs):.3f}" for key in keys)
        each = " ".join(f"{kpis['cost_total']:.3f}" for _, kpis in runs)
        rows.append([title, f"{runs[0][0]:,}", cost, each, *others])
    publish("buildings.md", "costs", markdown_table(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
