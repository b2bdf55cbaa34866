"""Plays the opening steps again, to see what changes them: a seed, the past, another instance."""

import time
from collections.abc import Callable, Sequence
from statistics import median

import numpy as np

from rlctl.checking._driver import Driver, Frame

_TIMES_THE_NOISE = 8
_SLOWEST_UNPACED = 0.002


class Replays:
    """The opening steps as a new instance gave them, and how far replays stray from them."""

    def __init__(self, driver: Driver, opening: Sequence[Frame]) -> None:
        self.driver, self.opening = driver, np.array(opening)
        self._noise = np.zeros(self.opening.shape[1])

    @property
    def repeats(self) -> bool:
        return not self._noise.any()

    def measure_noise(self) -> None:
        frames = self.play()
        strayed = np.abs(frames - self.opening) * ~_close(frames, self.opening)
        self._noise = np.maximum(self._noise, strayed.max(axis=0))

    def play(self, episode: int = 0, before: Callable[[int], None] | None = None) -> Frame:
        self.driver.restart(episode)
        frames = []
        for index in range(len(self.opening)):
            if before:
                before(index)
            frames.append(self.driver.frame(self.driver.step()))
        return np.array(frames)

    def first_departure(self, frames: Frame) -> int | None:
        """The first step that differs from the opening's by far more than replays do anyway."""
        is_far = np.abs(frames - self.opening) > _TIMES_THE_NOISE * self._noise
        steps = np.flatnonzero((is_far & ~_close(frames, self.opening)).any(axis=1))
        return int(steps[0]) if len(steps) else None

    def is_opening_of(self, other: Driver) -> bool:
        frames = np.array([other.frame(other.step()) for _ in self.opening])
        return frames.shape == self.opening.shape and bool(_close(frames, self.opening).all())


def keeps_to_a_clock(driver: Driver) -> bool:
    """Whether a step returns sooner after a pause: then time passes while the agent is busy."""
    usual = median(driver.step_times)
    if usual < _SLOWEST_UNPACED:
        return False
    driver.restart()
    for _ in range(5):
        driver.step()  # in turns, so that a busy machine slows both kinds alike
        time.sleep(usual)
        driver.step()
    prompt, paused = (median(driver.step_times[start::2]) for start in (-10, -9))
    return prompt > usual / 2 and paused < usual / 4


def _close(ours: Frame, theirs: Frame) -> np.ndarray:
    """As Gymnasium's checker does, this allows for rounding in a simulator's threads."""
    return np.isclose(ours, theirs, rtol=1e-5, atol=1e-9)
