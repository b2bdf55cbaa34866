"""Fitting literals from the command line to a constructor's parameters."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlctl._errors import InputError, suggest

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def parameters(function: Callable[..., Any], skip: int = 0) -> dict[str, inspect.Parameter] | None:
    """The parameters after the first `skip`, or None where Python cannot tell."""
    try:
        return dict(list(inspect.signature(function).parameters.items())[skip:])
    except (TypeError, ValueError):
        return None


def accepts(function: Callable[..., Any], name: str) -> bool:
    known = parameters(function)
    return known is None or name in known or _takes_any(known)


def fitted(
    function: Callable[..., Any], given: Mapping[str, Any], owner: str, skip: int = 0
) -> dict[str, Any]:
    """`given` in the types that `function` declares. Unknown and missing names are refused."""
    known = parameters(function, skip)
    if known is None:
        return dict(given)
    named = {name: each for name, each in known.items() if each.kind in _BY_NAME}
    for name in given:
        if name not in named and not _takes_any(known):
            hint = suggest(name, named) if named else "It takes none."
            raise InputError(f"{owner} has no argument {name}. {hint}")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in given:
            how = "" if skip else f" Give it with --env-arg {name}=VALUE, or env_args in Python."
            raise InputError(f"{owner} needs the argument {name}.{how}")
    return {
        name: _as_declared(value, named[name], owner) if name in named else value
        for name, value in given.items()
    }


def _takes_any(known: Mapping[str, inspect.Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())


def _as_declared(value: Any, parameter: inspect.Parameter, owner: str) -> Any:
    declared = f"{parameter.annotation} {type(parameter.default)}".lower()
    if isinstance(value, str):
        value = _from_text(value, parameter, owner)
    if isinstance(value, float) and value.is_integer():
        if "int" in declared and "float" not in declared:
            return int(value)
    elif isinstance(value, list) and "list" not in declared:
        if "tuple" in declared:
            return tuple(value)
        if "ndarray" in declared:
            return np.array(value)
    return value


def _from_text(text: str, parameter: inspect.Parameter, owner: str) -> Any:
    """A quoted number or flag. Any text is true, so `continuous=no` must not pass as it is."""
    annotated = parameter.annotation is not parameter.empty
    declared = parameter.annotation if annotated else type(parameter.default)
    kind = getattr(declared, "__name__", declared)
    if kind not in ("bool", "int", "float"):
        return text
    try:
        return {"true": True, "false": False}[text.lower()] if kind == "bool" else float(text)
    except (KeyError, ValueError):
        if kind != "bool" and not annotated:
            return text
        wanted = "true or false" if kind == "bool" else "a number"
        raise InputError(f"{owner} needs {wanted} for {parameter.name}, not {text!r}.") from None
