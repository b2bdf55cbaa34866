"""The errors and the warning that rlctl raises on purpose, and the wording that they share."""

import difflib
import importlib
import importlib.util
import shlex
import shutil
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType


class InputError(ValueError):
    """Something that the user gave cannot be used. The command exits with status 2."""


class RunError(RuntimeError):
    """A run cannot go on, for a reason that the message gives. The command exits with status 1."""


class RlctlWarning(UserWarning):
    """Work goes on, but not quite as asked. The command shows it as one line."""


def warn(message: str) -> None:
    warnings.warn(message, RlctlWarning, stacklevel=3)


def number(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them where none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def pip_install(arguments: str) -> str:
    """The command that installs into this environment, whether or not it is the active one.

    Another environment's pip would look for rlctl in the package index, where it is not.
    """
    on_path, python = shutil.which("pip"), shlex.quote(sys.executable)
    if on_path and Path(on_path).parent == Path(sys.executable).parent:
        return f"pip install {arguments}"
    if importlib.util.find_spec("pip"):
        return f"{python} -m pip install {arguments}"
    return f"uv pip install {arguments} --python {python}"  # uv's environments have no pip


def import_optional(module: str, purpose: str, install: str) -> ModuleType:
    """Import an optional dependency, or say what to pass to `pip install` for it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {error.name or module}. Install it with:\n  {pip_install(install)}"
        ) from error


def in_brief(error: BaseException) -> str:
    """An error's type and first line, to put within a sentence."""
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {cause}"
