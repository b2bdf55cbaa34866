"""Small tasks with a goal, or with a hidden state, that the benchmarks train on."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation


class BitFlipping(gymnasium.Env[Any, Any]):
    """Flip one of `bits` bits at a time, to match a random pattern within as many steps.

    Each step that leaves them unequal costs 1 (Andrychowicz et al., 2017).
    """

    def __init__(self, bits: int = 20) -> None:
        parts = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({part: spaces.MultiBinary(bits) for part in parts})
        self.action_space, self._count = spaces.Discrete(bits), bits

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._bits, self._goal = self.np_random.integers(2, size=(2, self._count), dtype=np.int8)
        self._steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> Any:
        self._bits[action] ^= 1
        self._steps += 1
        is_reached = self._bits.tobytes() == self._goal.tobytes()
        is_late, info = self._steps >= self._count, {"is_success": is_reached}
        return self._observation(), is_reached - 1.0, is_reached, is_late, info

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1)

    def _observation(self) -> dict[str, Any]:
        bits = self._bits.copy()
        return {"observation": bits, "achieved_goal": bits, "desired_goal": self._goal}


def blind_cartpole() -> gymnasium.Env[Any, Any]:
    """It shows the two positions, and no velocity."""
    return partly_seen("CartPole-v1", [0, 2])


def partly_seen(id: str, seen: list[int]) -> gymnasium.Env[Any, Any]:
    """A Gymnasium environment that shows only the numbers at those places of its observation."""
    env = gymnasium.make(id, disable_env_checker=True)
    whole: Any = env.observation_space
    places = np.array(seen)
    space = spaces.Box(whole.low[places], whole.high[places])
    return TransformObservation(env, lambda obs: obs[places], space)
