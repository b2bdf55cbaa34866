"""A job: one run, described as data that any process or machine can carry out."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from rlctl._errors import InputError
from rlctl._nested import map_leaves
from rlctl._writing import write_atomically
from rlctl.runs._result import Run

FORMAT = 1
RESULT_FILE = "result.json"
LOG_FILE = "output.log"
_KEPT = {name: kind for name, kind in Run.__annotations__.items() if name != "path"}


@dataclass(frozen=True, eq=False)
class Job:
    """One run to carry out."""

    agent: str
    env: str
    seed: int
    folder: Path
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def layer(self) -> dict[str, Any]:
        return {**self.settings, "agent": self.agent, "env": self.env, "seed": self.seed}

    def reworded(self, change: Callable[[str], str]) -> "Job":
        """With `change` applied to each text that may name a file."""
        agent, env, settings = map_leaves(change, [self.agent, self.env, self.settings], str)
        return replace(self, agent=agent, env=env, settings=settings)


@dataclass
class Status:
    """How far a job has come, and its result or error once it is over."""

    job: Job
    state: Literal["waiting", "running", "finished", "failed", "cancelled"] = "waiting"
    share_done: float = 0.0
    share_evaluated: float = 0.0
    best_return: float | None = None
    result: Run | None = None
    error: str = ""

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")


# What a job reports: ("progress", fields of Status), ("warning", text), and at last one of
# ("finished", None), ("failed", cause) and ("lost", cause), which is for a process that was ended.
Event = tuple[Job, str, Any]


class Pool(Protocol):
    """A place where jobs run: this machine, or a cluster."""

    @property
    def cores(self) -> int: ...

    @property
    def has_room(self) -> bool: ...

    def start(self, job: Job) -> None: ...

    def cancel(self, job: Job) -> None: ...

    def events(self, timeout: float) -> list[Event]: ...

    def close(self) -> None: ...


def write_result(run: Run) -> None:
    stored = {"format": FORMAT} | {name: getattr(run, name) for name in _KEPT}
    write_atomically(run.path / RESULT_FILE, json.dumps(stored, indent=1).encode())


def read_result(folder: Path) -> Run | None:
    """None where the job has yet to finish. A damaged file is made again from the checkpoints."""
    try:
        stored = json.loads((folder / RESULT_FILE).read_bytes())
        if stored["format"] <= FORMAT:
            return Run(folder, **{name: kind(stored[name]) for name, kind in _KEPT.items()})
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    raise InputError(f"The run {folder} was written by a newer rlctl. Upgrade.")
