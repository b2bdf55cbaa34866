"""Starts processes, and watches them from outside."""

import faulthandler
import multiprocessing
import os
import resource
import shlex
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from rlctl_cli._app import main
from tests.experiments.toys import TINY

TROUBLE = f"{Path(__file__).with_name('trouble.py')}:Trouble"
SETTINGS = TINY | {"eval_every": 0, "checkpoint_every": 0}
FLAGS = " ".join(f"--set {k}={str(v).lower()}" for k, v in SETTINGS.items())
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and forks")


def command(line):
    def run():
        sys.argv = shlex.split(line)
        main()

    return run


@contextmanager
def forked(function, output=None):
    """A process as a shell would start it, less the import of torch. It writes to `log`."""

    def run():
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for descriptor in (1, 2):
            os.dup2(output or log.fileno(), descriptor)
        sys.stdout, sys.stderr = (os.fdopen(n, "w", buffering=1, closefd=False) for n in (1, 2))
        function()

    process = multiprocessing.get_context("fork").Process(target=run)
    with open("log", "ab") as log:
        process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()
        clear_away()


def status_of(process):
    wait_until(lambda: not process.is_alive())
    return process.exitcode


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def troubled():
    """The living processes that an environment has named."""
    return [int(file.stem) for file in Path().glob("*.pid") if _is_alive(file.stem)]


def clear_away():
    for pid in troubled():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _is_alive(pid):
    with suppress(OSError):
        return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False
