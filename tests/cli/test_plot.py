import io
import re
from dataclasses import replace

import pytest
from rich.console import Console
from typer.testing import CliRunner

from rlctl.experiments._curves import read_panels
from rlctl_cli._app import app
from rlctl_cli._chart import chart
from tests.experiments.toys import write_run


def drawn(path, **options):
    (panel,) = read_panels([path], "steps", "return")
    return [line.plain for line in chart(panel, Console(**options))]


def test_lines_lie_beside_their_values(tmp_path):
    write_run(tmp_path / "a", [100] * 10, name="[bold]")
    write_run(tmp_path / "b", [0] * 10, name="other")
    lines = CliRunner().invoke(app, ["plot", str(tmp_path)]).stdout.splitlines()
    rows = {line.split("┤")[0].strip(): line for line in lines if "┤" in line}
    assert rows["100"].endswith("****") and rows["0"].endswith("oooo")
    assert [line.strip() for line in lines[-2:]] == ["** name=[bold]", "oo name=other"]


@pytest.mark.parametrize("returns", [[5], [0, 0], [-1e30, 1e30], [1e-9, 3e-9], [500, 500.001]])
@pytest.mark.parametrize("width", [40, 80])
def test_any_curve_fits_the_terminal(tmp_path, returns, width):
    lines = drawn(write_run(tmp_path / "a", returns), width=width)
    assert max(map(len, lines)) <= width and len(lines) <= 24
    assert any("⠁" <= character <= "⣿" for character in "".join(lines))


def test_a_terminal_without_unicode_gets_ascii(tmp_path):
    for seed in range(3):
        write_run(tmp_path / str(seed), [0, 10 * seed], seed=seed)
    text = "".join(drawn(tmp_path, file=io.TextIOWrapper(io.BytesIO(), "ascii")))
    assert text.isascii() and "*" in text and "..." in text


def test_the_band_fills_the_interval_in_the_colour_of_its_line(tmp_path):
    for seed, value in enumerate([0, 50, 100]):
        write_run(tmp_path / str(seed), [value] * 10, seed=seed)
    (panel,) = read_panels([tmp_path], "steps", "return")
    console = Console(color_system="standard", no_color=False, width=60)
    second = replace(panel, curves=[replace(panel.curves[0], style=1)])
    rows = list(chart(second, console))[1:-3]
    last = [(row.plain[-2], row.get_style_at_offset(console, -2)) for row in rows]
    assert re.fullmatch("·{5,}[⠁-⣿]·{5,}", "".join(mark for mark, _ in last))
    assert all(style.color.number == 5 and bool(style.dim) == (mark == "·") for mark, style in last)
