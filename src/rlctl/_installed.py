"""Tells the files of Python and of installed packages from the user's own."""

import functools
import site
import sys
import sysconfig
from pathlib import Path

_USUAL_PLACES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@functools.cache
def is_installed(file: str) -> bool:
    folders = [Path(place) for place in sys.path if Path(file).is_relative_to(place or ".")]
    in_usual_place = any(Path(file).is_relative_to(place) for place in _USUAL_PLACES)
    return in_usual_place or any(map(_holds_packages, folders))


def _holds_packages(folder: Path) -> bool:
    """As after `pip install --target`. Never the working folder: it may be a stranger's run."""
    return folder.resolve() != Path.cwd() and any(folder.glob("*.dist-info"))
