import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "buffers.md"


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"(?s)```python\n(.*?)```", MANUAL.read_text("utf-8"))
    assert len(examples) > 5
    exec("\n".join(examples), {})
