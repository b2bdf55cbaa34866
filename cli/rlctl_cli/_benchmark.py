"""`rlctl benchmark`: measure this machine."""

import dataclasses
import json
from typing import Annotated

import typer

app = typer.Typer(help="Measure rlctl on this machine.", no_args_is_help=True)


@app.command()
def buffers(
    capacity: Annotated[
        list[int] | None,
        typer.Option(help="Transitions in a buffer. Repeatable.", show_default="10000, 1000000"),
    ] = None,
    batch_size: Annotated[
        list[int] | None,
        typer.Option(help="Transitions in a sample. Repeatable.", show_default="32, 256, 2048"),
    ] = None,
    peers: Annotated[
        bool,
        typer.Option(
            help="Also time cpprb, Stable-Baselines3, Tianshou and TorchRL, if installed."
        ),
    ] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Time the buffers beside a memory copy, plain NumPy and other libraries."""
    from rich.console import Console

    from rlctl.bench._buffer_tables import memory_rows, timing_rows
    from rlctl.bench._buffers import BATCH_SIZES, CAPACITIES, benchmark_buffers

    # A spinner's thread would disturb the timings, so each stage is one plain line.
    progress = Console(stderr=True, style="dim", highlight=False)
    report = benchmark_buffers(
        capacity or CAPACITIES, batch_size or BATCH_SIZES, peers=peers, on_stage=progress.print
    )
    if as_json:
        typer.echo(json.dumps(dataclasses.asdict(report)))
        return
    _print_table("Microseconds a call", timing_rows(report))
    _print_table("Bytes for each transition", memory_rows(report))
    versions = [f"{name} {version}" for name, version in report.versions.items()]
    for line in ", ".join([report.machine, *versions]), *report.notes:
        typer.echo(line)


def _print_table(title: str, rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    heading, *body = rows
    table = Table(title=title, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    needed = 2
    for index, name in enumerate(heading):
        # Words may wrap in a narrow terminal, but a figure is never cut.
        width = max(len(word) for row in rows for word in row[index].split())
        needed += width + 2
        table.add_column(
            name,
            justify="right" if index else "left",
            style="bold green" if name == "rlctl" else None,
            width=width if index else None,
        )
    for previous, row in zip([[""], *body], body, strict=False):
        table.add_row("" if row[0] == previous[0] else row[0], *row[1:])
    console = Console()
    console.width = max(console.width, needed) if console.is_terminal else 120
    console.print(table)
