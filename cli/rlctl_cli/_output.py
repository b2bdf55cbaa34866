"""Where text goes, and how the user's own text stays text."""

import gc
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def command(*words: object) -> str:
    """A command line that can be pasted into this system's shell."""
    texts = [str(word) for word in words]
    if texts[:1] == ["rlctl"]:
        texts[:1] = _program()
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)


def _program() -> list[str]:
    """As this process was started, where the name alone would not find it."""
    started = Path(sys.argv[0])
    if started == Path(__file__).with_name("__main__.py"):
        on_path = shutil.which("python") == sys.executable
        return ["python" if on_path else sys.executable, "-m", "rlctl_cli"]
    found = shutil.which("rlctl")
    if started.stem == "rlctl" and not (found and Path(found).parent.samefile(started.parent)):
        return [sys.argv[0]]
    return ["rlctl"]


def path_argument(path: object) -> str:
    """A path that no command takes for a flag."""
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)


def number(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def print_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value) + "\n")


@contextmanager
def stdout_reserved(reserved: bool = True) -> Iterator[None]:
    """Send whatever an environment prints, from Python, C or a worker, to standard error."""
    if not reserved:
        yield
        return
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def slow_imports() -> Iterator[None]:
    """Importing torch makes a million objects that all stay, and collecting among them is waste.

    Garbage from the imports stays too, and it holds the caller's frame. An emulator that is left in
    one of the caller's variables would be reported as a leak at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
