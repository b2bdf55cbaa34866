"""Who gets a later setting's "as before" value in place of its default."""

from collections.abc import Collection, Mapping
from typing import Any

from rlctl._declaring import Added, began_with, is_ours
from rlctl._user_code import names_code
from rlctl.settings._schema import Setting

Schema = Mapping[str, Setting]


def later_settings(schema: Schema) -> list[str]:
    """Those that were added after the first release, or whose default changed its meaning."""
    return [name for name, setting in schema.items() if setting.rule.as_before]


def kept_for_loops(schema: Schema) -> list[str]:
    """Those that stay as before in `make_agent`, whose states may say nothing of their age."""
    later = [(name, schema[name].rule.as_before) for name in later_settings(schema)]
    return [name for name, before in later if before and "make_agent" in before.kept_for]


def unstated(layer: Collection[str], schema: Schema) -> list[str]:
    """Those of rlctl's settings that the first release had, and that `layer` leaves out."""
    released = [
        name
        for name, setting in schema.items()
        if setting.is_ours and not isinstance(setting.rule.as_before, Added)
    ]
    return [name for name in released if name not in layer]


def predated_by(layer: Collection[str], schema: Schema) -> list[str]:
    """The settings that `layer` is older than. Only a run's config.toml, being whole, has any."""
    return [] if unstated(layer, schema) else [n for n in later_settings(schema) if n not in layer]


def values_as_before(
    schema: Schema, kind: type, values: Mapping[str, Any], predated: Collection[str]
) -> dict[str, Any]:
    """What to lay over `values` for settings that are `predated`, or kept for the user's code."""
    found = {}
    for name, setting in schema.items():
        before = setting.rule.as_before
        if before is None:
            continue
        # A preset could set a released setting before, too. Only the default is new.
        if not isinstance(before, Added) and values.get(name, setting.default) != setting.default:
            continue
        is_own = [
            not (is_ours(kind) or began_with(kind, before))
            if place == "agent"
            else _is_users_code(values.get(place))
            for place in before.kept_for
        ]
        if name in predated or any(is_own):
            value = before.value(values) if callable(before.value) else before.value
            found[name] = setting.checked(value)
    return found


def _is_users_code(value: Any) -> bool:
    return callable(value) or (isinstance(value, str) and names_code(value))
