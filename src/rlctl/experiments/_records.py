"""Finds runs and reads what they have written so far, without torch."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, suggest
from rlctl._writing import PathLike
from rlctl.runs._rows import rows_of
from rlctl.settings._files import read_settings


def find_runs(paths: Iterable[PathLike]) -> list[Path]:
    """Each path is a run, or a folder with runs anywhere beneath it, such as a sweep."""
    found: dict[Path, Path] = {}
    for given in paths:
        path = Path(given).expanduser()
        if path.name == "metrics.jsonl":
            path = path.parent
        runs = list(_runs_under(path))
        if not runs:
            siblings = [str(each) for each in path.parent.glob("*/") if each != path]
            hint = suggest(str(path), siblings) if not os.path.exists(path) else ""
            raise InputError(f"There is no run in {path}.{f' {hint}' * hint.endswith('?')}")
        found |= {run.resolve(): run for run in runs}
    return list(found.values())


def _runs_under(path: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(path):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if "rlctl.json" in files and "config.toml" in files:
            inner.clear()
            yield Path(folder)


def read_values(runs: Sequence[Path]) -> list[dict[str, Any]]:
    """Each one's settings, and as `init_from` whether it began with another run's weights.

    Beside a run of a later version, a run has the settings that are newer than it too.
    """
    found = [_values(run) for run in runs]
    names: dict[str, set[str]] = {}
    for values in found:
        names.setdefault(str(values.get("agent")), set()).update(values)
    for values in found:
        agent = str(values.get("agent"))
        if newer := names[agent] - values.keys():
            from rlctl.settings._config_text import written_as_before  # with torch, which is slow

            values |= {n: value for n, value in written_as_before(agent).items() if n in newer}
    return found


def _values(run: Path) -> dict[str, Any]:
    file = run / "rlctl.json"
    try:
        continues = bool(json.loads(file.read_bytes()).get("init_from"))
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {error}") from None
    return read_settings(run / "config.toml") | {"init_from": continues}


def read_rows(run: Path, events: Sequence[str]) -> list[dict[str, Any]]:
    return list(rows_of(run, events))
