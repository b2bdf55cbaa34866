"""`rlctl compare`."""

from typing import Annotated

import typer

from rlctl_cli import _options as options
from rlctl_cli._options import option
from rlctl_cli._output import print_json
from rlctl_cli._report import as_plain, print_lines, report_width


def compare(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN", help="Runs, or folders of runs such as sweeps.")
    ],
    by: Annotated[
        str | None,
        option("FIGURE", "return, or a figure from info; -NAME where less is better.", "--by"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Set runs and sweeps side by side, and say which settings are better.

    Runs that differ only in their seed form a group. For example: rlctl compare runs
    """
    from rlctl.experiments import _compare
    from rlctl.experiments._comparison import comparison_lines

    comparison = _compare.compare(*runs, by=by)
    if as_json:
        print_json(as_plain(comparison))
    else:
        print_lines(comparison_lines(comparison, report_width()))
