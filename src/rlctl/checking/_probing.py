"""The experiments on an open environment, within a budget of time, the most telling first."""

from statistics import median
from time import perf_counter

from rlctl._layout import time_text
from rlctl.checking._driver import Driver
from rlctl.checking._failures import FAILURES, described, patience
from rlctl.checking._gymnasium import gymnasium_notes
from rlctl.checking._instances import LEAST_PATIENCE, try_second_instance
from rlctl.checking._replays import Replays, keeps_to_a_clock
from rlctl.checking._report import Check, Finding
from rlctl.envs import open_source
from rlctl.settings._config import Config

SECONDS = 5.0
_OTHER_SEEDS = 3
_RESETS_OF_GYMNASIUM = 6
_COST = " Training works, but a run cannot be repeated or resumed exactly."
_UNSEEDED = (
    "Call super().reset(seed=seed), and draw from self.np_random or pass the seed on to the "
    "simulator."
)
_CARRIED = "Set everything that step() changes again in reset(), and seed any generator there."


class Probes:
    """Finds out whether episodes repeat, and whether the environment minds a pause or a twin."""

    def __init__(self, report: Check, config: Config, replays: Replays, build_seconds: float):
        self._report, self._config, self._replays = report, config, replays
        self._driver, self._build_seconds = replays.driver, build_seconds
        self._listed = getattr(config.agent, "actions", ())
        self._deadline = perf_counter() + SECONDS
        self._replay_seconds = 0.0

    def while_open(self) -> None:
        report, replays, run = self._report, self._replays, self._config.run
        began = perf_counter()
        replays.measure_noise()
        self._replay_seconds = perf_counter() - began
        if self._affords(self._replay_seconds):
            replays.measure_noise()
        report.seeding = self._effect_of_seeds() if replays.repeats else "does not repeat"
        if not run.train_between_episodes and self._affords(15 * median(self._driver.step_times)):
            self._try_pausing()
        if self._affords(_RESETS_OF_GYMNASIUM * median(self._driver.reset_times)):
            report.notes += gymnasium_notes(self._driver.env, replays.repeats)
        if not run.single_env:  # last, since it may leave the first instance broken
            expected = self._build_seconds + 2 * self._replay_seconds
            report.instances, problem = try_second_instance(
                replays, self._config.recipe, self._listed, run.seed, expected
            )
            if problem:
                report.add_problem(problem)

    def once_closed(self) -> None:
        """Only a new instance can tell state that is carried over from chance with no seed."""
        if self._replays.repeats:
            return
        text = "The same seed and actions gave another episode."
        match self._new_instance_repeats():
            case True:
                self._report.seeding = "carries state"
                text = (
                    "State carries over a reset: a new instance repeats an episode, and a used "
                    f"one does not.{_COST} {_CARRIED}"
                )
            case False:
                text += f"{_COST} {_UNSEEDED} If it is a real machine, leave it so."
            case None:
                text += f"{_COST} {_UNSEEDED} Or state carries over a reset. {_CARRIED}"
        self._report.add_problem(Finding("seeding", text))

    def _affords(self, seconds: float) -> bool:
        return perf_counter() + seconds < self._deadline

    def _effect_of_seeds(self) -> str:
        for episode in range(1, _OTHER_SEEDS + 1):
            if not self._affords(self._replay_seconds):
                return "repeats" if episode == 1 else "deterministic"
            if self._replays.first_departure(self._replays.play(episode)) is not None:
                return "works"
        return "deterministic"

    def _try_pausing(self) -> None:
        period = time_text(median(self._driver.step_times))
        if keeps_to_a_clock(self._driver):
            text = (
                f"The environment keeps to a clock, with a step every {period}, so it goes on "
                "while the agent learns. With train_between_episodes=true, updates wait for an "
                "episode's end."
            )
            fix = {"train_between_episodes": True}
            self._report.add_problem(Finding("real time", text, fix=fix))

    def _new_instance_repeats(self) -> bool | None:
        run, expected = self._config.run, self._build_seconds + self._replay_seconds
        if run.single_env or not self._affords(expected):
            return None
        try:
            with (
                patience(LEAST_PATIENCE + 3 * expected),
                open_source(self._config.recipe, seed=run.seed) as source,
            ):
                return self._replays.is_opening_of(Driver(source, self._listed))
        except FAILURES:
            return None


def replay_failure(error: BaseException, has_reset_before: bool) -> Finding:
    """Training resets an episode that is under way only where evaluation cuts it off."""
    when = "when an episode was begun before the last had ended" if has_reset_before else ""
    text = f"The environment failed {when or 'after a second reset'}.\n{described(error)}"
    return Finding("error", text, stops_training=not has_reset_before)
