"""`rlctl plot`."""

from typing import Annotated

import typer

from rlctl_cli._options import option
from rlctl_cli._output import out


def plot(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN", help="Runs, or folders of runs such as sweeps.")
    ],
    file: Annotated[
        str | None, option("FILE", "A .png, .svg or .pdf, not the terminal.", "--out")
    ] = None,
    x: Annotated[str, option("AXIS", "steps or seconds.", offers=("steps", "seconds"))] = "steps",
    y: Annotated[
        str,
        option(
            "FIGURE",
            "return, eval, length, one such as loss, or one from info as NAME or eval.NAME.",
            offers=("return", "eval", "length"),
        ),
    ] = "return",
) -> None:
    """Draw learning curves. Seeds of the same settings make one line, with a 95% band."""
    if file is not None:
        from rlctl.experiments._figure import plot

        plot(runs, file, x=x, y=y)
        return out.print(f"Saved {file}", soft_wrap=True)

    from rlctl.experiments._curves import read_panels
    from rlctl_cli._chart import MAX_WIDTH, chart

    panels = read_panels(runs, x, y, points=min(out.width, MAX_WIDTH) * 3 // 4 + 8)
    for place, panel in enumerate(panels):
        out.line(bool(place))
        for line in chart(panel, out):
            out.print(line)
