"""Writes measured figures into docs/buffers.md."""

import re
from pathlib import Path

MANUAL = Path(__file__).parents[1] / "docs" / "buffers.md"


def markdown_table(rows: list[list[str]]) -> str:
    heading, *body = rows
    rule = ["---", *["---:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *body])


def publish(section: str, *paragraphs: str) -> None:
    """Print the paragraphs, and put them between that section's two marks."""
    text = "\n\n".join(paragraphs)
    print(text)
    marks = rf"(?s)(?<=<!-- {section} -->\n).*(?=<!-- end {section} -->)"
    manual, found = re.subn(marks, lambda _: text + "\n", MANUAL.read_text("utf-8"))
    if not found:
        raise SystemExit(f"{MANUAL} has no marks for {section}")
    MANUAL.write_text(manual, "utf-8")
