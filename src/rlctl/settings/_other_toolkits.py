"""Refuses the settings of Stable-Baselines3 and its zoo, with rlctl's own for all of them."""

import json
import re
import reprlib
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rlctl._errors import InputError
from rlctl.settings import _sb3_keys as sb3
from rlctl.settings._sb3_keys import NoCounterpartError, Settings
from rlctl.settings._schema import Setting

Layer = Mapping[str, Any]
Schema = Mapping[str, Setting]

_ZOO_GROUPS = ("atari", "default")  # sections that serve many environments
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError)
_MOST_SECTIONS = 8


def refuse_other_toolkits(
    layers: Sequence[Layer],
    schema: Schema,
    owner: str,
    complete: Callable[[Layer], Settings],
    nearest: Callable[[str], str],
) -> None:
    """`complete` gives all of a run's settings from some, and `nearest` a hint for a slip."""
    env = next((layer["env"] for layer in reversed(layers) if "env" in layer), None)
    ours: Settings = {}  # what the user gave in rlctl's own terms
    repeated: Settings = {}  # the part of that which goes when a file of theirs is left out
    theirs: Settings = {}
    section = ""
    for layer in layers:
        sections = {key: x for key, x in layer.items() if _is_section(key, x, schema)}
        own = {key: x for key, x in layer.items() if key not in sections}
        if sections:
            section = _section_for(env, sections)
            own = {**sections[section], **own}
            if "target_entropy" in sections[section]:  # the same name, in other units
                theirs["target_entropy"] = own.pop("target_entropy")
        foreign = {key: own.pop(key) for key in [*own] if _is_foreign(key, own[key], schema)}
        theirs, ours = theirs | foreign, ours | own
        repeated |= own if sections or (foreign and layer is not layers[-1]) else {}
    if not (theirs or section):
        return

    slips = [key for key in ours if key not in schema]
    ours = {key: value for key, value in ours.items() if key in schema}
    found, lines = _translated(theirs, ours, schema, owner, complete)
    lines += [f"{key}: no such setting. {nearest(key)}" for key in slips]
    found |= {key: ours[key] for key in repeated if key in ours and key not in ("agent", "env")}
    if section:
        head = f"These settings are a file of the Stable-Baselines3 zoo. Of those for {section}:"
    else:
        unknown = ", ".join(key for key in theirs if key not in schema)
        head = f"{owner} has no setting {unknown}. " * bool(unknown)
        head += "This is what Stable-Baselines3's settings are in rlctl:"
    place = "in place of that file" if section else "instead"
    raise InputError("\n".join([head, *(f"  {line}" for line in lines), *_advice(found, place)]))


def _is_section(key: str, value: Any, schema: Schema) -> bool:
    if key in schema or key in sb3.KEYS or not isinstance(value, Mapping):
        return False
    is_named_so = key in _ZOO_GROUPS or re.search(r"-v\d+$", key)
    return bool(is_named_so or {"n_timesteps", "policy"} & value.keys())


def _section_for(env: Any, sections: Layer) -> str:
    name = str(env).rpartition(":")[2]
    versions = [key for key in sections if _stem(key) == _stem(name)]
    is_atari = name.startswith("ALE/") or "NoFrameskip" in name
    only = [*sections] if len(sections) == 1 else []
    for key in (name, *versions[::-1], *["atari"] * is_atari, "default", *only):
        if key in sections:
            return key
    listed = ", ".join([*sections][:_MOST_SECTIONS]) + ", ..." * (len(sections) > _MOST_SECTIONS)
    raise InputError(
        f"These settings are a file of the Stable-Baselines3 zoo, for {listed}. Leave the file "
        "out, or name one of those with --env to see its settings in rlctl's terms."
    )


def _stem(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id)


def _is_foreign(key: str, value: Any, schema: Schema) -> bool:
    if key not in schema:
        return key in sb3.KEYS
    text = value if isinstance(value, str) and schema[key].is_ours else ""
    is_schedule = text.startswith("lin_") or (callable(value) and schema[key].is_ours)
    return (key in ("lr", "clip_range") and is_schedule) or (key, text) == (
        "target_entropy",
        "auto",
    )


def _translated(
    theirs: Settings,
    ours: Settings,
    schema: Schema,
    owner: str,
    complete: Callable[[Layer], Settings],
) -> tuple[Settings, list[str]]:
    """The settings that stand for `theirs`, and a line about each key. `ours` win."""
    found: Settings = {}
    lines = {}
    parts = [*_opened(theirs)]
    is_for_ppo = "epochs" not in schema and any(key in sb3.ON_POLICY for _, key, _ in parts)
    order = {key: place for place, key in enumerate((*sb3.RENAMED, *sb3.CONVERTED))}
    for label, key, value in sorted(parts, key=lambda part: order.get(part[1], len(order))):
        try:
            if is_for_ppo and (key in sb3.ON_POLICY or key in ("n_steps", "ent_coef")):
                raise NoCounterpartError(sb3.FOR_PPO)
            run = complete(found | ours) | {sb3.GIVEN: found | ours}
            settings = _counterpart(key, value, run, schema, owner)
            left = {name: x for name, x in settings.items() if name not in ours}
            found |= left
            lines[label] = " ".join(_pair(*each) for each in (left or settings).items())
            lines[label] += ", which you have set otherwise" * (not left)
        except NoCounterpartError as reason:
            lines[label] = "no counterpart" + f"; {reason}" * bool(str(reason))
    return found, [f"{label}: {lines[label]}" for label, _, _ in parts]


def _opened(theirs: Settings, within: str = "") -> Iterator[tuple[str, str, Any]]:
    """Each key with its full name and its value, and those of a table in the table's place."""
    for key, value in theirs.items():
        table = None
        with suppress(*_UNREADABLE):
            table = sb3.as_table(value) if key in sb3.TABLES else None
        if table:
            yield from _opened(table, f"{within}{key}.")
        else:
            yield within + key, key, value


def _counterpart(key: str, value: Any, run: Settings, schema: Schema, owner: str) -> Settings:
    if key == "replay_buffer_kwargs":
        raise NoCounterpartError("of its keys, n_sampled_goal decides hindsight_share")
    if key in sb3.TABLES:
        raise NoCounterpartError("of its keys, net_arch is hidden and activation_fn is activation")
    if key in sb3.SHARED and key in schema and key not in sb3.CONVERTED:  # from within a table
        return {key: schema[key].checked(value)}
    if key not in sb3.RENAMED and key not in sb3.CONVERTED:
        raise NoCounterpartError(
            f"{owner} has none" if key in sb3.SHARED else sb3.WITHOUT.get(key, "")
        )
    try:
        if key in sb3.RENAMED:
            settings = {sb3.RENAMED[key]: sb3.as_table(value) if "kwargs" in key else value}
        else:
            settings = sb3.CONVERTED[key](value, run)
    except _UNREADABLE:
        raise NoCounterpartError(f"rlctl cannot convert {reprlib.repr(value)}") from None
    if not settings.keys() <= schema.keys():
        raise NoCounterpartError(f"{owner} has none")
    try:
        return {name: schema[name].checked(x) for name, x in settings.items()}
    except InputError as error:
        raise NoCounterpartError(str(error).rstrip(".")) from None


def _advice(settings: Settings, place: str) -> list[str]:
    written = {name: x for name, x in settings.items() if _text(x)}
    if not written:
        return ["Leave them out."]
    keywords = ", ".join(f"{name}={_tidy(value)!r}" for name, value in written.items())
    flags = " ".join(f"--set {shlex.quote(_pair(*each))}" for each in written.items())
    return [
        f"Give these {place}. In Python:",
        f"  {keywords}",
        "On the command line:",
        f"  {flags}",
    ]


def _pair(name: str, value: Any) -> str:
    return f"{name}={_text(value)}"


def _text(value: Any) -> str:
    """As --set reads it. Empty for an object that has no such form."""
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w.:/-]*", value):
        return value
    try:
        return json.dumps(_tidy(value), ensure_ascii=False, separators=(",", ":"))
    except TypeError:
        return ""


def _tidy(value: Any) -> Any:
    """Without the last digits of a product, or the point of a whole number."""
    if not isinstance(value, float):
        return list(value) if isinstance(value, tuple) else value
    return int(value) if value.is_integer() else float(f"{value:.12g}")
