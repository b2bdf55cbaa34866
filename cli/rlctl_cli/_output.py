"""Where text goes, and how the user's own text stays text."""

import gc
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def command(*words: object) -> str:
    """A command line that can be pasted into this system's shell."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)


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
    """Importing torch makes a million objects that all stay, and collecting among them is waste."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
