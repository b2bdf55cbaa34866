"""Writes measured figures into the pages under docs/."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown_table(rows: list[list[str]]) -> str:
    heading, *body = rows
    rule = ["---", *["---:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *body])


def publish(page: str, section: str, *paragraphs: str) -> None:
    """Print the paragraphs, and put them between that section's two marks."""
    path, text = DOCS / page, "\n\n".join(paragraphs)
    print(text)
    marks = rf"(?s)(?<=<!-- {section} -->\n).*(?=<!-- end {section} -->)"
    manual, found = re.subn(marks, lambda _: text + "\n", path.read_text("utf-8"))
    if not found:
        raise SystemExit(f"{path} has no marks for {section}")
    path.write_text(manual, "utf-8")
