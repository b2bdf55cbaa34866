"""The buffer benchmark's report as rows of text, for the terminal and for the manual."""

from rlctl.bench._buffers import COPY, BufferReport


def figure(value: float | None) -> str:
    """About three digits, and a dash for what a contender cannot do."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def timing_rows(report: BufferReport) -> list[list[str]]:
    """The heading first."""
    speedup = ["vs. fastest peer"] if report.versions else []
    rows = [["operation", "capacity", "batch", *report.contenders, *speedup]]
    for timing in report.timings:
        times = [figure(timing.microseconds.get(name)) for name in report.contenders]
        ratio = [f"{timing.speedup:.1f}×" if timing.speedup else "–" for _ in speedup]
        batch = str(timing.batch_size or "")
        rows.append([timing.operation, f"{timing.capacity:,}", batch, *times, *ratio])
    return rows


def memory_rows(report: BufferReport) -> list[list[str]]:
    """The heading first."""
    names = [name for name in report.contenders if name != COPY]
    rows = [["buffer", "capacity", "raw data", *names]]
    for footprint in report.memory:
        sizes = [figure(footprint.bytes_per_transition.get(name)) for name in names]
        rows.append([footprint.kind, f"{footprint.capacity:,}", f"{footprint.raw_bytes:,}", *sizes])
    return rows
