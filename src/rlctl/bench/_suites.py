"""The rows of the files of scores beside this one, and the choice among them."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, pip_install, suggest, warn
from rlctl._nested import merged

_MODULES = {"box2d": "Box2D", "highway": "highway_env"}  # Other extras have their module's name.


@dataclass(frozen=True)
class Row:
    """An agent on an environment. The files say what the fields mean."""

    agent: str
    env: str
    settings: dict[str, Any] = field(default_factory=dict)
    suite: str = "full"
    seeds: int = 5
    first_seed: int = 1
    episodes: int = 100
    published: str = ""
    extra: str = ""
    held_out: bool = False
    random: float | None = None
    good: float | None = None
    source: str = ""

    @property
    def is_installed(self) -> bool:
        return not self.extra or bool(find_spec(_MODULES.get(self.extra, self.extra)))

    @property
    def suites(self) -> list[str]:
        if self.suite == "defaults":
            return ["defaults", "held-out" if self.held_out else "tuning"]
        return ["quick", "full"] if self.suite == "quick" else [self.suite]


def all_rows() -> dict[str, Row]:
    return _read("scores.toml") | _read("long.toml") | _read("wide.toml") | _read("ground.toml")


def chosen_rows(names: Sequence[str], agents: Sequence[str] = ()) -> dict[str, Row]:
    """A name is a row's or a suite's. `agents`, if any are given, keeps only their rows."""
    rows = all_rows()
    suites: dict[str, list[str]] = {}
    for name, row in rows.items():
        for suite in row.suites:
            suites.setdefault(suite, []).append(name)
    for name in names:
        if name not in rows and name not in suites:
            raise InputError(f"There is no suite or row {name}. {suggest(name, [*suites, *rows])}")
    chosen = {row: rows[row] for name in names for row in suites.get(name, [name])}
    present = [row.agent for row in chosen.values()]
    for agent in agents:
        if agent not in present:
            raise InputError(f"None of these rows trains {agent}. {suggest(agent, present)}")
    return {name: row for name, row in chosen.items() if not agents or row.agent in agents}


def installed_rows(rows: dict[str, Row], required: Sequence[str] = ()) -> dict[str, Row]:
    """Warns of those that lack a package. It is an error if one is `required`, or none is left."""
    extras = {name: row.extra for name, row in rows.items() if not row.is_installed}
    if extras:
        install = pip_install(f'"rlctl[{",".join(sorted(set(extras.values())))}]"')
        lack = f"Packages are missing for {', '.join(extras)}"
        if extras.keys() & required or len(extras) == len(rows):
            raise InputError(f"{lack}. Install them with:\n  {install}")
        warn(f"{lack}, which the scores leave out. Install them with:\n  {install}")
    return {name: row for name, row in rows.items() if name not in extras}


def _read(file: str) -> dict[str, Row]:
    """A row has what the table `each` has, and the agent that begins its name, unless it says."""
    rows = tomllib.loads(Path(__file__).with_name(file).read_text("utf-8"))
    each = rows.pop("each", {})
    return {
        name: Row(**merged({"agent": name.partition("-")[0], **each}, row))
        for name, row in rows.items()
    }
