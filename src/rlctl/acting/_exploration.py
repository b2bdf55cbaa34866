"""Ways to explore, each for many environments at once, and the schedules that fade them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlctl import _core
from rlctl._declaring import setting, share_of_steps
from rlctl.engine._shared import Shared
from rlctl.envs import Step


def linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress if progress < 1 else end


@dataclass(frozen=True)
class EpsilonSettings:
    """The settings of `EpsilonGreedy`."""

    epsilon_start: float = setting(1.0, "The first chance of a random action", low=0, high=1)
    epsilon_end: float = setting(0.02, "The last", low=0, high=1)
    epsilon_steps: int = setting(1, "Steps between the two", low=1, derive=share_of_steps(0.2))
    epsilon_episodes: int = setting(0, "Or episodes between the two, if above 0", low=0)
    epsilon_repeat: int = setting(1, "A random action is held for up to so many steps", low=1)


class EpsilonGreedy:
    """Takes a random legal action with the chance epsilon, and otherwise the greedy one.

    `epsilon_repeat` holds a random action for a heavy-tailed time (Dabney et al., 2021).
    """

    def __init__(
        self, settings: EpsilonSettings, count: int, random: np.random.Generator, num_envs: int
    ) -> None:
        self._settings = settings
        self._held = np.zeros((num_envs, 2), np.int64)  # an action, and the steps left of it
        self._choose = _core.epsilon_chooser(random, count, self._held, settings.epsilon_repeat)

    def epsilon(self, steps: int, episodes: int) -> float:
        settings = self._settings
        if settings.epsilon_episodes:
            progress = episodes / settings.epsilon_episodes
        else:
            progress = steps / settings.epsilon_steps
        if progress >= 1:  # most steps
            return settings.epsilon_end
        return linear(settings.epsilon_start, settings.epsilon_end, progress)

    def choose(self, epsilon: float, step: Step, greedy: Callable[[], Any]) -> NDArray[np.int64]:
        """An action for each row. `greedy` gives them all, and is called only if one is needed."""
        if step.first:
            self._held[step.first, 1] = 0
        return self._choose(epsilon, step.rows, step.mask, greedy)

    def state_dict(self) -> dict[str, Any]:
        return {"held": self._held.tolist()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._held[...] = state["held"]


class EpsilonByChoice(EpsilonGreedy):
    """The same for each choice of an action by itself, so that most stay greedy."""

    def __init__(
        self, settings: EpsilonSettings, actions: Any, random: np.random.Generator, num_envs: int
    ) -> None:
        self._settings, self._firsts = settings, actions._firsts
        self._held = np.zeros((num_envs * actions.choices, 2), np.int64)
        self._choosers = []
        choice = 0
        for count, size in actions._groups:
            choose = _core.epsilon_chooser(random, size, self._held, settings.epsilon_repeat)
            flags = slice(first := self._firsts[choice], first + count * size)
            self._choosers.append(
                (choose, np.arange(choice, choice := choice + count), flags, size)
            )

    def choose(self, epsilon: float, step: Step, greedy: Callable[[], Any]) -> NDArray[np.int64]:
        firsts, rows = self._firsts, step.rows[:, None]
        if step.first:
            self._held.reshape(-1, len(firsts), 2)[step.first, :, 1] = 0
        chosen = greedy() - firsts if epsilon < 1 else np.zeros((len(rows), len(firsts)), np.int64)
        for choose, columns, flags, size in self._choosers:
            mask = None if step.mask is None else step.mask[:, flags].reshape(-1, size)
            places, best = rows * len(firsts) + columns, chosen.take(columns, 1).ravel
            chosen[:, columns] = choose(epsilon, places.ravel(), mask, best).reshape(places.shape)
        return chosen + firsts


@dataclass(frozen=True)
class NoiseSettings:
    """The settings of `ActionNoise`."""

    action_scale: float = setting(1.0, "The share of the range that is used", above=0, high=1)
    noise: str = setting("gaussian", "Or Ornstein-Uhlenbeck", choices=("gaussian", "ou"))
    noise_sigma: float = setting(0.2, "Its deviation, where the range used is -1 to 1", low=0)
    noise_theta: float = setting(0.15, "How fast ou noise returns to 0", low=0, high=1)
    noise_start: float = setting(1.0, "The first factor on the noise", low=0)
    noise_end: float = setting(1.0, "The last", low=0)
    noise_steps: int = setting(1, "Steps between the two", low=1, derive=share_of_steps(1))


class ActionNoise:
    """Gaussian noise, or Ornstein-Uhlenbeck: x <- (1 - theta) x + sigma N(0, 1)."""

    def __init__(
        self, settings: NoiseSettings, size: int, random: np.random.Generator, num_envs: int
    ) -> None:
        self._settings, self._random = settings, random
        self._kept = 1 - settings.noise_theta if settings.noise == "ou" else 0
        self._levels = np.zeros((num_envs, size), np.float32)

    def reset(self, row: int) -> None:
        self._levels[row] = 0

    def draw(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        noise = self._random.standard_normal((len(rows), self._levels.shape[1]), np.float32)
        noise *= self._settings.noise_sigma
        if self._kept:
            noise += self._kept * self._levels[rows]
            self._levels[rows] = noise
        return noise

    def perturb(self, actions: Any, steps: int, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        settings, limit = self._settings, self._settings.action_scale
        factor = linear(settings.noise_start, settings.noise_end, steps / settings.noise_steps)
        return _core.perturbed(actions, self.draw(rows), factor * limit, limit)

    def state_dict(self) -> dict[str, Any]:
        return {"levels": self._levels}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._levels[...] = state["levels"]


class Normals:
    """Standard normal draws for a recorded function to read, from the agent's own stream."""

    def __init__(
        self, shape: tuple[int, ...], random: np.random.Generator, device: torch.device
    ) -> None:
        self._shared, self._random = Shared.zeros(shape, device), random
        self.tensor = self._shared.tensor

    def draw(self) -> None:
        self._random.standard_normal(None, self._shared.array.dtype, self._shared.array)
        if self._shared.apart:
            self._shared.upload()
