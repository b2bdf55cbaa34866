"""Importing what the user names as `path/file.py:Name` or `module:Name`."""

import hashlib
import importlib
import importlib.util
import os
import pkgutil
import re
import sys
import sysconfig
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from rlctl._errors import InputError, suggest
from rlctl._installed import is_installed
from rlctl._trust import require_trusted

UNNAMED = "<python "
_LOADABLE = re.compile(r"[\w)\]]:[^\W\d]|\.(py[cdw]?|so|dll|dylib|pkl|pickle|joblib|pth?)$", re.I)


def names_code(reference: str) -> bool:
    """Whether `reference` points at a file or a module, and not at something built in."""
    return ":" in reference or _is_file(reference)


def looks_loadable(text: str) -> bool:
    """Whether code that is given `text` might import or unpickle what it names."""
    return bool(_LOADABLE.search(text)) or ".py:" in text.lower() or _starts_with_module(text)


def _starts_with_module(text: str) -> bool:
    """A module is imported before what follows its colon is read, so that may be anything.

    A bare installed package does not count, as in redis://host or cuda:0, since the folder's
    author did not write it. Nothing is imported to find out.
    """
    place, colon, _ = text.partition(":")
    parts, folders = place.split("."), [*sys.path, os.getcwd()]
    if not colon or not all(map(str.isidentifier, parts)) or place in sys.stdlib_module_names:
        return False
    for part in parts:
        spec = PathFinder.find_spec(part, folders)
        if spec is None:
            return False
        if spec.origin:  # A bare folder has no code, but a module in it may.
            return len(parts) > 1 or not is_installed(spec.origin)
        folders = [os.path.join(folder, part) for folder in folders]
    return False


def absolute(reference: str) -> str:
    """The same reference, valid from any working directory."""
    place, colon, name = reference.rpartition(":")
    return f"{_path(place)}{colon}{name}" if _is_file(place) else reference


def name_of(code: Any) -> str:
    """A reference, class or function as a run records it, to import it again from anywhere.

    What cannot be imported again, such as a lambda, gets a name that starts with `UNNAMED`.
    """
    if isinstance(code, str):
        return absolute(code)
    name = getattr(code, "__qualname__", type(code).__name__)
    module = sys.modules.get(getattr(code, "__module__", None) or "")
    file = getattr(module, "__file__", None) or ""
    found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    if module is None or found != code or not Path(file).is_file():
        return f"{UNNAMED}{name.rpartition('.')[2].strip('<>')}>"
    installed = any(
        Path(file).is_relative_to(sysconfig.get_path(k)) for k in ("purelib", "platlib")
    )
    if module.__name__ != "__main__" and (module.__package__ or installed):
        return f"{module.__name__}:{name}"
    return absolute(f"{file}:{name}")


def require_named(reference: Any, what: str, how: str = "as file.py:Name, or pass it") -> None:
    if isinstance(reference, str) and reference.startswith(UNNAMED):
        raise InputError(
            f"This run's {what} came from {reference}, which cannot be imported again. "
            f"Name the {what} {how} in Python."
        )


def load_named(reference: str, what: str) -> Any:
    """Import the object that `reference` names. `what` is its role in messages, as "agent"."""
    module, name = load_module(reference, what)
    found: Any = module
    for part in name.split("."):
        if hasattr(found, part):
            found = getattr(found, part)
        elif hasattr(found, "__path__") and _has_submodule(found, part):
            found = importlib.import_module(f"{found.__name__}.{part}")
        else:
            offered = _defined_names(found)
            hint = f" {suggest(part, offered)}" if offered else ""
            raise InputError(f"{reference.rpartition(':')[0]} has no {what} named {name}.{hint}")
    return found


def load_module(reference: str, what: str) -> tuple[ModuleType, str]:
    """Import the part of `reference` before its last colon. Returns it, and the name after.

    All code that a setting names is imported here, so this is where trust is checked last.
    """
    require_named(reference, what)
    place, _, name = reference.rpartition(":")
    if not place or not name or _is_file(reference):
        raise InputError(
            f"Name the {what} as file.py:Name or module:Name; {reference} lacks one of the two."
        )
    require_trusted(absolute(reference))
    module = _import_file(_path(place), what) if _is_file(place) else _import_module(place, what)
    return module, name


def _defined_names(owner: Any) -> list[str]:
    """What a module defines or contains, or failing that, what it imports."""
    public = {
        name: value
        for name, value in getattr(owner, "__dict__", {}).items()
        if callable(value) and not name.startswith("_")
    }
    home = getattr(owner, "__name__", None)
    own = [name for name, value in public.items() if getattr(value, "__module__", None) == home]
    inner = [each.name for each in pkgutil.iter_modules(getattr(owner, "__path__", []))]
    return own + inner or list(public)


def _is_file(place: str) -> bool:
    return place.lower().endswith(".py")


def _path(place: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(place)))


def _has_submodule(package: ModuleType, name: str) -> bool:
    return name.isidentifier() and bool(importlib.util.find_spec(f"{package.__name__}.{name}"))


def _import_module(name: str, what: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"The {what}'s place, {name}, is neither a .py file nor a module's name.")
    # A console script, unlike `python -m`, leaves the working directory off the path.
    _search_also(os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The module exists, and one of its own imports failed.
        raise InputError(
            f"There is no module {error.name} to take the {what} from. "
            "Install it, or give a file as path/file.py:Name."
        ) from None


def _import_file(path: Path, what: str) -> ModuleType:
    if not os.path.isfile(path):
        siblings = [file.name for file in path.parent.glob("*.py")]
        hint = f" {suggest(path.name, siblings)}" if 0 < len(siblings) < 20 else ""
        raise InputError(f"The {what}'s file {path} does not exist.{hint}")
    path = path.resolve()
    private_name = f"_rlctl_user_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    for name in ("__main__", path.stem, private_name):
        if _is_at(getattr(sys.modules.get(name), "__file__", None), path):
            return sys.modules[name]

    _search_also(str(path.parent))
    # Under its own name, a sibling that imports the file gets this same module. That name is not
    # taken where it would hide another module, as random.py would.
    name = path.stem if _is_found_as(path.stem, path) else private_name
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"The {what}'s file {path} cannot be imported. End its name in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _search_also(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)  # Last, so that it hides no installed package.
    importlib.invalidate_caches()


def _is_found_as(name: str, path: Path) -> bool:
    if not name.isidentifier() or name in sys.modules:
        return False
    spec = importlib.util.find_spec(name)
    return spec is not None and _is_at(spec.origin, path)


def _is_at(file: str | None, path: Path) -> bool:
    return file is not None and Path(file).resolve() == path
