"""Runs many jobs side by side. One that has finished is not run again, and one begun is resumed."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

from rlctl._errors import warn
from rlctl.experiments._job import Job, Pool, Status
from rlctl.experiments._local import LocalPool
from rlctl.runs._result import read_result

_SECONDS_TO_WAIT = 0.25


def run_jobs(
    jobs: Sequence[Job],
    workers: int | None = None,
    progress: Callable[[Sequence[Status]], None] | None = None,
) -> list[Status]:
    """Each job's status, in order: finished with a `result`, or failed with an `error`.

    All are checked before any starts. `workers` is one for each core unless given. `progress` gets
    every status a few times a second. On Ctrl-C the running jobs are saved first.
    """
    with closing(LocalPool(workers)) as pool:
        from rlctl.experiments._checks import Checker  # while the pool imports torch too

        Checker().check(jobs)
        scheduler = Scheduler(pool)
        statuses = scheduler.add(jobs)
        while scheduler.unfinished:
            scheduler.advance()
            if progress:
                progress(statuses)
    return statuses


class Scheduler:
    """A queue of jobs for a pool, which a caller can add to and cancel from as results come in."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._waiting: deque[Status] = deque()
        self._started: dict[Job, Status] = {}

    @property
    def unfinished(self) -> int:
        return len(self._waiting) + len(self._started)

    def add(self, jobs: Iterable[Job], run: bool = True) -> list[Status]:
        """Without `run`, a job that has not finished already counts as cancelled."""
        statuses = [Status(job) for job in jobs]
        for status in statuses:
            if _take_result(status):
                continue
            if run:
                self._waiting.append(status)
            else:
                status.state = "cancelled"
        return statuses

    def cancel(self, status: Status) -> None:
        if status.is_over:
            return
        status.state = "cancelled"
        if status.job in self._started:
            self.pool.cancel(status.job)
        else:
            self._waiting.remove(status)

    def advance(self) -> None:
        """Start what there is room for, and wait a moment for news."""
        while self._waiting and self.pool.has_room:
            status = self._waiting.popleft()
            self._started[status.job] = status
            self.pool.start(status.job)
        for job, kind, content in self.pool.events(_SECONDS_TO_WAIT):
            if job in self._started:
                self._handle(self._started[job], kind, content)

    def _handle(self, status: Status, kind: str, content: Any) -> None:
        if kind == "warning":
            warn(content)
        elif kind != "progress":
            del self._started[status.job]
            if not _take_result(status) and status.state != "cancelled":
                status.state, status.error = "failed", content or "It left no result."
        elif not status.is_over:
            status.state = "running"
            vars(status).update(content)


def _take_result(status: Status) -> bool:
    status.result = read_result(status.job.folder)
    if status.result:
        status.state, status.share_done = "finished", 1.0
    return status.result is not None
