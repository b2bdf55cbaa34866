"""YAML as plain data: no tag builds an object, names are text, and numbers read as in --set."""

import re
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
_PLAIN_TAGS = ("word", "str", "int", "float", "bool", "null", "seq", "map", "python/tuple")


class _Loader(yaml.SafeLoader):
    """A loader that refuses repeated names and decimal commas, and stops at once at a limit."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._values = self._depth = 0
        self._complete: dict[str, Any] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, is_key = self.peek_event(), parent is not None and index is None
        self._count(event, not is_key)
        if self._depth > MAX_DEPTH:
            raise _error(event, f"values are nested more than {MAX_DEPTH} deep.")
        # An anchor counts once its value is complete, so it may be used again but not in itself.
        self.anchors = self._complete if isinstance(event, yaml.AliasEvent) else {}
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not (is_key or isinstance(event, yaml.AliasEvent)):
            self._complete[event.anchor] = node
            is_in_brackets = node.tag == "word" and parent is not None and parent.flow_style
            if is_in_brackets and re.fullmatch("0[0-9]+", node.value):
                raise _error(node, comma_advice(f"The comma before {node.value}"))
        return node

    def construct_plain(self, node: Any) -> Any:
        kind = node.tag.removeprefix(_TAG)
        if kind not in _PLAIN_TAGS:
            raise _error(node, f"the tag {node.tag.replace(_TAG, '!!')} is not plain data.")
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node)
        if isinstance(node, yaml.SequenceNode):
            return self.construct_sequence(node)
        return node.value if kind == "str" else _word(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        table: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, item in node.value:
            name, value = self.construct_scalar(key), self.construct_object(item)
            if name in table:
                raise _error(key, f"{name} is given twice.")
            if node.flow_style and value is None and name[:1].isdigit():
                raise _error(key, comma_advice(f"The comma before {name}"))
            if name != "<<":
                table[name] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise _error(key, "<< merges tables, and this is not one.")
                self._count(key, len(other) + 1)
                inherited = other | inherited
        return inherited | table

    def _count(self, place: Any, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise _error(place, f"it holds more than {MAX_VALUES:,} values.")


# YAML 1.1 would read 1e-4 as text, 010 as 8 and 12:30 as 750, so all unquoted text goes to `_word`.
_Loader.yaml_implicit_resolvers = {None: [("word", re.compile(""))]}
_Loader.yaml_constructors = {None: _Loader.construct_plain}


def load_yaml(text: str) -> Any:
    loader, found = _Loader(text), None
    while loader.check_node():
        node = loader.get_node()
        value = loader.construct_document(node)
        if found is not None and value is not None:
            raise _error(node, "a second document starts here. Keep one in each file.")
        found = value if found is None else found
    return found


def _word(node: Any) -> Any:
    word = node.value
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    if word.lower() in _SPECIAL_FLOATS:
        return float(word.replace(".", ""))
    if word[0] in "\u2018\u201c":
        raise _error(node, f"replace the curly quotes with straight ones in: {word}")
    if has_number_comma(word):
        raise _error(node, f"{comma_advice(word)} A list needs brackets, as in [64, 64].")
    return parse_word(word)


def _error(place: Any, cause: str) -> ValueError:
    return ValueError(f"line {place.start_mark.line + 1}: {cause}")
