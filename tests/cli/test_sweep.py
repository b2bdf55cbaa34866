# ruff: noqa: F811 (the fixture is imported)
import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from tests.cli.in_process import shell  # noqa: F401
from tests.experiments.toys import PAYS, TINY

SWEEP = f"rlctl sweep dqn --env {shlex.quote(PAYS)} --seeds 1 --config tiny.json --out s"


@pytest.fixture(autouse=True)
def settings_file(tmp_path):
    (tmp_path / "tiny.json").write_text(json.dumps(TINY))


def test_the_table_and_the_json_hold_the_ranking(shell):
    line = f"""{SWEEP} --grid env_args.pay=20,30 --grid 'env_args.fuse="[red]"'"""
    lines = shell(line).out.splitlines()
    assert [row.split() for row in lines[2:4]] == [
        [n, "[red]", f"{n}.0", "1"] for n in ("30", "20")
    ]
    assert lines[-1].endswith("rlctl train --config s/best.toml")
    results = json.loads(shell(f"{line} --json").out)
    assert (results["sweep"], results["ranking"][0]["score"]) == ("s", 30)


def test_a_failed_run_gives_its_cause_and_status_1(shell, tmp_path):
    (tmp_path / "fuse").touch()
    done = shell(f"{SWEEP} --env-arg fault=raise --env-arg fuse=fuse")
    assert done.status == 1 and "ValueError: the [bold]fuse blew" in done.err
    assert not (tmp_path / "s/best.toml").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid lr", "takes KEY=A,B"),
        ("--grid lr=0,001", "decimal point"),
        ("--grid lr=1 --grid lr=2", "given twice"),
        ("--trials 2 --range lr=1,2", "takes LOW:HIGH"),
    ],
)
def test_a_mistyped_flag_gives_status_2(shell, tmp_path, flags, message):
    done = shell(f"{SWEEP} {flags}")
    assert done.status == 2 and message in done.err and not (tmp_path / "s").exists()


def test_sigterm_saves_the_running_jobs(tmp_path):
    words = shlex.split(f"{SWEEP} --steps 1e9 --set checkpoint_every=0")[1:]
    command = [sys.executable, "-m", "rlctl_cli", *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        deadline = time.monotonic() + 60
        while not list(tmp_path.glob("s/*/*/*/best")) and time.monotonic() < deadline:
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGTERM)
        assert process.wait(60) == 143
        assert process.stderr.read().endswith("The same command again does what is left.\n")
    assert list(tmp_path.glob("s/*/*/*/last/checkpoint.json"))
