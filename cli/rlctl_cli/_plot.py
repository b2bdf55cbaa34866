"""`rlctl plot`."""

from typing import Annotated

import typer

from rlctl_cli import _completion as complete
from rlctl_cli._output import out


def plot(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN", help="Runs, or folders of runs such as sweeps.")
    ],
    file: Annotated[
        str | None,
        typer.Option("--out", metavar="FILE", help="A .png, .svg or .pdf, not the terminal."),
    ] = None,
    x: Annotated[
        str,
        typer.Option(
            "--x",
            metavar="AXIS",
            help="steps or seconds.",
            autocompletion=complete.one_of("steps", "seconds"),
        ),
    ] = "steps",
    y: Annotated[
        str,
        typer.Option(
            "--y",
            metavar="FIGURE",
            help="return, eval, length, or one such as loss.",
            autocompletion=complete.one_of("return", "eval", "length"),
        ),
    ] = "return",
) -> None:
    """Draw learning curves. Seeds of the same settings make one line, with a 95% band."""
    if file is not None:
        from rlctl.experiments._figure import plot

        plot(runs, file, x=x, y=y)
        return out.print(f"Saved {file}", soft_wrap=True)

    from rlctl.experiments._curves import read_panels, styles
    from rlctl_cli._chart import MAX_WIDTH, chart

    panels = read_panels(runs, x, y, points=min(out.width, MAX_WIDTH) * 3 // 4 + 8)
    for place, (panel, numbers) in enumerate(zip(panels, styles(panels), strict=True)):
        out.line(bool(place))
        for line in chart(panel, numbers, out):
            out.print(line)
