"""An older `reset` or `step` gets the same result, or the same advice, inside wrappers as alone.

No layer goes between a wrapper and its environment: a user's wrapper may read that one's
attributes, or be there to convert what it returns.
"""

import functools
import re
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper

from rlctl._errors import InputError
from rlctl.envs._arguments import accepts
from rlctl.envs._source import five_values, split_start

_UP_TO_DATE = ("gymnasium", "ale_py", "envpool", "minatar", "rlctl")
_UNPACKING = re.compile(r"values to unpack \(expected (\d)(?:, got (\d))?|cannot unpack")


def seed_refusal(maker: str) -> InputError:
    return InputError(
        f"The reset() of {maker} takes no seed. Begin it with:\n"
        "  def reset(self, *, seed=None, options=None):\n"
        "      super().reset(seed=seed)"
    )


def with_resets_fitted(env: Any, maker: str) -> Any:
    """Gymnasium's wrappers always pass both `seed` and `options`, even as None."""
    for layer in _layers(env):
        if lacking := [name for name in ("seed", "options") if not accepts(layer.reset, name)]:
            layer.reset = functools.partial(_reset, layer.reset, lacking, maker)
    return env


def _reset(
    reset: Callable[..., Any], lacking: list[str], maker: str, *given: Any, **named: Any
) -> Any:
    if "seed" in lacking and named.get("seed") is not None:
        raise seed_refusal(maker)
    return reset(*given, **{n: x for n, x in named.items() if x is not None or n not in lacking})


def with_old_results_explained(env: Any) -> Any:
    """Only where there is a wrapper to fail and code to blame, since a layer costs time."""
    packages = [type(layer).__module__.partition(".")[0] for layer in _layers(env)]
    if len(packages) == 1 or all(package in _UP_TO_DATE for package in packages):
        return env
    return _ExplainedVector(env) if isinstance(env, VectorEnv) else _Explained(env)


def _layers(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from _layers(env.env)
    elif isinstance(env, SyncVectorEnv):
        for part in env.envs:
            yield from _layers(part)


class _Explaining:
    """Turns a wrapper's failure to unpack a result into what the source says of that result."""

    env: Any

    def reset(self, **options: Any) -> Any:
        try:
            return self.env.reset(**options)
        except (ValueError, TypeError) as error:
            if _unpacked(error, "reset", 2) is not None:
                split_start(None)
            raise

    def step(self, action: Any) -> Any:
        try:
            return self.env.step(action)
        except (ValueError, TypeError) as error:
            if (count := _unpacked(error, "step", 5)) is not None:
                five_values((None,) * count)
            raise


class _Explained(_Explaining, gymnasium.Wrapper):
    """`_Explaining` for one environment."""


class _ExplainedVector(_Explaining, VectorWrapper):
    """`_Explaining` for a vector."""


def _unpacked(error: Exception, method: str, expected: int) -> int | None:
    """How many values a wrapper's `method` got, or 0 if unknown. None for any other error."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    found = _UNPACKING.search(str(error))
    is_layer = isinstance(
        frame.f_locals.get("self"), gymnasium.Wrapper | VectorWrapper | SyncVectorEnv
    )
    if not (found and is_layer and frame.f_code.co_name == method):
        return None
    # In the user's own wrapper, only five values are sure to be those of the environment.
    is_gymnasiums = frame.f_globals.get("__name__", "").startswith("gymnasium.")
    if found[1] in (None, str(expected)) and (is_gymnasiums or found[1] == "5"):
        return int(found[2] or 0)
    return None
