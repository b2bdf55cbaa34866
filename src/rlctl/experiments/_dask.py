"""Jobs on a Dask cluster. Only the scheduler is contacted, and no disk needs to be shared."""

import logging
import pickle
import queue
import re
import shutil
import tomllib
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, RunError, import_optional, warn
from rlctl._user_code import absolute
from rlctl._writing import write_atomically
from rlctl.experiments._checks import first_difference
from rlctl.experiments._dask_task import LostJobError, run_task
from rlctl.experiments._former import as_started
from rlctl.experiments._job import Event, Job
from rlctl.runs._folder import RunFolder
from rlctl.runs._result import RESULT_FILE
from rlctl.settings._config import resolve
from rlctl.settings._config_text import config_text

_CONNECT_SECONDS = 10
_RETRIES = 2
_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})/?")


class DaskPool:
    """A pool that runs each job as a task on a Dask cluster."""

    def __init__(self, address: str, workers: int | None) -> None:
        # With no address Dask starts a cluster and a dashboard, and for inproc:// it looks for a
        # route to a public host.
        found = _ADDRESS.fullmatch(address := str(address).strip())
        if not found or not 0 < int(found["port"]) < 2**16:
            raise InputError(f"A scheduler's address is like tcp://HOST:8786, not {address!r}.")
        self._dask: Any = import_optional("distributed", "--scheduler", '"rlctl[dask]"')
        self._address, self._limit = address.rstrip("/"), workers
        try:
            self._client = self._dask.Client(
                self._address,
                timeout=_CONNECT_SECONDS,
                set_as_default=False,
                direct_to_workers=False,
            )
        except (OSError, TypeError, RuntimeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        # It logs pages of tracebacks for a lost scheduler, which `_gone` says in a line.
        self._log = logging.getLogger("distributed.client")
        self._log.addFilter(_has_no_traceback)
        self._topic = f"rlctl-{uuid.uuid4().hex}"
        self._news: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._running: dict[str, tuple[Job, Any]] = {}
        self._client.subscribe_topic(self._topic, self._hear)
        if not self._threads():
            warn(f"The scheduler at {address} has no workers yet. The runs wait for them.")

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        self._news.put((event[1]["key"], event[1]["figures"]))

    def _threads(self) -> int:
        try:
            return sum(self._client.nthreads().values())
        except Exception:  # Dask raises a bare Exception, among others, once it has given up.
            raise self._gone() from None

    def _gone(self) -> RunError:
        return RunError(f"The scheduler at {self._address} is gone. Finished runs are kept.")

    @property
    def cores(self) -> int:
        return self._limit or max(1, self._threads())

    @property
    def has_room(self) -> bool:
        """An adaptive cluster grows with the work that it is shown, so it is shown all."""
        return self._limit is None or len(self._running) < self._limit

    def start(self, job: Job) -> None:
        if self._client.status != "running":
            raise self._gone()
        key = f"rlctl-{uuid.uuid4().hex}"
        task = pickle.dumps(_Call(run_task, *_with_sources(job), self._topic))
        future = self._client.submit(pickle.loads, task, key=key, retries=_RETRIES)
        self._running[key] = job, future
        future.add_done_callback(lambda _: self._news.put((key, None)))

    def cancel(self, job: Job) -> None:
        for key, (other, future) in self._running.items():
            if other is job:
                future.cancel()
                self._news.put((key, None))

    def events(self, timeout: float) -> list[Event]:
        events: list[Event] = []
        with suppress(queue.Empty):
            while True:
                key, figures = self._news.get(timeout=0 if events else timeout)
                if key in self._running and figures:
                    events.append((self._running[key][0], "progress", figures))
                elif key in self._running:
                    events += self._ending(*self._running.pop(key))
        if self._client.status != "running" and not events:
            raise self._gone()
        return events

    def _ending(self, job: Job, future: Any) -> list[Event]:
        try:
            answer = future.result()
        except self._dask.KilledWorker:
            return [(job, "lost", "Every worker that tried it was lost.")]
        except LostJobError as error:
            return [(job, "lost", str(error))]
        except Exception as error:
            if self._client.status != "running":
                raise self._gone() from None
            return [(job, "failed", f"On Dask, {type(error).__name__}: {error}")]
        finally:
            future.release()
        error_text = _store(job, answer["files"]) or answer["error"]
        ending = (job, "failed" if error_text else "finished", error_text)
        return [*((job, "warning", text) for text in answer["warnings"]), ending]

    def close(self) -> None:
        """The scheduler then cancels this client's tasks."""
        self._client.close()
        self._log.removeFilter(_has_no_traceback)


class _Call:
    """A call that is made by unpickling it.

    The scheduler unpickles every task, and may have no rlctl. It leaves a task's bytes alone.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


def _with_sources(job: Job) -> tuple[Job, dict[str, bytes]]:
    """The files that the job names as `file.py:Name`."""
    sources = {}

    def collect(text: str) -> str:
        file = Path(absolute(text).rpartition(":")[0])
        if file.suffix.lower() != ".py" or not file.is_file():
            return text
        sources[str(file)] = file.read_bytes()
        return absolute(text)

    return job.reworded(collect), sources


def _store(job: Job, files: Mapping[str, bytes]) -> str:
    """Put a run that came back in place of any begun here. Returns the cause if it is refused."""
    folder, files = RunFolder(job.folder), dict(files)
    if not all((job.folder / n).resolve().is_relative_to(job.folder.resolve()) for n in files):
        return "The worker sent files that lie outside the run's folder."
    if folder.config_file.name in files:
        found = tomllib.loads(files[folder.config_file.name].decode())
        text = config_text(resolve([as_started(job, found)]))
        # Names of the user's files differ where the worker had to use copies.
        wanted = {k: v for k, v in tomllib.loads(text).items() if ".py:" not in repr(v).lower()}
        if difference := first_difference(found, wanted):
            return f"The worker used {difference}. Install this version of rlctl there."
        files[folder.config_file.name] = text.encode("utf-8", "backslashreplace")
    with folder.locked():
        if folder.config_file.name in files:
            for checkpoint in (folder.best, folder.last):
                shutil.rmtree(checkpoint, ignore_errors=True)
        # Whenever this is cut short, the folder is a run that can go on, or is finished.
        order = {"rlctl.json": -2, folder.config_file.name: -1, RESULT_FILE: 2}
        for name in sorted(files, key=lambda name: order.get(name, name.endswith(".json"))):
            (job.folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(job.folder / name, files[name])
    return ""
