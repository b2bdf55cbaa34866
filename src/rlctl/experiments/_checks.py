"""Refuses, before anything is created, the jobs that could not start."""

from collections.abc import Iterable, Mapping
from typing import Any

from rlctl._errors import InputError
from rlctl.engine._engine import Engine
from rlctl.envs import Seat, open_source
from rlctl.envs._goals import Goals
from rlctl.experiments._former import as_started, stored_settings
from rlctl.experiments._job import Job
from rlctl.runs._building import build_roster, choose_device
from rlctl.runs._folder import RunFolder
from rlctl.settings._config import Config, resolve
from rlctl.settings._config_text import config_text, parse_config
from rlctl.training._metrics import tensorboard_writer_class


class Checker:
    """Builds each environment once, and each agent once for it, whatever the number of seeds."""

    def __init__(self, runs_here: bool = True) -> None:
        self._runs_here = runs_here
        self._seats: dict[str, Mapping[str, Seat]] = {}
        self._goals: dict[str, Goals | None] = {}
        self._built: set[str] = set()

    def check(self, jobs: Iterable[Job]) -> None:
        configs = {job: resolve([job.layer]) for job in jobs}
        for job, config in configs.items():
            folder = RunFolder(job.folder)
            if folder.config_file.exists():
                require_same_run(job)
            else:
                folder.require_free()
                self.build(config)

    def build(self, config: Config) -> None:
        values, place = repr(config.values | {"seed": 0}), repr(config.recipe)
        if values in self._built:
            return
        if place not in self._seats:
            with open_source(config.recipe, seed=config.run.seed) as source:
                self._seats[place], self._goals[place] = source.seats, source.goals
        if self._runs_here:
            choose_device(config, self._seats[place])
            if config.run.tensorboard:
                tensorboard_writer_class()
        seats, goals = self._seats[place], self._goals[place]
        build_roster(config, seats, Engine("eager"), config.run.num_envs, goals=goals)
        self._built.add(values)


def require_same_run(job: Job) -> None:
    """A run in its folder has the job's settings, and so names no code that the user did not."""
    if not RunFolder(job.folder).config_file.exists():
        return
    stored = stored_settings(job)
    wanted = parse_config(config_text(resolve([as_started(job, stored)])))
    if difference := first_difference(stored, wanted):
        raise InputError(f"{job.folder} holds a run with {difference}. Choose another folder.")


def first_difference(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    for name, value in wanted.items():
        other = found.get(name)
        if other != value and repr(other) != repr(value):  # NaN differs from itself
            return f"{name} = {other!r}, not {value!r}"
    return ""
