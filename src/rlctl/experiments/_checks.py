"""Refuses, before anything is created, the jobs that could not start."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rlctl._errors import InputError
from rlctl.engine._engine import Engine
from rlctl.envs import Seat, open_world
from rlctl.experiments._job import Job
from rlctl.runs._building import build_team, choose_device
from rlctl.runs._config import Config, resolve
from rlctl.runs._config_text import config_text
from rlctl.runs._folder import RunFolder
from rlctl.training._metrics import tensorboard_writer_class


class Checker:
    """Builds each environment once, and each agent once for it, whatever the number of seeds."""

    def __init__(self, runs_here: bool = True) -> None:
        self._runs_here = runs_here
        self._seats: dict[str, Mapping[str, Seat]] = {}
        self._built: set[str] = set()

    def check(self, jobs: Iterable[Job]) -> None:
        configs = {job: resolve([job.layer]) for job in jobs}
        for job, config in configs.items():
            folder, text = RunFolder(job.folder), config_text(config)
            if not folder.config_file.exists():
                folder.require_free()
                self.build(config)
                continue
            stored, wanted = _stored(folder.config_file), tomllib.loads(text)
            # A setting that is newer than the run has its default there.
            for name, setting in config.schema.items():
                if config.values[name] == setting.default:
                    stored.setdefault(name, wanted[name])
            if difference := first_difference(stored, wanted):
                raise InputError(
                    f"{job.folder} holds a run with {difference}. Choose another folder."
                )

    def build(self, config: Config) -> None:
        values, place = repr(config.values | {"seed": 0}), repr(config.source)
        if values in self._built:
            return
        if place not in self._seats:
            with open_world(config.source, seed=config.run.seed) as world:
                self._seats[place] = world.seats
        if self._runs_here:
            choose_device(config, self._seats[place])
            if config.run.tensorboard:
                tensorboard_writer_class()
        build_team(config, self._seats[place], Engine("eager"), config.run.num_envs)
        self._built.add(values)


def former_defaults(jobs: Iterable[Job]) -> dict[str, dict[str, Any]]:
    """By environment, the defaults and presets that have changed since its runs began."""
    found: dict[str, dict[str, Any]] = {}
    for job in jobs:
        file = RunFolder(job.folder).config_file
        if job.env not in found and file.exists():
            found[job.env] = _former_defaults(job, _stored(file))
    return found


def _former_defaults(job: Job, stored: Mapping[str, Any]) -> dict[str, Any]:
    """One at a time, since each can mend or move those that are derived from it."""
    kept: dict[str, Any] = {}
    while True:
        wanted = tomllib.loads(config_text(resolve([kept | job.layer])))
        free = [name for name in wanted if name in stored and name not in kept | job.layer]
        name = next((name for name in free if stored[name] != wanted[name]), None)
        if name is None:
            return kept
        kept[name] = stored[name]


def first_difference(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    for name, value in wanted.items():
        other = found.get(name)
        if other != value and repr(other) != repr(value):  # NaN differs from itself
            return f"{name} = {other!r}, not {value!r}"
    return ""


def _stored(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{file} is damaged: {error}") from None
