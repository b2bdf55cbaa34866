"""Schedules and noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlctl import _core
from rlctl.acting._actions import ActionList
from rlctl.engine._shared import Shared
from rlctl.learning._settings import EpsilonSettings, NoiseSettings


@dataclass
class Clock:
    """The steps of a run, which the agents of a team share."""

    steps: int = 0


def linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress if progress < 1 else end


class EpsilonGreedy:
    """`epsilon_repeat` holds a random action for a heavy-tailed time (Dabney et al., 2021)."""

    def __init__(
        self,
        settings: EpsilonSettings,
        actions: ActionList,
        random: np.random.Generator,
        streams: int,
    ) -> None:
        self._settings, self._actions, self._random = settings, actions, random
        self._uniform = _core.uniform_drawer(random)
        self._held = [[0, 0] for _ in range(streams)]  # an action, and the steps left of it

    def epsilon(self, steps: int, episodes: int) -> float:
        settings = self._settings
        if settings.epsilon_episodes:
            progress = episodes / settings.epsilon_episodes
        else:
            progress = steps / settings.epsilon_steps
        if progress >= 1:  # most steps
            return settings.epsilon_end
        return linear(settings.epsilon_start, settings.epsilon_end, progress)

    def reset(self, stream: int) -> None:
        self._held[stream][1] = 0

    def explore(self, epsilon: float, mask: Any, stream: int) -> int | None:
        """A random action, or None where the greedy one is due."""
        held = self._held[stream]
        if held[1] and (mask is None or mask[held[0]]):
            held[1] -= 1
            return held[0]
        if self._uniform() >= epsilon:
            return None
        action = self._actions.random(self._random, mask)
        if self._settings.epsilon_repeat > 1:
            length = int(1 / (1 - self._uniform()))
            held[:] = action, min(length, self._settings.epsilon_repeat) - 1
        return action

    def state_dict(self) -> dict[str, Any]:
        return {"held": self._held}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._held = state["held"]


class ActionNoise:
    """Gaussian noise, or Ornstein-Uhlenbeck: x <- (1 - theta) x + sigma N(0, 1)."""

    def __init__(
        self, settings: NoiseSettings, size: int, random: np.random.Generator, streams: int
    ) -> None:
        self._settings, self._random = settings, random
        self._kept = 1 - settings.noise_theta if settings.noise == "ou" else 0
        self._levels = np.zeros((streams, size), np.float32)

    def reset(self, stream: int) -> None:
        self._levels[stream] = 0

    def draw(self, stream: int) -> NDArray[np.float32]:
        noise = self._random.standard_normal(self._levels.shape[1], dtype=np.float32)
        noise *= self._settings.noise_sigma
        if self._kept:
            noise += self._kept * self._levels[stream]
            self._levels[stream] = noise
        return noise

    def perturb(self, action: NDArray[np.float32], steps: int, stream: int) -> NDArray[np.float32]:
        settings, limit = self._settings, self._settings.action_scale
        factor = linear(settings.noise_start, settings.noise_end, steps / settings.noise_steps)
        return np.minimum(np.maximum(action + factor * limit * self.draw(stream), -limit), limit)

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
        self._random.standard_normal(dtype=np.float32, out=self._shared.array)
        self._shared.upload()
