"""Runs a second instance beside the first, as evaluation does during training."""

from contextlib import suppress
from typing import Any, NamedTuple

from rlctl.checking._driver import Driver
from rlctl.checking._failures import FAILURES, described, patience
from rlctl.checking._replays import Replays
from rlctl.checking._report import Finding
from rlctl.envs import EnvRecipe, GlobalRandomKept, Source, open_source

LEAST_PATIENCE = 5.0
_ADVICE = "With single_env=true, rlctl builds only one, and evaluates between its episodes."


class _Clash(NamedTuple):
    """How two instances got in each other's way."""

    verdict: str
    text: str
    error: str


def try_second_instance(
    replays: Replays, recipe: EnvRecipe, listed: Any, seed: int, expected_seconds: float
) -> tuple[str, Finding | None]:
    """What `Check.instances` says, and the problem if there is one."""
    # One that waits for a port or a lock would wait for ever.
    seconds = LEAST_PATIENCE + 3 * expected_seconds
    outcome = _attempt(replays, recipe, listed, seed, seconds)
    # A rare event with no seed looks like a disturbance, but seldom comes twice.
    if outcome and not outcome.error and not _attempt(replays, recipe, listed, seed, seconds):
        return "none seen", None
    if outcome is None:
        return "independent" if replays.repeats else "none seen", None
    text = "\n".join(filter(None, [outcome.text, outcome.error, _ADVICE]))
    return outcome.verdict, Finding("instances", text, fix={"single_env": True})


def _attempt(
    replays: Replays, recipe: EnvRecipe, listed: Any, seed: int, seconds: float
) -> _Clash | None:
    # Training keeps `random` and `np.random` apart for the two, so drawing from them is no fault.
    try:
        with GlobalRandomKept(), patience(seconds):
            source = open_source(recipe, seed=seed, evaluation=True)
    except FAILURES as error:
        what = "A second instance cannot be built beside the first."
        return _Clash("only one", what, described(error))
    second = _Second(source, listed, closes_at=max(2 * len(replays.opening) // 3, 2))
    failure, departure = "", None
    try:
        with patience(seconds):
            departure = replays.first_departure(replays.play(before=second.act))
    except FAILURES as error:
        failure = described(error)
    by_closing = second.is_closed and (departure is None or departure >= second.closes_at)
    with suppress(*FAILURES), patience(seconds):
        second.close()
    if not failure and departure is None:
        return None
    if by_closing:
        return _Clash("closed together", "Closing one instance breaks another in use.", failure)
    what = "Instances share one simulator: stepping one changes what the other does."
    return _Clash("shared", "Two instances cannot run side by side." if failure else what, failure)


class _Second:
    """An instance that steps between the first one's steps, and is closed before they end."""

    def __init__(self, source: Source, listed: Any, closes_at: int) -> None:
        self._driver, self.closes_at = Driver(source, listed, seed=1), closes_at
        self.is_closed = False

    def act(self, index: int) -> None:
        if index < self.closes_at:
            with GlobalRandomKept():
                self._driver.step()
        else:
            self.close()

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            with GlobalRandomKept(), self._driver.source:
                pass
