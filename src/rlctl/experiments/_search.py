"""Trials: Optuna proposes settings, and those that fall far behind are stopped."""

import functools
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from rlctl._errors import import_optional
from rlctl.experiments._job import Status
from rlctl.experiments._ranking import Candidate, rank
from rlctl.experiments._records import read_rows
from rlctl.experiments._space import Range, Space
from rlctl.runs._result import merit

_ATTEMPTS_AT_A_NEW_POINT = 200
_PEERS_NEEDED = 4
_SHARE_OF_STEPS_NEEDED = 0.3
_HOPELESS_BELOW = 0.25


class Search:
    """The chooser of a sweep's next trial, and of the trials to stop early.

    It keeps no state: the study is built anew from the trials, whose normalised scores move.
    """

    def __init__(self, space: Space, trials: int, seed: int) -> None:
        self._optuna: Any = import_optional("optuna", "--trials", '"rlctl[search]"')
        self._space, self._seed = space, seed
        self._random_trials = min(10, max(_PEERS_NEEDED, trials // 3))
        self._most_random_trials = max(self._random_trials, trials // 2)
        self._evaluations = functools.cache(_evaluations)
        kinds = self._optuna.distributions
        # Choices go by their place in the list, because Optuna takes no list or table as one.
        self._distributions = {
            name: kinds.CategoricalDistribution(range(len(values)))
            for name, values in space.choices.items()
        }
        for name, each in space.ranges.items():
            kind = kinds.IntDistribution if _is_whole(each) else kinds.FloatDistribution
            self._distributions[name] = kind(each.low, each.high, log=each.log)

    def awaits_results(self, earlier: Sequence[Candidate]) -> bool:
        """Whether a proposal would be one random draw too many, for want of trials that are over.

        TPE counts only those, so with a core for each trial it would never be used.
        """
        over = sum(candidate.state in ("finished", "failed", "stopped") for candidate in earlier)
        return over < self._random_trials and len(earlier) >= self._most_random_trials

    def propose(self, earlier: Sequence[Candidate]) -> dict[str, Any] | None:
        """None once every point has been tried."""
        optuna, tried = self._optuna, [candidate.point for candidate in earlier]
        seed = (self._seed * 1_000_003 + len(earlier)) % 2**32
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
                study = self._study(earlier, seed)
                for _ in range(_ATTEMPTS_AT_A_NEW_POINT):
                    point = self._point(study.ask(self._distributions).params)
                    if point not in tried:
                        return point
                    study.sampler = optuna.samplers.RandomSampler(seed := (seed + 1) % 2**32)
        finally:
            optuna.logging.set_verbosity(verbosity)
        untried = (point for point in self._space.grid() if point not in tried)
        return None if self._space.ranges else next(untried, None)

    def _study(self, earlier: Sequence[Candidate], seed: int) -> Any:
        optuna, states = self._optuna, self._optuna.trial.TrialState
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=self._random_trials, multivariate=True, constant_liar=True
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        scores = {standing.candidate: standing.merit for standing in rank(earlier)}
        for candidate in earlier:
            places = {
                name: values.index(candidate.point[name])
                for name, values in self._space.choices.items()
            }
            # Optuna ignores a failed trial, and steers away from a pruned one.
            state = {"finished": states.COMPLETE, "failed": states.PRUNED, "stopped": states.PRUNED}
            is_blank = candidate.state == "finished" and scores[candidate] is None
            reached = "failed" if is_blank else candidate.state
            trial = optuna.trial.create_trial(
                state=state.get(reached, states.RUNNING),
                value=scores[candidate] if reached == "finished" else None,
                params=candidate.point | places,
                distributions=self._distributions,
            )
            study.add_trial(trial)
        return study

    def _point(self, drawn: dict[str, Any]) -> dict[str, Any]:
        point = {name: _rounded(drawn[name], each) for name, each in self._space.ranges.items()}
        return point | {name: values[drawn[name]] for name, values in self._space.choices.items()}

    def is_hopeless(self, candidate: Candidate, peers: Sequence[Candidate]) -> bool:
        """Whether its runs, on average, beat under a quarter of the finished `peers`' runs.

        A run's best evaluation is compared with theirs in the same environment, after the same
        share of the steps. Places, unlike returns, can be averaged over environments.
        """
        if len(peers) < _PEERS_NEEDED:
            return False
        places = [self._place(run, peers) for run in candidate.runs]
        known = [place for place in places if place is not None]
        # One unlucky seed must not end a trial that has others.
        needed = min(len(places), max(2, len({run.job.env for run in candidate.runs})))
        return len(known) >= needed and fmean(known) < _HOPELESS_BELOW

    def _place(self, run: Status, peers: Sequence[Candidate]) -> float | None:
        share = 1.0 if run.result else run.share_evaluated
        own = self._best_by(run, share) if run.result else run.best_merit
        if own is None or share < _SHARE_OF_STEPS_NEEDED - 1e-3:
            return None
        rivals = [other for peer in peers for other in peer.runs if other.job.env == run.job.env]
        bests = [best for other in rivals if (best := self._best_by(other, share)) is not None]
        return fmean((own > best) + (own == best) / 2 for best in bests) if bests else None

    def _best_by(self, run: Status, share: float) -> float | None:
        evaluations = self._evaluations(
            run.job.folder, run.result.best_by if run.result else "return"
        )
        return max((value for at, value in evaluations if at <= share + 1e-3), default=None)


def _evaluations(folder: Path, by: str) -> list[tuple[float, float]]:
    """Of a finished run: the share of its steps, and the merit."""
    rows = read_rows(folder, ["eval"])
    merits = (merit(by, row["return_mean"], row.get("info")) for row in rows)
    pairs = zip((row["step"] / rows[-1]["step"] for row in rows), merits, strict=True)
    return [(share, value) for share, value in pairs if not math.isnan(value)]


def _is_whole(ends: Range) -> bool:
    return isinstance(ends.low, int) and isinstance(ends.high, int)


def _rounded(value: float, ends: Range) -> float:
    """To three digits, or more where the range is narrow: enough to search, and few to read."""
    if _is_whole(ends):
        return value
    digits = 3
    while abs(value) * 10 ** (1 - digits) > (ends.high - ends.low) / 100 and digits < 17:
        digits += 1
    return min(max(float(f"{value:.{digits}g}"), ends.low), ends.high)
