"""Reads metrics.jsonl, without torch."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rlctl._errors import InputError


def rows_of(run: Path, events: Sequence[str]) -> Iterator[dict[str, Any]]:
    """A run in progress may not have the file yet, or may be half way through its last line."""
    file = run / "metrics.jsonl"
    if not file.exists():
        return
    marks = [f'"{event}"'.encode() for event in events]
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not any(mark in line for mark in marks):
                continue
            try:
                row = json.loads(line)
                if row["event"] in events:
                    yield row | {"step": int(row["step"])}
            except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
                if line.endswith(b"\n"):
                    raise InputError(f"{file} is damaged at line {number:,}.") from None
