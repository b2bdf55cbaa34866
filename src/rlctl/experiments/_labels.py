"""Short names for settings and environments, in tables, legends and folders."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return short_name(value)
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def label(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value_text(value)}" for name, value in settings.items())


def short_name(name: str) -> str:
    """Without the folders of a path. `ALE/Pong-v5` is no path."""
    return re.sub(r"(^|(?<=^citylearn:))([A-Za-z]:)?[\\/].*[\\/]", "", name)


def short_names(names: list[str]) -> dict[str, str]:
    """Those that would become alike stay whole."""
    short = [short_name(name) for name in names]
    return {n: s if short.count(s) == 1 else n for n, s in zip(names, short, strict=True)}


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]


def safe_name(text: str) -> str:
    """One that every file system and shell takes."""
    return re.sub(r"[^A-Za-z0-9_.=,+-]+", "-", text)[:80].strip("-.")


def folder_name(settings: Mapping[str, Any]) -> str:
    """The settings as they read, and a fingerprint where that may not tell them from others."""
    parts = []
    for name, value in settings.items():
        # Only a table's keys are untyped, and so might be both 64 and [64].
        is_sizes = "." not in name and isinstance(value, list) and set(map(type, value)) == {int}
        parts.append(f"{name}={'x'.join(map(str, value)) if is_sizes else value_text(value)}")
    text = ",".join(parts) or "defaults"
    texts = [value for value in settings.values() if isinstance(value, str)]
    is_plain = all(re.fullmatch(r"(?!true|false|null|nan)[a-z][a-z0-9_-]*", t) for t in texts)
    if is_plain and text == safe_name(text):
        return text
    return f"{safe_name(text)}-{fingerprint(settings)}"
