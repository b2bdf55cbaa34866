"""What `check` returns."""

from dataclasses import dataclass, field
from typing import Any

from rlctl._nested import merged

Range = tuple[float, float]


@dataclass(frozen=True)
class Finding:
    """Something to know or to mend. `fix` has the settings that deal with it."""

    kind: str
    text: str
    stops_training: bool = False
    fix: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    """One part of a seat's observation. A short vector has the ranges of each of its `items`."""

    seat: str
    name: str
    space: str
    treatment: str
    seen: Range | None
    declared: Range
    items: list[tuple[Range, Range]]  # seen, and declared


@dataclass(frozen=True)
class Rewards:
    """The rewards of single steps. `size` is the mean size of those that are not 0."""

    low: float
    high: float
    size: float
    nonzero_share: float


@dataclass(frozen=True)
class Episodes:
    """The episodes that ended. One that is not `terminated` was cut, as by a time limit."""

    count: int
    terminated: int
    shortest: int
    longest: int
    length_mean: float
    return_mean: float


@dataclass(frozen=True)
class Figure:
    """A number from `info`: how an episode's steps are summed up, and the mean over episodes."""

    kind: str
    mean: float


@dataclass
class Check:
    """What random actions have shown of an environment. None stands for what was not found out."""

    env: str
    settings: dict[str, Any] = field(default_factory=dict)  # those that were given
    can_train: bool = False
    agent: str | None = None
    reason: str = ""  # for that agent
    problems: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    fixes: dict[str, Any] = field(default_factory=dict)  # settings to add, for `train`
    num_envs: int = 1
    observations: list[Part] = field(default_factory=list)
    actions: dict[str, str] = field(default_factory=dict)  # each seat's space
    legal_share: float | None = None  # of the actions, where there are masks
    steps: int = 0
    rewards: Rewards | None = None
    episodes: Episodes | None = None
    info: dict[str, Figure] = field(default_factory=dict)
    step_seconds: float | None = None
    reset_seconds: float | None = None
    seeding: str | None = None  # works, deterministic, repeats, carries state, or does not repeat
    instances: str | None = None  # independent, none seen, only one, shared, or closed together

    def add_problem(self, finding: Finding) -> None:
        self.problems.append(finding)
        self.fixes = merged(self.fixes, finding.fix)

    def __str__(self) -> str:
        from rlctl.checking._text import check_text

        return check_text(self)
