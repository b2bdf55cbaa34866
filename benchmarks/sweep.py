"""Ten CartPole seeds on two workers, beside the same seeds one after another.

python benchmarks/sweep.py [--seeds 10] [--repeats 3] [--scheduler ADDRESS] [--set KEY=VALUE]...

Times are of whole commands, imports included. Every way must give each seed the same metrics.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def rlctl(*words):
    command = [sys.executable, "-m", "rlctl_cli", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def singly(task, seeds, folder):
    return [rlctl("train", *task, "--seed", s, "--out", folder / str(s)) for s in range(seeds)]


def swept(*flags):
    def way(task, seeds, folder):
        return rlctl("sweep", *task, "--seeds", seeds, "--out", folder, *flags)["ranking"][0][
            "runs"
        ]

    return way


def outcome(run):
    lines = Path(run["run"], "metrics.jsonl").read_text().splitlines()
    return run["return_mean"], [json.loads(line) | {"seconds": None} for line in lines]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scheduler", help="also run on this Dask cluster")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    task = ["dqn", "--env", "CartPole-v1", *(f"--set={pair}" for pair in options.set)]
    ways = {
        "rlctl train, for each seed": singly,
        "rlctl sweep --workers 1": swept("--workers", 1),
        "rlctl sweep --workers 2": swept("--workers", 2),
    }
    if options.scheduler:
        ways["rlctl sweep --scheduler"] = swept("--scheduler", options.scheduler)

    seconds, expected = {name: [] for name in ways}, None
    for _ in range(options.repeats):
        for name, way in ways.items():
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                runs = way(task, options.seeds, Path(folder))
                seconds[name].append(time.perf_counter() - start)
                outcomes = [outcome(run) for run in runs]
            expected = expected or outcomes
            if outcomes != expected:
                sys.exit(f"{name} gave other results than single runs.")
            print(f"{name}: {seconds[name][-1]:.1f} s", file=sys.stderr)

    print("| Way | Median seconds | Two workers take, of that (range) |\n|---|---|---|")
    for name, times in seconds.items():
        ratios = [a / b for a, b in zip(seconds["rlctl sweep --workers 2"], times, strict=True)]
        share = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| `{name}` | {statistics.median(times):.1f} | {share} |")
    print(f"\nAll gave the same metrics, and the returns {[score for score, _ in expected]}.")


if __name__ == "__main__":
    main()
