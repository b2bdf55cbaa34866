"""The errors and the warning that rlctl raises on purpose, and the wording that they share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Something that the user gave cannot be used. The command exits with status 2."""


class RunError(RuntimeError):
    """A run cannot go on, for a reason that the message gives. The command exits with status 1."""


class RlctlWarning(UserWarning):
    """Work goes on, but not quite as asked. The command shows it as one line."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them where none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def import_optional(module: str, purpose: str, install: str) -> ModuleType:
    """Import an optional dependency, or say what to pass to `pip install` for it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {error.name or module}. Install it with: pip install {install}"
        ) from error
