"""Runs `rlctl benchmark speed`, and renews the tables and the chart in docs/performance.md.

    python benchmarks/speed.py [--repeats N] [--citylearn PATH]

It needs matplotlib, sb3-contrib, sbx-rl and "rltools[mkl]", and an otherwise idle machine.
"""

import argparse
import sys

from manual import DOCS, markdown_table, publish
from matplotlib import pyplot

from rlctl.bench._speed import SpeedReport, benchmark_speed
from rlctl.bench._speed_cases import CONTRIB, OURS, RL_TOOLS, SB3, SB3_VECTOR, SBX, TITLES
from rlctl.bench._speed_tables import profile_rows, timing_rows


def draw_chart(report: SpeedReport) -> None:
    cases = {name: case for name, case in report.cases.items() if SB3 in case.timings}
    pyplot.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "rlctl"})
    chart, panels = pyplot.subplots(
        1, len(cases), figsize=(10.5, 1.7), layout="constrained", sharey=True
    )
    for panel, (name, case) in zip(panels, cases.items(), strict=True):
        times = {c: case.timings[c].median for c in (SB3, SBX, OURS) if c in case.timings}
        colours = ["#0a7d55" if contender == OURS else "#6b8cb8" for contender in times]
        bars = panel.barh([TITLES[c] for c in times], list(times.values()), color=colours)
        panel.bar_label(bars, [f"{time:.1f} s" for time in times.values()], padding=3)
        panel.set(xticks=[], xlim=(0, 1.4 * max(times.values())))
        panel.set_title(name, loc="left", fontweight="bold", fontsize=9.5)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(length=0)
    chart.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


def write_up(report: SpeedReport) -> None:
    draw_chart(report)
    versions = [f"{name} {version}" for name, version in report.versions.items()]
    counts = sorted({len(case.timings[OURS].train_seconds) for case in report.cases.values()})
    repeats = " or ".join(map(str, counts))
    rate = max(case.gflops or 0 for case in report.cases.values())
    publish(
        "performance.md",
        "speed",
        f"Medians of {repeats} runs, on one core of an {', '.join([report.machine, *versions])}:",
        markdown_table(timing_rows(report)),
        f"Where rlctl's time goes. The best matrix rate was {rate:.0f} GFLOPS.",
        markdown_table(profile_rows(report)),
        *report.notes,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--citylearn")
    options = parser.parse_args()
    measured = benchmark_speed(
        contenders=[OURS, SB3, SB3_VECTOR, SBX, RL_TOOLS, CONTRIB],
        repeats=options.repeats,
        citylearn=options.citylearn,
        on_stage=lambda stage: print(stage, file=sys.stderr),
    )
    write_up(measured)
