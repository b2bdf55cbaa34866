"""What MinAtar and MuJoCo environments need beyond `gymnasium.make`."""

import warnings
from typing import Any

import gymnasium
import numpy as np

from rlctl._errors import RlctlWarning


def route_mujoco_warnings() -> None:
    """Left alone, MuJoCo prints them and writes MUJOCO_LOG.TXT in the working directory."""
    import mujoco

    def warn(message: str) -> None:
        # Gymnasium's own model files draw deprecations, which no user can act on.
        category = DeprecationWarning if "deprecated" in message else RlctlWarning
        warnings.warn(f"MuJoCo: {message}", category, stacklevel=1)

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(warn)


class MinAtarFixes(gymnasium.Wrapper):
    def render(self) -> Any:
        frame = self.env.render()
        if self.render_mode != "rgb_array":
            return frame
        # MinAtar draws floats, with one pixel for each cell.
        return (np.asarray(frame) * 255).astype(np.uint8).repeat(32, axis=0).repeat(32, axis=1)

    def reset(self, **options: Any) -> Any:
        # It may repeat the previous episode's last action, which no seed could reproduce.
        self.unwrapped.game.last_action = 0  # type: ignore[attr-defined]
        return self.env.reset(**options)
