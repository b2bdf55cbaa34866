"""Whether copies of an environment leave each other alone, before rlctl makes some unasked."""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from rlctl._errors import in_brief
from rlctl.acting._random_actions import random_chooser
from rlctl.envs import Source, open_source
from rlctl.envs._global_random import global_random_state, set_global_random_state
from rlctl.settings._config import Config

_STEPS = 4


def why_not_copies(config: Config) -> str:
    """Plays a few steps alone, and again beside a second copy. Empty if that changed nothing."""
    try:
        alone = _played(config, beside_another=False)
    except Exception:  # The run meets it again, and reports it with its step.
        return ""
    try:
        if _played(config, beside_another=True) == alone:
            return ""
    except _SameObjectError:
        return "each call of its function gives the same object"
    except Exception as error:
        return f"a second one failed ({in_brief(error)})"
    with suppress(Exception):
        if _played(config, beside_another=False) == alone:  # or it never repeats anyway
            return "a second one changes what the first gives, as if they shared a simulator"
    return ""


class _SameObjectError(Exception):
    """Two copies that are one."""


def _played(config: Config, beside_another: bool) -> Any:
    seed, listed = config.run.seed, getattr(config.agent, "actions", ())

    def stepper(source: Source, stream: int) -> Any:
        random = np.random.default_rng(stream)
        choose = {name: random_chooser(source, name, listed, random) for name in source.seats}
        return lambda: source.step({n: choose[n](step) for n, step in source.observe().items()})

    with ExitStack() as stack:
        source = stack.enter_context(open_source(config.recipe, seed=seed))
        step, disturb, endings = stepper(source, 0), None, []
        for _ in range(_STEPS):
            step()
            endings.append((source.ending(), len(source.finished)))
            state = global_random_state()  # which all copies may draw from
            if beside_another and not disturb:
                other = stack.enter_context(open_source(config.recipe, seed=seed + 1))
                if _innermost(other) is _innermost(source):
                    raise _SameObjectError
                disturb = stepper(other, 1)
            if disturb:
                disturb()
            set_global_random_state(state)
        return endings


def _innermost(source: Any) -> Any:
    env = source.pool.envs[0]
    env = env if hasattr(env, "unwrapped") else env.env  # a team's
    return getattr(env, "unwrapped", env)
