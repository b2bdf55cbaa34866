"""A job as a Dask task: files in, a process of its own on the worker's machine, files out."""

import multiprocessing
import tempfile
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlctl.experiments._job import Job
from rlctl.experiments._local import LocalPool

MAX_LAST_BYTES = 64 << 20
_SECONDS_BETWEEN_REPORTS = 1.0


class LostJobError(Exception):
    """The loss of a job's process, raised so that Dask runs the job again."""


def run_task(job: Job, sources: Mapping[str, bytes], topic: str) -> dict[str, Any]:
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()
    multiprocessing.current_process().daemon = False  # A nanny makes it one, which bars children.
    warned: set[str] = set()
    figures: dict[str, float] = {}
    reported = 0.0
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        job = _moved(job, sources, Path(scratch))
        with closing(LocalPool(1)) as pool:
            pool.start(job)
            # Dask cannot stop a running task. It marks one that its client no longer wants.
            while getattr(worker.state.tasks.get(key), "state", "cancelled") != "cancelled":
                for _, kind, content in pool.events(0.25):
                    if kind == "lost":
                        raise LostJobError(content)
                    if kind == "warning":
                        warned.add(content)
                    elif kind == "progress":
                        figures = content
                    else:
                        return {"error": content, "warnings": warned, "files": _files(job.folder)}
                if figures and time.monotonic() - reported >= _SECONDS_BETWEEN_REPORTS:
                    worker.log_event(topic, {"key": key, "figures": figures})
                    reported = time.monotonic()
    raise LostJobError("It was cancelled.")


def _moved(job: Job, sources: Mapping[str, bytes], scratch: Path) -> Job:
    """A file that this machine has too is used where it is, beside what it imports."""
    copies, folders = {}, list(dict.fromkeys(str(Path(name).parent) for name in sources))
    for name, content in sources.items():
        path = Path(name)
        if not (path.is_file() and path.read_bytes() == content):
            copy = scratch / f"code-{folders.index(str(path.parent))}" / path.name
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(content)
            copies[name] = str(copy)

    def move(text: str) -> str:
        file, _, name = text.rpartition(":")
        return f"{copies[file]}:{name}" if file in copies else text

    return replace(job.reworded(move), folder=scratch / "run")


def _files(folder: Path) -> dict[str, bytes]:
    """`last` holds the replay buffer, and stays behind if that is large."""
    files = [path for path in folder.rglob("[!.]*") if path.is_file()]
    last = [path for path in files if path.parent == folder / "last"]
    if sum(path.stat().st_size for path in last) > MAX_LAST_BYTES:
        files = [path for path in files if path not in last]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
