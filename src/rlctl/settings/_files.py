"""Settings files in TOML, YAML or JSON, as editors on any system save them."""

import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlctl._errors import InputError
from rlctl.settings._literals import MAX_DEPTH, MAX_VALUES, comma_advice, has_number_comma

MAX_BYTES = 1 << 20
_QUOTED = re.compile(r"""("(?:[^"\\\n]|\\.)*+"?|'[^'\n]*'|#.*)""")
_UNDECODED = "[\udc80-\udcff]"
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep."


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's table of settings. Names, types and ranges are the caller's to check."""
    path = Path(path).expanduser()
    data = _read(path)
    try:
        parse = _parser_for(path)
        text = _tidied(data.decode(json.detect_encoding(data), "surrogateescape"))
        settings = parse(text) if text.strip() else None
        if settings is None:
            return {}
        if not isinstance(settings, dict):
            raise ValueError("it must hold settings by name, not a list or a lone value.")
        return _plain(settings, depth=0, budget=[MAX_VALUES])
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: {error}") from None


def beyond_limits(toml: str) -> str:
    """Why `read_settings` would refuse a file of this valid TOML, or nothing."""
    if len(toml.encode("utf-8", "backslashreplace")) > MAX_BYTES:
        return f"it takes more than {MAX_BYTES >> 20} MiB."
    try:
        _plain(_toml(toml), depth=0, budget=[MAX_VALUES])
    except ValueError as error:
        return str(error)
    return ""


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"The settings file {path} does not exist.") from None
    except OSError as error:
        raise InputError(f"The settings file {path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is too large: a settings file may have {MAX_BYTES >> 20} MiB.")
    return data


def _parser_for(path: Path) -> Callable[[str], Any]:
    parsers = {".toml": _toml, ".yaml": _yaml, ".yml": _yaml, ".json": _json}
    # Notepad adds .txt to a name, and Explorer hides it.
    suffix = Path(path.name.lower().removesuffix(".txt")).suffix or ".toml"
    if suffix not in parsers:
        raise ValueError("a settings file's name must end in .toml, .yaml, .yml or .json.")
    return parsers[suffix]


def _tidied(text: str) -> str:
    """Without what editors add, and what comes along when text is pasted from a page."""
    text = re.sub(r"\r\r?\n|\r", "\n", text).rstrip("\x1a")
    # Bytes that could not be decoded do no harm in a comment.
    if found := re.search(f"\0|{_UNDECODED}", _without_comments(text)):
        line = found.string.count("\n", 0, found.start()) + 1
        raise ValueError(f"line {line}: this is not a text file in UTF-8. Save the file as UTF-8.")
    parts = _QUOTED.split(re.sub(_UNDECODED, "\ufffd", text))
    parts[::2] = [re.sub("[\u200b\ufeff]", "", part.replace("\xa0", " ")) for part in parts[::2]]
    # Blank lines in place of a Markdown fence keep the line numbers right.
    return re.sub(r"(?s)\A(\s*)```\w*(\n.*\n)```\s*\Z", r"\1\2", "".join(parts))


def _without_comments(text: str) -> str:
    return _QUOTED.sub(lambda found: "" if found[0][0] == "#" else found[0], text)


def _toml(text: str) -> Any:
    # tomllib takes quadratic time over a key with thousands of dots.
    if any(part.count(".") > 4 * MAX_DEPTH for part in re.split("[=,\n]", _QUOTED.sub("", text))):
        raise ValueError(_TOO_DEEP)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        complaint, _, place = str(error).rpartition(" (at ")
        line = int(found[0]) if (found := re.search(r"\d+", place)) else text.count("\n") + 1
        raise _explained(complaint, text, line) from None


def _json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_table)
    except json.JSONDecodeError as error:
        raise _explained(error.msg, text, error.lineno) from None


def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f"{key} is given twice.")
    return dict(pairs)


def _yaml(text: str) -> Any:
    import yaml

    from rlctl.settings._yaml import load_yaml

    try:
        return load_yaml(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _explained(error.problem or "invalid YAML", text, line) from None
    except yaml.reader.ReaderError as error:
        raise _explained(error.reason, text, text.count("\n", 0, error.position) + 1) from None


def _explained(complaint: str, text: str, line: int) -> ValueError:
    """The parser's complaint, or the slip behind it where the line shows a usual one."""
    source = text.split("\n")[min(line - 1, text.count("\n"))].strip()[:200]
    bare = _QUOTED.sub('""', _without_comments(source))
    number = re.search(r"[=:]\s*([-+]?[0-9][0-9.,eE+-]*[0-9])", bare)
    cause = f"{complaint[:1].lower()}{complaint[1:]}{f' in: {source}' if source else '.'}"
    if re.match("Cannot (overwrite|declare|redefine|mutate)|Duplicate", complaint):
        cause = f"{source.partition('=')[0].strip()} is given twice."
    elif number and has_number_comma(number[1]):
        cause = comma_advice(number[1])
    elif re.search("[\u2018\u2019\u201c\u201d]", bare):
        cause = f"replace the curly quotes with straight ones in: {source}"
    elif "\\" in source and re.search("escape|hex value|scalar value", complaint):
        cause = f"a backslash within double quotes starts an escape. Use / in: {source}"
    elif "'\\t'" in complaint:
        cause = "YAML is indented with spaces, and this line has a tab."
    elif complaint == "Invalid value" and re.search(r"=\s*\[?\s*[A-Za-z]", bare):
        cause = f"TOML needs text in quotes, and true or false in lower case: {source}"
    elif complaint.startswith("Expecting"):
        cause += "\nJSON allows no comments, and no comma after the last item."
    return ValueError(f"line {line}: {cause}")


def _plain(value: Any, depth: int, budget: list[int]) -> Any:
    """A copy in which no two places share a list. The budget stops YAML's aliases multiplying."""
    budget[0] -= 1
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if budget[0] < 0:
        raise ValueError(f"it holds more than {MAX_VALUES:,} values.")
    if isinstance(value, dict):
        return {key: _plain(part, depth + 1, budget) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part, depth + 1, budget) for part in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return value.isoformat()  # TOML's dates and times, which a run's JSON could not hold.
