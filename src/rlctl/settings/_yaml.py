"""YAML as plain data. PyYAML only parses: no tag builds an object, and numbers read as in --set."""

from typing import Any

import yaml

from rlctl.settings._literals import (
    MAX_DEPTH,
    MAX_VALUES,
    comma_advice,
    has_number_comma,
    parse_word,
)

_WORDS = {"": None, "~": None, "yes": True, "no": False, "on": True, "off": False}
_SPECIAL_FLOATS = (".inf", "+.inf", "-.inf", ".nan")
_TAG = "tag:yaml.org,2002:"


class YamlError(Exception):
    """`explained` is False where the message is the parser's own."""

    def __init__(self, cause: str, line: int, explained: bool = True) -> None:
        super().__init__(cause)
        self.line = line
        self.explained = explained


def load_yaml(text: str) -> Any:
    try:
        return _Reader(text).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise YamlError(error.problem or "invalid YAML", line, explained=False) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlError("there is a control character here.", line) from None


class _Reader:
    """Builds values straight from the parser's events, so a limit stops the reading at once."""

    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, Loader=yaml.SafeLoader)
        self._anchors: dict[str, Any] = {}
        self._values = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, depth=0)
                if found is not None and value is not None:
                    raise _error(event, "a second document starts here. Keep one in each file.")
                found = value if found is None else found
        return found

    def _value(self, event: Any, depth: int, in_brackets: bool | None = False) -> Any:
        self._count(event, 1)
        if depth > MAX_DEPTH:
            raise _error(event, f"values are nested more than {MAX_DEPTH} deep.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _error(event, f"*{event.anchor} refers to nothing that is complete above it.")
            return self._anchors[event.anchor]
        kind = (event.tag or "").removeprefix(_TAG)
        if kind not in ("", "str", "int", "float", "bool", "null", "seq", "map", "python/tuple"):
            raise _error(event, f"the tag {event.tag.replace(_TAG, '!!')} is not plain data.")
        if isinstance(event, yaml.MappingStartEvent):
            value: Any = self._table(event, depth)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1, event.flow_style) for item in self._children()]
        elif kind == "str" or (event.style and not kind):
            value = event.value
        else:
            value = _scalar(event, in_brackets)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _table(self, start: Any, depth: int) -> dict[str, Any]:
        table: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise _error(event, "a setting's name must be plain text.")
            key, value = event.value, self._value(next(self._events), depth + 1, start.flow_style)
            if key in table:
                raise _error(event, f"{key} is given twice.")
            if start.flow_style and value is None and key[:1].isdigit():
                raise _error(event, comma_advice(f"The comma before {key}"))
            if key == "<<":
                inherited = self._merge(event, value) | inherited
            else:
                table[key] = value
        return inherited | table

    def _merge(self, event: Any, value: Any) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for table in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(table, dict):
                raise _error(event, "<< merges tables, and this is not one.")
            self._count(event, len(table) + 1)
            merged |= table
        return merged

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise _error(event, f"it holds more than {MAX_VALUES:,} values.")

    def _children(self) -> Any:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event


def _scalar(event: Any, in_brackets: bool | None) -> Any:
    word = event.value
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    if word.lower() in _SPECIAL_FLOATS:
        return float(word.replace(".", ""))
    if in_brackets and len(word) > 1 and word.isdigit() and word[0] == "0":
        raise _error(event, comma_advice(f"The comma before {word}"))
    if word[0] in "\u2018\u201c":
        raise _error(event, f"replace the curly quotes with straight ones in: {word}")
    if has_number_comma(word):
        raise _error(event, f"{comma_advice(word)} A list needs brackets, as in [64, 64].")
    return parse_word(word)


def _error(event: Any, cause: str) -> YamlError:
    return YamlError(cause, event.start_mark.line + 1)
