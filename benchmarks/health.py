"""How often runs on the proving ground warn, for docs/results.md.

    python benchmarks/health.py FOLDER [SEED...]

Each task is trained with the defaults, and again with a learning rate at which nothing is learned.
What a policy is really worth is then measured on many other episodes. The same command again does
only what is left.
"""

import json
import sys
import warnings
from pathlib import Path

from manual import markdown_table, publish

import rlctl
from rlctl.bench._suites import chosen_rows, installed_rows

HEALTHY, RANDOM = 0.8, 0  # where random actions score 0, and a good policy 1


def judged(name, row, seed, learns, folder):
    path = folder / f"{name}-{seed}{'' if learns else '-still'}"
    settings = row.settings | ({} if learns else {"lr": 1e-9, "steps": row.settings["steps"] // 5})
    if not (path / "result.json").exists():
        if (path / "config.toml").exists():
            rlctl.resume(path, trust_code=True)
        else:
            rlctl.train(row.agent, row.env, out=path, seed=seed, **settings)
    if not (truth := path / "truth.json").exists():
        episodes = row.episodes if learns else max(row.episodes // 4, 10)
        truth.write_text(
            str(rlctl.evaluate(path, episodes, seed=1000, trust_code=True).return_mean)
        )
    score = (float(truth.read_text()) - row.random) / (row.good - row.random)
    told = json.loads((path / "result.json").read_text())["warnings"]
    print(f"{path.name:36} {score:5.2f}", *told, file=sys.stderr)
    return score, told


def main(folder, seeds):
    rows = installed_rows(chosen_rows(["defaults"]))
    runs = [
        judged(name, row, seed, learns, folder)
        for seed in seeds
        for name, row in rows.items()
        for learns in (True, False)
    ]
    table = [["The policy's true score", "Runs", "Warned", "Of being like random actions"]]
    for title, fits in (
        (f"At most {RANDOM}", lambda score: score <= RANDOM),
        ("In between", lambda score: RANDOM < score < HEALTHY),
        (f"At least {HEALTHY}", lambda score: score >= HEALTHY),
    ):
        told = [texts for score, texts in runs if fits(score)]
        like_random = sum(any("than random" in text for text in texts) for texts in told)
        table.append([title, str(len(told)), str(sum(map(bool, told))), str(like_random)])
    publish("results.md", "health", markdown_table(table))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), [*map(int, sys.argv[2:])] or [6, 7])
