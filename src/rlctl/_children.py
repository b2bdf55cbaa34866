"""The life of a worker process: an environment's, or a sweep's."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

from rlctl import _core
from rlctl._faults import faults_reported


@contextmanager
def as_worker() -> Iterator[None]:
    """Around all of a worker's work. If its parent dies it ends too, even if it is stuck."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    _core.follow_parent(parent.sentinel)
    with faults_reported():
        yield


def end(worker: BaseProcess, seconds: float) -> None:
    """Wait so long. A worker that still runs then prints its stack, and is killed with its own."""
    worker.join(max(0, seconds))
    if worker.is_alive() and worker.pid:
        os.kill(worker.pid, _core.SHOW_STACK)
        worker.join(0.1)
        _core.kill_descendants(worker.pid)
        worker.kill()
        worker.join()


def cause_of_death(status: int | None) -> str:
    if status is None or status >= 0:
        return f"Its process ended with status {status}."
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-status, f"signal {-status}")
    hint = ", as happens when memory runs out" if name == "SIGKILL" else ""
    return f"Its process was ended by {name}{hint}."
