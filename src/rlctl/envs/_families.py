"""What MinAtar, MuJoCo and EnvPool environments need beyond being built."""

import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorWrapper

from rlctl._errors import InputError, RlctlWarning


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
    """Makes a MinAtar game draw bytes, and repeat for a seed."""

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


def with_seeded_pool(env: Any) -> Any:
    """The vector environment, with any EnvPool inside it made to follow the seed of a reset."""
    if not isinstance(env, VectorWrapper):
        return _SeededPool(env) if hasattr(env, "all_env_ids") else env
    if not isinstance(env, _SeededPool):
        env.env = with_seeded_pool(env.env)
    return env


class _SeededPool(VectorWrapper):
    """An EnvPool that is built anew for each seed, since it takes one only then."""

    def __init__(self, pool: Any) -> None:
        if pool.is_async or pool.config["max_num_players"] > 1:
            raise InputError(
                "An EnvPool must step all of its environments together, with one player in each. "
                "Leave its batch_size and max_num_players unset."
            )
        super().__init__(pool)
        own = dict.fromkeys(("env_id", "players", "elapsed_step"), "off")
        self.metadata = {**pool.metadata, "info": own}

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if seed is not None:
            old: Any = self.env
            # Its parts count up from the seed, in 32 bits.
            settings = old.spec.config._replace(seed=seed % 2**30, env_seed=[])
            self.env = type(old)(type(old.spec)(settings))
            vars(self.env).update({n: x for n, x in vars(old).items() if n.startswith("_render")})
            old.close()
        return self.env.reset(options=options)
