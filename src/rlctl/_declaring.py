"""How a setting is declared: its meaning, its limits, and the value that means "as before".

docs/architecture.md says when to use each kind, and settings/_as_before.py who gets the value.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field
from typing import Any, ClassVar


@dataclass(frozen=True)
class AsBefore:
    """The value with which rlctl does what it did before, and the user's code that keeps it.

    `kept_for` has "agent", or settings such as "network", if the default changes what that gets.
    It has "make_agent" if a state that a user's loop saved before would not fit the default.
    """

    value: Any
    kept_for: Sequence[str] = ()
    release: int = 2  # that brought the change


class Added(AsBefore):
    """For a setting that the release did not have."""


class Changed(AsBefore):
    """For a released setting whose default is no longer the release's.

    Where that was derived from other settings, the value is the function that derived it.
    """


@dataclass(frozen=True)
class Rule:
    """What `setting` says of one setting."""

    meaning: str = ""
    low: float | None = None
    above: float | None = None
    high: float | None = None
    below: float | None = None
    choices: Sequence[str] = ()
    code: bool = False
    training_only: bool = False
    follows: str = ""
    derive: Callable[[Mapping[str, Any]], Any] | None = None
    as_before: AsBefore | None = None


def setting(default: Any, meaning: str, **rule: Any) -> Any:
    """A dataclass field with its meaning and limits.

    `low` and `high` are inclusive limits and `above` and `below` exclusive ones, for a number or
    each in a list. `choices` lists the allowed names. With `code`, the value may be `file.py:Name`,
    which a stored run's policy needs too unless it is `training_only`.
    A setting that `follows` another takes that one's value unless it is given its own. `derive`
    computes the default from the other settings, once, when a run is created.

    A subclass changes a default by declaring the field again, as `lr: float = 3e-4`.
    """
    # By keyword only, or it would move the released arguments of each subclass's constructor.
    later: dict[str, Any] = {"kw_only": True} if isinstance(rule.get("as_before"), Added) else {}
    return field(default=default, metadata={"rule": Rule(meaning, **rule)}, **later)


def share_of_steps(share: float) -> Callable[[Mapping[str, Any]], int]:
    return lambda settings: max(1, round(share * settings["steps"]))


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("rlctl.")


def began_with(kind: type, change: AsBefore) -> bool:
    """Whether an agent or its Settings derives from an algorithm that was private until then."""
    return change.release <= 2 and any(
        b.__module__.startswith("rlctl.agents.") for b in kind.__mro__
    )


def declarations(settings_class: type, name: str) -> list[tuple[type, Field[Any]]]:
    """Each class that declares this field itself, the most derived first."""
    found = {}
    for base in settings_class.__mro__:
        if declared := vars(base).get("__dataclass_fields__", {}).get(name):
            found[declared] = base  # A subclass lists the fields that it inherits, too.
    return [(base, declared) for declared, base in found.items()]


def declared_by(kind: Any, name: str) -> type:
    """The class of an agent, or of its Settings, that gives a setting its default."""
    if name == "steps":
        return next(base for base in kind.__mro__ if "default_steps" in vars(base))
    return next((base for base, _ in declarations(kind.Settings, name)), Rule)


def leave_taken_names(settings_class: type) -> None:
    """Keeps an `Added` field from hiding a constant, property or method of the user's class."""
    users = [base for base in settings_class.__mro__ if not is_ours(base)]
    for base in filter(is_ours, settings_class.__mro__):
        for name, declared in vars(base).get("__dataclass_fields__", {}).items():
            is_added = declared.metadata and isinstance(declared.metadata["rule"].as_before, Added)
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
    ours = next(each for base, each in found if is_ours(base) and each.metadata)
    before = ours.metadata["rule"].as_before
    return getattr(settings, name) if began_with(type(settings), before) else before.value
