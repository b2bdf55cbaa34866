"""Runs the command in this process, which spares each test the import of torch."""

import shlex
import sys
from typing import NamedTuple

import pytest

from rlctl_cli._app import main

SHORT = (
    "--steps 60 --set hidden=8 --set preset=false --set eval_every=30 --set eval_episodes=1 "
    "--set final_episodes=2 --set learning_starts=40 --set train_every=5 --set updates=1"
)


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def shell(tmp_path, monkeypatch, capfd):
    """Takes a command line as it would be typed, in an empty working directory."""

    def run(line):
        name, *words = shlex.split(line)
        assert name == "rlctl"
        monkeypatch.setattr(sys, "argv", ["in process", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code, *capfd.readouterr())

    monkeypatch.chdir(tmp_path)
    return run
