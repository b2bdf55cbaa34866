"""Prints what the library reports, as text or as JSON."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

from rich.text import Text

from rlctl._layout import Line
from rlctl._nested import map_leaves
from rlctl_cli._output import out

_WIDEST = 100


def report_width() -> int:
    return min(out.width, _WIDEST)


def print_lines(lines: Iterable[Line]) -> None:
    for line in lines:
        out.print(Text.assemble((line.lead, line.style), line.text), soft_wrap=True)


def as_plain(report: Any) -> dict[str, Any]:
    """A dataclass as JSON's values, which have no infinity and no NaN."""
    return map_leaves(lambda x: x if math.isfinite(x) else None, dataclasses.asdict(report), float)
