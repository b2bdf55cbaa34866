"""The random actions before the first update, held for as long as the environment is slow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl.acting._actions import ActionRange
from rlctl.acting._parts import ActionParts
from rlctl.envs import Step


class WarmUp:
    """Holds each action for a heavy-tailed time (Dabney et al., 2021), within the `pace`.

    Actions that change at each step cancel out in a slow system, such as a car in a valley.
    Actions that are held throw a quick one, such as a legged robot, on its back.
    """

    def __init__(
        self,
        actions: ActionRange | ActionParts,
        random: np.random.Generator,
        num_envs: int,
        most: int,
    ) -> None:
        self._actions, self._random, self._most = actions, random, most
        self._held = np.zeros((num_envs, actions.size), np.float32)
        self._left = [0] * num_envs

    def choose(self, pace: int, step: Step) -> NDArray[np.float32]:
        for row in step.first:
            self._left[row] = 0
        for row in step.rows.tolist():
            if not self._left[row]:
                self._held[row] = self._actions.random(self._random)
                self._left[row] = min(int(1 / (1 - self._random.random())), pace, self._most)
            self._left[row] -= 1
        return self._held[step.rows]

    def state_dict(self) -> dict[str, Any]:
        return {"held": self._held, "left": list(self._left)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._held[...], self._left = state["held"], list(state["left"])
