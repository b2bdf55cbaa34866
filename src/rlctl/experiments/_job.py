"""A job: one run, described as data that any process or machine can carry out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from rlctl._nested import map_leaves
from rlctl.runs._result import Run

LOG_FILE = "output.log"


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
    best_merit: float | None = None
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
