"""Jobs on this machine.

Each has a new process, so it inherits nothing from earlier jobs and can die alone. All are forked
from one server, which imports torch once.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import forkserver
from multiprocessing.connection import wait
from pathlib import Path
from types import ModuleType
from typing import Any

from rlctl._errors import InputError
from rlctl.experiments._job import Event, Job
from rlctl.experiments._worker import PROCESS_NAME, work

_SECONDS_TO_SAVE = 60
_starting = threading.Lock()


def usable_cores() -> int:
    """Those that this process may run on, within a container's share of processor time."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, round(quota / period)))
    return cores


def warm_up() -> Any:
    """The context that starts jobs. Its server imports torch while the caller goes on."""
    if multiprocessing.current_process().name == PROCESS_NAME:
        raise InputError(
            "A file that a run imports starts a sweep itself. "
            'Put that call under `if __name__ == "__main__":`.'
        )
    forkserver.set_forkserver_preload(["rlctl.experiments._preload"])
    with _starting:
        # Without this, a random.py in the working directory would hide Python's from the server.
        before, os.environ["PYTHONSAFEPATH"] = os.environ.get("PYTHONSAFEPATH", ""), "1"
        try:
            forkserver.ensure_running()
        finally:
            os.environ["PYTHONSAFEPATH"] = before
            if not before:
                del os.environ["PYTHONSAFEPATH"]
    return multiprocessing.get_context("forkserver")


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Or multiprocessing would run the user's script again in each job."""
    with _starting:
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


class LocalPool:
    def __init__(self, workers: int | None = None) -> None:
        self.cores = workers or usable_cores()
        self._context = warm_up()
        self._running: dict[Job, tuple[Any, Any]] = {}

    @property
    def has_room(self) -> bool:
        return len(self._running) < self.cores

    def start(self, job: Job) -> None:
        ours, theirs = self._context.Pipe(duplex=False)
        arguments = (job, dict(os.environ), theirs)
        process = self._context.Process(target=work, args=arguments, name=PROCESS_NAME)
        with theirs, _main_hidden():
            process.start()
        self._running[job] = process, ours

    def cancel(self, job: Job) -> None:
        self._running[job][0].terminate()

    def events(self, timeout: float) -> list[Event]:
        wait([connection for _, connection in self._running.values()], timeout)
        return [event for job in list(self._running) for event in self._events_of(job)]

    def _events_of(self, job: Job) -> Iterator[Event]:
        process, connection = self._running[job]
        # A dead job's own children may hold its pipe open, so the pipe's end is not enough.
        has_died = process.exitcode is not None and process.exitcode < 0
        while connection.poll() or has_died:
            try:
                kind, content = connection.recv() if connection.poll() else ("lost", None)
            except (EOFError, OSError):
                kind, content = "lost", None
            if kind in ("progress", "warning"):
                yield job, kind, content
                continue
            self._release(job, time.monotonic() + 5)
            yield job, kind, content or _cause_of_death(process.exitcode) * (kind == "lost")
            return

    def _release(self, job: Job, deadline: float) -> None:
        process, connection = self._running[job]
        connection.close()
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
        del self._running[job]

    def close(self) -> None:
        """Running jobs save first, unless Ctrl-C is pressed again."""
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        try:
            for job in self._running:
                self.cancel(job)
            for job in list(self._running):
                self._release(job, deadline)
        finally:
            for job in list(self._running):
                self._release(job, deadline=0)


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"Its process ended with status {status}."
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-status, f"signal {-status}")
    hint = ", as happens when memory runs out" if name == "SIGKILL" else ""
    return f"Its process was ended by {name}{hint}."
