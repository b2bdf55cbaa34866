"""Learning curves in characters."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import Console
from rich.text import Text

from rlctl.experiments._curves import Curve, Panel, tick_text

_ROWS, _MAX_WIDTH = 14, 120
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red", "default", "bright_black")
_MARKS = "*o+x#@%="
_BRAILLE_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


def chart(panel: Panel, numbers: Sequence[int], console: Console) -> Iterator[Text]:
    """Lines are fine dots where colour can tell them apart, and a mark each where it cannot."""
    ascii_only = console.options.ascii_only
    has_colour = console.color_system is not None and not console.no_color
    dots = not ascii_only and (has_colour or len(panel.curves) == 1)
    side, tick, corner, rule, notch = "|++-+" if ascii_only else "│┤└─┬"

    lowest = min(min(curve.low.min(), curve.y.min()) for curve in panel.curves)
    highest = max(max(curve.high.max(), curve.y.max()) for curve in panel.curves)
    bottom, unit, rows, labels = _y_axis(lowest, highest)
    margin = max(map(len, labels.values()))
    columns = max(10, min(console.width, _MAX_WIDTH) - margin - 2)
    right = max(curve.x[-1] for curve in panel.curves) or 1
    canvas = _Canvas(rows, columns, right, bottom, unit)
    drawn = list(zip(panel.curves, numbers, strict=True))
    for curve, number in reversed(drawn):
        canvas.band(curve, "." if ascii_only else "·", f"dim {_COLOURS[number]}")
    for curve, number in reversed(drawn):
        canvas.line(curve, None if dots else _MARKS[number], _COLOURS[number])

    yield Text.assemble((panel.env, "bold"), f": {panel.y_label} against {panel.x_label}")
    for row in reversed(range(rows)):
        axis = f"{labels.get(row, ''):>{margin}} {tick if row in labels else side}"
        line = Text.assemble((axis, "dim"), *canvas.cells[row])
        line.rstrip()
        yield line
    places = _x_axis(right, columns)
    ruler = "".join(notch if column in places else rule for column in range(columns))
    yield Text(f"{'':{margin}} {corner}{ruler}", "dim")
    captions = ""
    for column, text in places.items():
        start = min(margin + 2 + column - len(text) // 2, margin + 2 + columns - len(text))
        captions = f"{captions:{start}}{text}"
    yield Text(captions, "dim")
    for curve, number in drawn:
        key = "━━" if dots else _MARKS[number] * 2
        yield Text.assemble(" " * (margin + 2), (key, _COLOURS[number]), " ", curve.caption)


def _round_step(at_least: float) -> float:
    power = 10.0 ** math.floor(math.log10(at_least))
    return next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= at_least * 0.999)


def _y_axis(lowest: float, highest: float) -> tuple[float, float, int, dict[int, str]]:
    """The lowest row's value, a row's height, the number of rows, and round labels by row."""
    if highest - lowest <= 1e-4 * abs(highest):
        room = abs(highest) / 10 or 1
        lowest, highest = lowest - room, highest + room
    step = _round_step((highest - lowest) / 5)
    rows_a_step = max(2, round(_ROWS * step / (highest - lowest)))
    unit = step / rows_a_step
    first, last = round(lowest / unit), round(highest / unit)
    if first % rows_a_step <= 2:  # a label just out of reach is worth its rows
        first -= first % rows_a_step
    if -last % rows_a_step == 1:
        last += 1
    labelled = [row for row in range(first, last + 1) if row % rows_a_step == 0]
    labels = {row - first: tick_text(row // rows_a_step * step) for row in labelled}
    return first * unit, unit, last - first + 1, labels


def _x_axis(right: float, columns: int) -> dict[int, str]:
    step = _round_step(right / max(1, columns // 11))
    values = [index * step for index in range(int(right / step * 1.001) + 1)]
    return {min(int(value / right * columns), columns - 1): tick_text(value) for value in values}


class _Canvas:
    """Cells of two dots by four, with row 0 at the bottom."""

    def __init__(self, rows: int, columns: int, right: float, bottom: float, unit: float) -> None:
        self.cells = [[(" ", "")] * columns for _ in range(rows)]
        self._width, self._height = 2 * columns, 4 * rows
        self._right, self._bottom, self._unit = right, bottom, unit

    def _dots(self, x: np.ndarray, y: np.ndarray) -> list[tuple[int, int]]:
        """One in each column of dots that the series crosses."""
        across = x / self._right * (self._width - 1)
        columns = np.arange(max(0, round(across[0])), round(across[-1]) + 1)
        up = (np.interp(columns, across, y) - self._bottom) / self._unit * 4 + 2
        heights = up.clip(0, self._height - 1).astype(int)
        return list(zip(columns.tolist(), heights.tolist(), strict=True))

    def band(self, curve: Curve, mark: str, style: str) -> None:
        edges = zip(self._dots(curve.x, curve.low), self._dots(curve.x, curve.high), strict=True)
        for (column, low), (_, high) in edges:
            for row in range(low // 4, high // 4 + 1) if high > low else ():
                self.cells[row][column // 2] = mark, style

    def line(self, curve: Curve, mark: str | None, style: str) -> None:
        bits: dict[tuple[int, int], int] = {}
        dots = self._dots(curve.x, curve.y)
        for (column, height), (_, before) in zip(dots, dots[:1] + dots, strict=False):
            toward = 1 if before > height else -1
            for up in range(height, before, toward) or [height]:
                cell = up // 4, column // 2
                bits[cell] = bits.get(cell, 0) | _BRAILLE_BITS[3 - up % 4][column % 2]
        for (row, column), pattern in bits.items():
            self.cells[row][column] = mark or chr(0x2800 + pattern), style
