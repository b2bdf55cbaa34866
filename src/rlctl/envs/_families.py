"""What Atari, MinAtar and MuJoCo environments need beyond `gymnasium.make`."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from rlctl._errors import InputError, RlctlWarning, import_optional
from rlctl.envs._wrappers import wrap


def make_atari(make: Callable[[dict[str, Any]], Any], args: dict[str, Any], own: bool) -> Any:
    """`own` says that the user lists AtariPreprocessing among the wrappers."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    options = args.pop("preprocessing", args.get("obs_type") != "ram")
    if not isinstance(options, bool | Mapping):
        raise InputError(f"preprocessing must be true, false or a table, not {options!r}.")
    if own:
        return make({"frameskip": 1} | args)
    if options is False:
        return make(args)
    import_optional("cv2", "Atari's preprocessing", '"rlctl[atari]"')
    # The wrapper skips frames, because it pools the last two. The emulator must not skip as well.
    entry = {"name": "AtariPreprocessing", "frame_skip": args.get("frameskip", 4)}
    return wrap(make(args | {"frameskip": 1}), entry | ({} if options is True else dict(options)))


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
