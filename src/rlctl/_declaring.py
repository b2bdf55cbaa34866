"""How a setting that came after a release says which of its values means "as before".

docs/architecture.md says when to use each kind, and settings/_as_before.py who gets the value.
"""

import inspect
from collections.abc import Sequence
from dataclasses import Field, dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class AsBefore:
    """The value with which rlctl does what it did before, and the user's code that keeps it.

    `kept_for` has "agent", or settings such as "network", if the default changes what that gets.
    It has "make_agent" if a state that a user's loop saved before would not fit the default.
    """

    value: Any
    kept_for: Sequence[str] = ()


class Added(AsBefore):
    """For a setting that the release did not have."""


class Changed(AsBefore):
    """For a released setting whose default is no longer the release's.

    Where that was derived from other settings, the value is the function that derived it.
    """


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("rlctl.")


def declarations(settings_class: type, name: str) -> list[tuple[type, Field[Any]]]:
    """Each class that declares this field itself, the most derived first."""
    found = {}
    for base in settings_class.__mro__:
        if field := vars(base).get("__dataclass_fields__", {}).get(name):
            found[field] = base  # A subclass lists the fields that it inherits, too.
    return [(base, field) for field, base in found.items()]


def leave_taken_names(settings_class: type) -> None:
    """Keeps an `Added` field from hiding a constant, property or method of the user's class."""
    users = [base for base in settings_class.__mro__ if not is_ours(base)]
    for base in filter(is_ours, settings_class.__mro__):
        for name, field in vars(base).get("__dataclass_fields__", {}).items():
            is_added = field.metadata and isinstance(field.metadata["rule"].as_before, Added)
            is_taken = is_added and any(name in vars(each) for each in users)
            if is_taken and not any(name in inspect.get_annotations(each) for each in users):
                settings_class.__annotations__[name] = ClassVar[Any]


def our_value(settings: Any, name: str) -> Any:
    """An `Added` setting's value for rlctl's base classes, to read once as an agent is built.

    A user's Settings may have had this name first. There it keeps its meaning, and
    rlctl goes on as before.
    """
    found = declarations(type(settings), name)
    if all(is_ours(base) for base, _ in found):
        return getattr(settings, name)
    rules = [field.metadata["rule"] for base, field in found if is_ours(base) and field.metadata]
    return rules[0].as_before.value
