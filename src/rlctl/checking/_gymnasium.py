"""Asks Gymnasium's own checker, for those of its checks that matter beside rlctl's.

`check_env` as a whole would stop at the first complaint, and open a window. Much of its advice is
needless here, as rlctl scales actions, normalises observations, and copies and converts each value.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.utils import env_checker

from rlctl.checking._report import Finding

_COLOURS = re.compile(r"\x1b\[[0-9;]*m|WARN: ")
# rlctl reports on ranges and on repeating itself, from many more steps.
_NEEDLESS = re.compile(r"not within the|[Cc]asting|deterministic as|although similar|precision")


def gymnasium_notes(env: Any, repeats: bool) -> Iterator[Finding]:
    if not isinstance(env, gymnasium.Env):
        return
    checks: list[tuple[Callable[[Any], Any], Any]] = [
        (env_checker.check_observation_space, env.observation_space),
        (env_checker.check_action_space, env.action_space),
        (env_checker.check_reset_return_info_deprecation, env.unwrapped),
        (env_checker.check_reset_options, env),
    ]
    if not repeats:  # One that repeats has its own way to take a seed, or needs none.
        checks.append((env_checker.check_reset_seed_determinism, env))
    said = dict.fromkeys(text for check, x in checks for text in _complaints(check, x))
    for text in said:
        if not _NEEDLESS.search(text):
            yield Finding("gymnasium", f"Gymnasium's checker says: {text}")


def _complaints(check: Callable[[Any], Any], subject: Any) -> list[str]:
    found = []
    # Any other error comes of a call that rlctl never makes, such as a reset with no seed.
    with warnings.catch_warnings(record=True) as caught, suppress(Exception):
        warnings.simplefilter("always")
        try:
            check(subject)
        except (AssertionError, gymnasium.error.Error) as error:
            found.append(str(error).partition(" This should never happen")[0])
    found += [str(each.message) for each in caught if "WARN: " in str(each.message)]
    return [_COLOURS.sub("", text) for text in found if text]
