import functools
import os

import pytest
import typer.main

from tests.cli.in_process import shell  # noqa: F401

_COMMAND = functools.cache(typer.main.get_command)


@pytest.fixture(autouse=True)
def quick_commands(monkeypatch):
    """Hundreds of tiny runs would spend their time on the disk, and on reading declarations."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(typer.main, "get_command", _COMMAND)
