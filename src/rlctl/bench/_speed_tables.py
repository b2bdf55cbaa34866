"""A speed report as rows of text, for the terminal and for the docs."""

import statistics

from rlctl.bench._speed import SpeedReport
from rlctl.bench._speed_cases import OURS, TITLES


def _seconds(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.1f}"


def timing_rows(report: SpeedReport) -> list[list[str]]:
    times = ["Training, s", "Range", "× rlctl", "Command, s"]
    rows = [["Case", "Contender", "Updates", *times, "Peak, MB"]]
    for name, case in report.cases.items():
        ours = case.timings.get(OURS)
        for contender, timing in case.timings.items():
            spread = f"{_seconds(min(timing.train_seconds))}–{_seconds(max(timing.train_seconds))}"
            ratio = f"{timing.median / ours.median:.1f}" if ours and contender != OURS else ""
            command = _seconds(statistics.median(timing.command_seconds))
            times = [_seconds(timing.median), spread, ratio, command]
            peak = f"{timing.peak_megabytes:.0f}"
            rows.append([name, TITLES[contender], f"{timing.updates:,}", *times, peak])
    return rows


def profile_rows(report: SpeedReport) -> list[list[str]]:
    rows = [["Case", "Environment", "Acting", "Buffer", "Update", "Rest", "Limit, s", "× limit"]]
    for name, case in report.cases.items():
        if case.limit_seconds:
            ratio = f"{case.timings[OURS].median / case.limit_seconds:.2f}"
            shares = [f"{share:.0%}" for share in case.shares.values()]
            rows.append([name, *shares, _seconds(case.limit_seconds), ratio])
    return rows
