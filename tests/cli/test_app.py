# ruff: noqa: F811 (the fixture is imported)
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from tests.cli.in_process import shell  # noqa: F401

COMMANDS = ["", "train", "eval", "export", "sweep", "plot", "config", "list", "benchmark"]
COMMANDS += ["check", "compare", "benchmark buffers", "benchmark speed", "benchmark scores"]


@pytest.mark.skipif(not list(metadata.distributions(name="rlctl")), reason="needs an install")
def test_version_is_the_packages(shell):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert shell("rlctl --version") == (0, f"rlctl {project['project']['version']}\n", "")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_whole_at_80_columns_and_gives_no_flag_a_value(name, shell, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    status, out, _ = shell(f"rlctl {name} -h")
    assert status == 0 and f"rlctl {name}" in out
    assert "…" not in out and "bool" not in out.lower()


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"], ["list"]])
def test_help_and_list_import_no_torch(words):
    line = [sys.executable, "-X", "importtime", "-m", "rlctl_cli", *words]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert " typer\n" in imports and " torch\n" not in imports and " numpy\n" not in imports


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("bash"), reason="needs bash 4.4")
def test_bash_completes_without_torch(tmp_path):
    offered = {
        "rlctl e": "eval export",
        "rlctl train d": "dqn ddpg",
        "rlctl train dqn --res": "--resume",
        "rlctl sweep dqn --env Pend": "Pendulum-v1",
        "rlctl eval run --checkpoint l": "last",
        "rlctl train dqn --env my_e": "",  # which leaves it to bash's own list of files
    }
    program = tmp_path / "rlctl"
    program.write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -X importtime -m rlctl_cli "$@"\n'
    )
    program.chmod(0o755)
    script = ['eval "$(rlctl --show-completion)"']
    for line in offered:
        script.append(f"COMP_WORDS=({line}) COMP_CWORD={line.count(' ')}")
        script.append('_rlctl_completion rlctl; echo "${COMPREPLY[@]}"')
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "--norc", "-c", "\n".join(script)],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == list(offered.values())
    assert " typer\n" in done.stderr and " torch\n" not in done.stderr
