import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import rlctl
from rlctl.experiments._job import Job
from rlctl.experiments._local import LocalPool
from rlctl.experiments._scheduler import run_jobs
from tests.processes.watching import (
    FLAGS,
    SETTINGS,
    TROUBLE,
    clear_away,
    linux_only,
    troubled,
    wait_until,
)

pytestmark = linux_only


@pytest.fixture(autouse=True)
def nothing_left(empty_working_directory):
    yield
    clear_away()


def job(does):
    return Job("dqn", TROUBLE, 0, Path(does).absolute(), SETTINGS | {"env_args": {"does": does}})


def test_a_crash_or_an_exit_fails_its_job_and_says_where():
    crashed, left, left_natively = run_jobs([*map(job, ["segfault", "leave", "leave_natively"])])
    assert "SIGSEGV" in crashed.error and "in segfault" in Path("segfault/output.log").read_text()
    assert "leave called exit(0)" in left.error
    assert "status 1" in left_natively.error


def test_a_job_that_is_stuck_is_named_when_the_sweep_stops():
    stuck = job("hang_natively")
    with pytest.warns(rlctl.RlctlWarning, match="output.log shows"), closing(LocalPool()) as pool:
        pool.start(stuck)
        wait_until(troubled)
        pool.cancel(stuck)
        time.sleep(0.2)
    assert "in hang_natively" in (stuck.folder / "output.log").read_text()


def test_no_job_outlives_a_sweep_that_is_killed_and_a_long_tmpdir_is_no_obstacle(tmp_path):
    (long := tmp_path / ("x" * 100)).mkdir()
    line = f"sweep dqn --env {TROUBLE} {FLAGS} --steps 1e9 --seeds 1 --workers 4 --out s"
    line += " --env-arg simulator=true --grid workers=true,false"
    line += " --grid env_args.does=hang_natively,nothing"
    words = [sys.executable, "-m", "rlctl_cli", *line.split()]
    with subprocess.Popen(words, env=os.environ | {"TMPDIR": str(long)}) as sweep:
        try:
            wait_until(lambda: len(troubled()) == 8 or sweep.poll())
        finally:
            sweep.kill()
    assert sweep.returncode == -signal.SIGKILL
    wait_until(lambda: not troubled())
    assert len(list(Path("s").glob("*nothing*/*/*/last/checkpoint.json"))) == 2
