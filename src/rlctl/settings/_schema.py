"""Reads settings classes, and checks a value against its declared type and limits."""

import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlctl._declaring import Added, Changed, Rule, declarations, is_ours
from rlctl._errors import InputError, suggest
from rlctl._user_code import absolute, names_code
from rlctl.settings._literals import parse_literal

_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_LONGEST_LIST = 4096


@dataclass(frozen=True)
class Setting:
    """One setting as it is declared: its type, its default and its rule."""

    name: str
    kind: Any
    default: Any
    rule: Rule
    has_default: bool  # or else it is derived, or follows another
    is_ours: bool  # or else only the user's classes declare it

    def checked(self, value: Any) -> Any:
        """The value in its declared type, or an InputError."""
        if self.rule.code and callable(value):
            return value
        return self._as(self.kind, value.tolist() if isinstance(value, np.ndarray) else value)

    def _from_text(self, text: str) -> Any:
        """A quoted number, flag or list is read as on the command line."""
        try:
            return parse_literal(text)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def _as(self, kind: Any, value: Any) -> Any:
        origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
        if isinstance(value, str) and {bool, int, float} & {kind, *arguments}:
            value = self._from_text(value)
        if origin in (types.UnionType, typing.Union):
            if value is None and types.NoneType in arguments:
                return None
            textual = isinstance(value, str) and str in arguments
            return self._as(str if textual else arguments[0], value)
        if origin in (tuple, list):
            return self._as_tuple(arguments or (Any, ...), value)
        if origin is dict and (value is None or isinstance(value, Mapping)):
            return dict(value or {})
        if kind is Any or (kind is bool and isinstance(value, bool | np.bool_)):
            return value if kind is Any else bool(value)
        if kind is str and isinstance(value, str | os.PathLike):
            return self._as_name(os.fspath(value))
        if kind in (int, float) and isinstance(value, numbers.Real) and not isinstance(value, bool):
            return self._as_number(kind, value)
        raise self._wrong(_NAMES.get(kind, "a table"), value)

    def _as_tuple(self, kinds: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
        items = list(value) if isinstance(value, list | tuple) else [value]
        if len(kinds) > 1 and kinds[1] is not Ellipsis and len(items) != len(kinds):
            raise self._wrong(f"a list of {len(kinds)}", value)
        if len(items) > _LONGEST_LIST:
            raise InputError(f"{self.name} lists {len(items):,}; the limit is {_LONGEST_LIST:,}.")
        return tuple(self._as(kinds[0], item) for item in items)

    def _as_name(self, value: str) -> str:
        rule = self.rule
        if rule.code and names_code(value):
            return absolute(value)
        for choice in rule.choices:
            if choice.lower() == value.strip().lower():
                return choice
        if rule.choices and self.kind in (float | str, int | str):
            raise self._wrong(" or ".join(["a number", *rule.choices]), value)
        if rule.choices:
            raise InputError(f"{self.name} cannot be {value!r}. {suggest(value, rule.choices)}")
        return value

    def _as_number(self, kind: Any, value: Any) -> int | float:
        if not abs(value) < (2**63 if kind is int else 1e38) or math.isnan(value):
            raise self._wrong(f"{_NAMES[kind]} of an ordinary size", value)
        if kind is int and value != int(value):
            raise self._wrong(_NAMES[int], value)
        rule = self.rule
        for limit, words, fits in (
            (rule.low, "at least", lambda limit: value >= limit),
            (rule.above, "above", lambda limit: value > limit),
            (rule.high, "at most", lambda limit: value <= limit),
            (rule.below, "below", lambda limit: value < limit),
        ):
            if limit is not None and not fits(limit):
                raise self._wrong(f"{words} {limit:,}", value)
        return kind(value)

    def _wrong(self, wanted: str, value: Any) -> InputError:
        shown = repr(value)
        shown = shown if len(shown) < 60 else f"{shown[:57]}..."
        hint = ""
        if isinstance(value, list) and self.kind in (int, float, float | str, int | str):
            hint = " A comma makes a list: write 0.5 with a point, and 50000 or 50_000 without one."
        return InputError(f"{self.name} must be {wanted}, not {shown}.{hint}")


def schema_of(settings_class: type) -> dict[str, Setting]:
    """A field that is declared again with a plain default keeps its limits, and any leader.

    A user's field with the name of a setting that rlctl added later is the user's alone.
    """
    kinds = typing.get_type_hints(settings_class)
    schema = {}
    for field in dataclasses.fields(settings_class):
        found = declarations(settings_class, field.name)
        ours = [each for base, each in found if is_ours(base)]
        users = [each for base, each in found if not is_ours(base)]
        if users and isinstance(_rule_of(ours).as_before, Added):
            ours = []
        rule = _rule_of([each for _, each in found if each in users + ours])
        is_plain = "rule" not in field.metadata
        if field in users or (is_plain and isinstance(rule.as_before, Changed)):
            rule = dataclasses.replace(rule, as_before=None)  # That was for another default.
        if is_plain:
            rule = dataclasses.replace(rule, derive=None)
        has_default = is_plain or not (rule.derive or rule.follows)
        factory = field.default_factory
        default = factory() if callable(factory) else field.default
        kind = kinds[field.name]
        schema[field.name] = Setting(field.name, kind, default, rule, has_default, bool(ours))
    return schema


def _rule_of(fields: list[dataclasses.Field[Any]]) -> Rule:
    return next((field.metadata["rule"] for field in fields if "rule" in field.metadata), Rule())
