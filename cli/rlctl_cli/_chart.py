"""Learning curves in characters."""

import math
from collections.abc import Iterator
from typing import Any

import plotext
from rich.console import Console
from rich.text import Text

from rlctl.experiments._curves import Panel, tick_text

MAX_WIDTH = 120
_HEIGHT = 17
_COLOURS = (6, 5, 2, 3, 4, 1, None, 8)  # in the terminal's palette; None is that of its text
_MARKS = "*o+x#@%="
_TO_ASCII = str.maketrans("│┤└─┬·", "|++-+.")


def chart(panel: Panel, console: Console) -> Iterator[Text]:
    """Lines are fine dots where colour can tell them apart, and a mark each where it cannot."""
    ascii_only = console.options.ascii_only
    has_colour = console.color_system is not None and not console.no_color
    dots = not ascii_only and (has_colour or len(panel.curves) == 1)
    figure = _axes(panel, min(console.width, MAX_WIDTH))
    for curve in reversed(panel.curves):
        if (curve.low < curve.high).any():
            shade = plotext.marker("·", plotext.pixel(_COLOURS[curve.style], style="dim"))
            low, high = (figure.signal(curve.x, y, marker=shade) for y in (curve.low, curve.high))
            figure.draw(high.fill(low).lines().density("full"))
    for curve in reversed(panel.curves):
        mark = plotext.marker("braille" if dots else _MARKS[curve.style], _COLOURS[curve.style])
        figure.draw(figure.signal(curve.x, curve.y, marker=mark).lines())
    picture = figure.build().string().translate(_TO_ASCII if ascii_only else {})

    # The user's names stay out of plotext, whose legend would also hide a part of the curves.
    yield Text.assemble((panel.env, "bold"), f": {panel.y_label} against {panel.x_label}")
    for line in Text.from_ansi(picture).split():
        line.rstrip()
        yield line
    for curve in panel.curves:
        colour, key = _COLOURS[curve.style], "━━" if dots else _MARKS[curve.style] * 2
        style = "" if colour is None else f"color({colour})"
        yield Text.assemble("  ", (key, style), " ", curve.caption)


def _axes(panel: Panel, width: int) -> Any:
    """plotext's one figure, empty and with round ticks."""
    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.theme("colorless").plot_size(width, _HEIGHT)
    figure.axes(False, axis="x", side="upper").axes(False, axis="y", side="right")
    lowest = min(min(curve.low.min(), curve.y.min()) for curve in panel.curves)
    highest = max(max(curve.high.max(), curve.y.max()) for curve in panel.curves)
    if highest - lowest <= 1e-4 * abs(highest):
        room = abs(highest) / 10 or 1
        lowest, highest = lowest - room, highest + room
    right = max(curve.x[-1] for curve in panel.curves) or 1
    for axis, low, high, gaps in (("x", 0, right, max(1, width // 12)), ("y", lowest, highest, 5)):
        ticks = _round_values(low, high, gaps)
        figure.ruler(axis).lim(min(low, *ticks), max(high, *ticks))
        figure.ruler(axis).ticks(ticks, [*map(tick_text, ticks)])
    return figure


def _round_values(low: float, high: float, gaps: int) -> list[float]:
    """Multiples of a round step from `low` to `high`, or a quarter of a step beyond."""
    least = (high - low) / gaps
    power = 10.0 ** math.floor(math.log10(least))
    step = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= least * 0.999)
    return [n * step for n in range(math.ceil(low / step - 0.25), math.floor(high / step + 1.25))]
