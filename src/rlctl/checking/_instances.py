"""Runs a second instance beside the first, as evaluation does during training."""

from contextlib import suppress
from typing import Any

from rlctl.checking._driver import Driver
from rlctl.checking._failures import FAILURES, described, patience
from rlctl.checking._replays import Replays
from rlctl.checking._report import Finding
from rlctl.envs import EnvRecipe, GlobalRandomKept, Source, open_source

LEAST_PATIENCE = 5.0
_ADVICE = "With single_env=true, rlctl builds only one, and evaluates between its episodes."


def try_second_instance(
    replays: Replays, recipe: EnvRecipe, listed: Any, seed: int, expected_seconds: float
) -> tuple[str, Finding | None]:
    """What `Check.instances` says, and the problem if there is one."""
    # One that waits for a port or a lock would wait for ever.
    seconds = LEAST_PATIENCE + 3 * expected_seconds
    outcome = _attempt(replays, recipe, listed, seed, seconds)
    if outcome and not replays.repeats and not outcome[2]:  # Chance seldom strikes twice.
        outcome = _attempt(replays, recipe, listed, seed, seconds)
    if outcome is None:
        return "independent" if replays.repeats else "none seen", None
    verdict, what, error = outcome
    text = "\n".join(filter(None, [what, error, _ADVICE]))
    return verdict, Finding("instances", text, fix={"single_env": True})


def _attempt(
    replays: Replays, recipe: EnvRecipe, listed: Any, seed: int, seconds: float
) -> tuple[str, str, str] | None:
    # Training keeps `random` and `np.random` apart for the two, so drawing from them is no fault.
    try:
        with GlobalRandomKept(), patience(seconds):
            source = open_source(recipe, seed=seed, evaluation=True)
    except FAILURES as error:
        return "only one", "A second instance cannot be built beside the first.", described(error)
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
        return "closed together", "Closing one instance breaks another that is in use.", failure
    what = "Instances share one simulator: stepping one changes what the other does."
    return "shared", "Two instances cannot be used side by side." if failure else what, failure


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
