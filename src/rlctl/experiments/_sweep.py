"""Seeds times settings times environments, run side by side and ranked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, warn
from rlctl._writing import PathLike
from rlctl.experiments._checks import Checker, require_same_run
from rlctl.experiments._design import Design, design, require_count
from rlctl.experiments._former import kept_by_runs
from rlctl.experiments._job import Job, Pool
from rlctl.experiments._local import LocalPool, warm_up
from rlctl.experiments._ranking import Candidate, rank
from rlctl.experiments._scheduler import Scheduler
from rlctl.experiments._search import Search
from rlctl.experiments._sweep_folder import SweepFolder, default_path, trial_name
from rlctl.runs._folder import RunFolder
from rlctl.settings._config_text import read_config

MAX_WORKERS = 10_000


@dataclass(frozen=True)
class Sweep:
    """A finished sweep. `best`, `ranking` and `failures` are as in its folder's results.json."""

    path: Path
    best: dict[str, Any] | None
    ranking: list[dict[str, Any]]
    failures: list[dict[str, str]]

    def __fspath__(self) -> str:
        return str(self.path)


def sweep(
    agent: Any = None,
    env: Any = None,
    *,
    seeds: int = 5,
    grid: Mapping[str, Iterable[Any]] | None = None,
    ranges: Mapping[str, Sequence[Any]] | None = None,
    trials: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Sweep:
    """Train each combination in `grid` on `seeds` seeds and on `env` (one, or a list), and rank.

    With `trials`, Optuna picks that many from `grid` and from `ranges`, as {"lr": (1e-4, 1e-2)}.
    `workers` runs go at once, here or on the Dask `scheduler`. `config` and `settings` are those of
    `train`, and `seed` is the first. The same call again does only what is left.
    """
    named = {key: value for key, value in {"agent": agent, "env": env}.items() if value is not None}
    file = read_config(config) if config else {}
    asked = design(file, settings | named, seeds, grid or {}, ranges or {}, trials)
    with opened(asked, out, workers, scheduler) as sweeping:
        results = sweeping.run()
    if failures := results["failures"]:
        first = "{run}: {error}".format(**failures[0])
        warn(f"{len(failures)} of the runs failed. {first}{sweeping.hint}")
    if warning := sweeping.first_warning():
        warn(warning)
    return Sweep(sweeping.folder.path, results["best"], results["ranking"], failures)


@contextmanager
def opened(
    asked: Design, out: PathLike | None, workers: int | None, scheduler: str | None
) -> Iterator["Sweeping"]:
    """Everything that can be refused is refused before the folder is made."""
    if workers is not None:
        require_count("workers", workers, MAX_WORKERS)
    if scheduler is None:
        warm_up()
    search = Search(asked.space, asked.trials, asked.seeds[0]) if asked.trials else None
    configs, checker = asked.configs(), Checker(runs_here=scheduler is None)
    for config in configs:
        checker.build(config)
    if any(config.run.single_env for config in configs):
        if workers not in (None, 1):
            raise InputError("single_env allows one run at a time. Leave out --workers.")
        workers = 1
    path = default_path(asked, configs) if out is None else Path(out).expanduser()
    # A sweep goes on with the defaults that it began with, or its runs would not compare.
    asked = replace(asked, defaults=SweepFolder(path, asked).defaults)
    found = SweepFolder(path, asked)
    kept = kept_by_runs(found.jobs(*found.candidates()))
    sweeping = Sweeping(replace(asked, kept=kept), path, search)
    checker.check(sweeping.folder.jobs(*sweeping.candidates))
    # The pool closes first, so that its jobs have saved by the time that the lock is released.
    with closing(_pool(workers, scheduler)) as pool, RunFolder(path).locked(), closing(pool):
        sweeping.begin(pool)
        yield sweeping


def _pool(workers: int | None, scheduler: str | None) -> Pool:
    if scheduler is None:
        return LocalPool(workers)
    from rlctl.experiments._dask import DaskPool

    return DaskPool(scheduler, workers)


class Sweeping:
    """A sweep in progress, which starts what is left of its runs and ranks them all."""

    def __init__(self, asked: Design, path: Path, search: Search | None) -> None:
        self.design, self.folder, self._search = asked, SweepFolder(path, asked), search
        self.candidates = self.folder.candidates()
        self.planned = max(asked.trials or 0, len(self.candidates))

    @property
    def planned_runs(self) -> int:
        return self.planned * len(self.design.seeds) * len(self.design.envs)

    @property
    def ended(self) -> list[Job]:
        return [run.job for each in self.candidates for run in each.runs if run.is_over]

    def _hint_for_failures(self) -> str:
        """A run that failed before it had a config.toml could not build its environment."""
        failed = [run.job for each in self.candidates for run in each.runs if run.error]
        began = all(RunFolder(job.folder).config_file.exists() for job in failed)
        if began or self.scheduler.pool.cores == 1:
            return ""
        return " If only one instance of the environment can exist, add --workers 1."

    def first_warning(self) -> str:
        """Of the leading settings. That the others have not worked is what a sweep is to find."""
        results = rank(self.candidates)[0].candidate.results
        warned = [result for result in results if result.warnings]
        if not warned:
            return ""
        count = f"{len(warned)} of the {len(results)} leading runs warned"
        return f"{count}. {warned[0].path}: {warned[0].warnings[0]}"

    def begin(self, pool: Pool) -> None:
        self.scheduler = Scheduler(pool)
        for candidate in self.candidates:
            jobs = self.folder.jobs(candidate)
            candidate.runs = self.scheduler.add(jobs, run=not candidate.is_stopped)
        self.folder.describe(self.candidates)

    def run(self, *watchers: Callable[[], None]) -> dict[str, Any]:
        """Returns what it writes to results.json."""
        while True:
            if self._search:
                self._stop_the_hopeless(self._search)
                self._add_trials(self._search)
            for watch in watchers:
                watch()
            if not self.scheduler.unfinished:
                self.hint = self._hint_for_failures()
                return self.folder.write_results(rank(self.candidates))
            self.scheduler.advance()

    def _add_trials(self, search: Search) -> None:
        """As late as keeps every core busy, so that each is chosen knowing the most."""
        scheduler = self.scheduler
        while len(self.candidates) < self.planned and scheduler.unfinished < scheduler.pool.cores:
            if scheduler.unfinished and search.awaits_results(self.candidates):
                return
            point = search.propose(self.candidates)
            if point is None:
                self.planned = len(self.candidates)
                warn(f"The search ends at {self.planned} trials: it found no other settings.")
                return
            candidate = Candidate(trial_name(len(self.candidates)), point)
            for job in self.folder.jobs(candidate):
                require_same_run(job)
            self.candidates.append(candidate)
            self.folder.describe(self.candidates)
            candidate.runs = scheduler.add(self.folder.jobs(candidate))

    def _stop_the_hopeless(self, search: Search) -> None:
        finished = [each for each in self.candidates if each.state == "finished"]
        for candidate in self.candidates:
            if candidate.state == "running" and search.is_hopeless(candidate, finished):
                candidate.is_stopped = True
                self.folder.describe(self.candidates)
                for run in candidate.runs:
                    self.scheduler.cancel(run)
