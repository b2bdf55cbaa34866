"""The manual's Python examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8"))


@pytest.mark.parametrize("name", ["recorded-step", "your-agent", "from-sb3"])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = examples(ROOT / "docs" / f"{name}.md")
    assert found
    for example in found:
        exec(compile(example, name, "exec", dont_inherit=True), {"__name__": __name__})


def test_the_agent_in_the_manual_is_the_example():
    assert (ROOT / "examples/my_agent.py").read_text("utf-8") in examples(
        ROOT / "docs/your-agent.md"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
