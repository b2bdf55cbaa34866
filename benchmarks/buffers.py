"""Runs `rlctl benchmark buffers`, and renews the tables and the chart in docs/buffers.md.

It takes about two minutes, and needs matplotlib and the peers that the manual lists.
"""

import sys

from manual import DOCS, markdown_table, publish
from matplotlib import pyplot

from rlctl.bench._buffer_tables import figure, memory_rows, timing_rows
from rlctl.bench._buffers import COPY, NUMPY, OURS, BufferReport, benchmark_buffers

CHARTED = {
    ("add", None): "Add one",
    ("sample", 256): "Sample 256",
    ("3-step sample", 256): "Sample 256 3-step windows",
    ("prioritized sample and update", 256): "Prioritized cycle of 256",
    ("sample image stacks", 32): "Sample 32 stacks of 4×84×84",
    ("sample episodes", 256): "Sample 256 episode steps",
}
COLOURS = {OURS: "#0a7d55", COPY: "#c9ced4", NUMPY: "#c9ced4"}


def draw_chart(report: BufferReport) -> None:
    # The largest capacity comes last, so it is the one that stays.
    timings = {(timing.operation, timing.batch_size): timing for timing in report.timings}
    pyplot.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "rlctl"})
    chart, panels = pyplot.subplots(2, 3, figsize=(10.5, 4.6), layout="constrained")
    for panel, (case, title) in zip(panels.flat, CHARTED.items(), strict=True):
        times = dict(sorted(timings[case].microseconds.items(), key=lambda item: -item[1]))
        colours = [COLOURS.get(name, "#6b8cb8") for name in times]
        bars = panel.barh(list(times), list(times.values()), color=colours)
        panel.bar_label(bars, [f"{figure(time)} µs" for time in times.values()], padding=3)
        panel.set(xticks=[], xlim=(0, 1.3 * max(times.values())))
        panel.set_ylim(len(times) - len(report.contenders) - 0.5, len(times) - 0.5)
        panel.set_title(title, loc="left", fontweight="bold", fontsize=9.5)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(length=0)
    chart.savefig(DOCS / "buffers.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    report = benchmark_buffers(on_stage=lambda stage: print(stage, file=sys.stderr))
    draw_chart(report)
    versions = [f"{name} {version}" for name, version in report.versions.items()]
    publish(
        "buffers.md",
        "speed",
        f"Microseconds a call, on one core. {', '.join([report.machine, *versions])}:",
        markdown_table(timing_rows(report)),
        "Bytes of resident memory for each transition:",
        markdown_table(memory_rows(report)),
        *report.notes,
    )


if __name__ == "__main__":
    main()
