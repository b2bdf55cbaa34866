"""Settings files in TOML, YAML or JSON, as editors on any system save them."""

import codecs
import json
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlctl._errors import InputError
from rlctl.settings._literals import MAX_DEPTH, MAX_VALUES, comma_advice, has_number_comma

MAX_BYTES = 1 << 20

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_QUOTED = re.compile(r"""("(?:[^"\\\n]|\\.)*+"?|'[^'\n]*'|#.*)""")
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep."


class SettingsSyntaxError(Exception):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's table of settings. Names, types and ranges are the caller's to check."""
    path = Path(path).expanduser()
    data = _read(path)
    try:
        parse = _parser_for(path)
        text = _decode(data)
        settings = parse(text) if text.strip() else None
        if settings is None:
            return {}
        if not isinstance(settings, dict):
            raise SettingsSyntaxError("it must hold settings by name, not a list or a lone value.")
        return _plain(settings, depth=0, budget=[MAX_VALUES])
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except SettingsSyntaxError as error:
        place = f"{path}, line {error.line}" if error.line else path
        raise InputError(f"{place}: {error}") from None


def beyond_limits(toml: str) -> str:
    """Why `read_settings` would refuse a file of this valid TOML, or nothing."""
    if len(toml.encode("utf-8", "backslashreplace")) > MAX_BYTES:
        return f"it takes more than {MAX_BYTES >> 20} MiB."
    try:
        _plain(_toml(toml), depth=0, budget=[MAX_VALUES])
    except SettingsSyntaxError as error:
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
        raise SettingsSyntaxError("a settings file's name must end in .toml, .yaml, .yml or .json.")
    return parsers[suffix]


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        text = data.decode(encoding, errors="replace")
        # A legacy code page cannot be told from its bytes, but in a comment it does not matter.
        if encoding != "utf-8" or any("\ufffd" in _without_comment(x) for x in text.splitlines()):
            raise SettingsSyntaxError(
                f"this is not {encoding.upper()} text. Save the file as UTF-8.", line
            ) from None
    text = re.sub(r"\r\r?\n|\r", "\n", text.lstrip("\ufeff")).rstrip("\x1a")
    if "\0" in text:
        raise SettingsSyntaxError("this is not a text file. Save it as UTF-8.")
    # Text copied from a Markdown page keeps its fence. Blank lines keep the line numbers right.
    if fenced := re.fullmatch(r"(\s*)```\w*(\n.*\n)```\s*", text, re.DOTALL):
        text = fenced[1] + fenced[2]
    return _with_plain_spaces(text)


def _without_comment(line: str) -> str:
    return _QUOTED.sub(lambda found: "" if found[0][0] == "#" else found[0], line)


def _with_plain_spaces(text: str) -> str:
    """Text pasted from a web page has no-break spaces. Those within quotes are kept."""
    parts = _QUOTED.split(text)
    parts[::2] = [re.sub("[\u200b\ufeff]", "", part.replace("\xa0", " ")) for part in parts[::2]]
    return "".join(parts)


def _toml(text: str) -> Any:
    # tomllib takes quadratic time over a key with thousands of dots.
    if any(part.count(".") > 4 * MAX_DEPTH for part in re.split("[=,\n]", _QUOTED.sub("", text))):
        raise SettingsSyntaxError(_TOO_DEEP)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", str(error))
        if place is None:
            raise SettingsSyntaxError(f"{error}.") from None
        line = int(place[1] or text.count("\n") + 1)
        raise _explained(str(error)[: place.start()], text, line) from None


def _json(text: str) -> Any:
    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise SettingsSyntaxError(f"{key} is given twice.", _repeated_key_line(text))
            found[key] = value
        return found

    try:
        return json.loads(text, object_pairs_hook=table)
    except json.JSONDecodeError as error:
        before, after = text[: error.pos].rstrip(), text[error.pos :].lstrip(", \t\n")
        if (before.endswith(",") or text[error.pos :].startswith(",")) and after[:1] in ("]", "}"):
            line = before.count("\n") + 1
            raise SettingsSyntaxError("JSON allows no comma after the last item.", line) from None
        if after.startswith(("//", "/*", "#")):
            raise SettingsSyntaxError("JSON allows no comments. TOML does.", error.lineno) from None
        raise _explained(error.msg, text, error.lineno) from None
    except ValueError as error:
        raise SettingsSyntaxError(f"{error}.") from None


def _repeated_key_line(text: str) -> int | None:
    """json reports no position for a key, so the keys of each open object are followed here."""
    tables: list[set[str]] = []
    for token in re.finditer(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}]', text):
        if token[0] == "{":
            tables.append(set())
        elif token[0] == "}":
            tables.pop()
        elif token[2]:
            key = json.loads(token[1])
            if key in tables[-1]:
                return text.count("\n", 0, token.start()) + 1
            tables[-1].add(key)
    return None


def _yaml(text: str) -> Any:
    from rlctl.settings._yaml import YamlError, load_yaml

    try:
        return load_yaml(text)
    except YamlError as error:
        if error.explained:
            raise SettingsSyntaxError(str(error), error.line) from None
        raise _explained(str(error), text, error.line) from None


def _explained(complaint: str, text: str, line: int) -> SettingsSyntaxError:
    """The parser's complaint, or the slip behind it where the line shows a usual one."""
    source = text.split("\n")[min(line - 1, text.count("\n"))].strip()[:200]
    bare = _QUOTED.sub('""', _without_comment(source))
    number = re.search(r"[=:]\s*([-+]?[0-9][0-9.,eE+-]*[0-9])", bare)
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
    else:
        cause = f"{complaint[:1].lower()}{complaint[1:]}{f' in: {source}' if source else '.'}"
    return SettingsSyntaxError(cause, line)


def _plain(value: Any, depth: int, budget: list[int]) -> Any:
    """A copy in which no two places share a list. The budget stops YAML's aliases multiplying."""
    budget[0] -= 1
    if depth > MAX_DEPTH:
        raise SettingsSyntaxError(_TOO_DEEP)
    if budget[0] < 0:
        raise SettingsSyntaxError(f"it holds more than {MAX_VALUES:,} values.")
    if isinstance(value, dict):
        return {key: _plain(part, depth + 1, budget) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part, depth + 1, budget) for part in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return value.isoformat()  # TOML's dates and times, which a run's JSON could not hold.
