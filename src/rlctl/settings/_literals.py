"""Values as they are typed after --set and --env-arg. They are parsed, never evaluated."""

import re
from collections.abc import Sequence
from typing import Any

from rlctl._errors import InputError
from rlctl._nested import merged, nested

MAX_DEPTH = 16
MAX_LENGTH = 100_000
MAX_VALUES = 50_000

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_FLOAT = re.compile(
    rf"[-+]?(?:(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[-+]?[0-9]+)?|inf|nan)", re.I
)
_COMMA_NUMBER = re.compile(
    r"[-+]?[0-9]+(?:\.[0-9]{3})*(?:,[0-9]+)+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?", re.I
)
_QUOTES = {
    '"': '"',
    "'": "'",
    "“": "”",
    "\N{LEFT SINGLE QUOTATION MARK}": "\N{RIGHT SINGLE QUOTATION MARK}",
}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


def parse_assignments(items: Sequence[str], flag: str) -> dict[str, Any]:
    """KEY=VALUE pairs as a table. A dotted key makes a nested one. Later pairs merge over it."""
    table: dict[str, Any] = {}
    for item in items:
        key, equals, text = item.partition("=")
        path = [part.strip() for part in key.split(".")]
        if not equals or not all(path) or len(path) > MAX_DEPTH:
            raise InputError(f"{flag} takes KEY=VALUE, not {item!r}.")
        if not text.strip():
            raise InputError(f"{flag} {item} has no value. For empty text, write {key}='\"\"'.")
        try:
            value = parse_literal(text)
        except InputError as error:
            raise InputError(f"{flag} {key}: {error}") from None
        table = merged(table, nested(path, value))
    return table


def parse_literal(text: str) -> Any:
    """A number, true, false, none, a list, a table or quoted text. Anything else is plain text."""
    text = text.strip()
    if len(text) > MAX_LENGTH:
        raise InputError(f"A value may have {MAX_LENGTH:,} characters. Use a settings file.")
    if text[:1] in _CLOSERS or text[:1] in _QUOTES:
        values = _Parser(text).items(closer="", depth=0)
        return values[0] if len(values) == 1 and not text.endswith(",") else values
    if "," not in text:
        return parse_word(text)
    # 64,64 is a list. A part that only a decimal or a thousands comma would give is not.
    if has_number_comma(text) and re.search(r"^[-+]?0,[0-9]+$|,0[0-9]|,[0-9]+[eE]-", text):
        raise InputError(f"{comma_advice(text)} For a list, write [{text.replace(',', ', ')}].")
    parts = [part.strip() for part in text.removesuffix(",").split(",")]
    return [parse_word(part) for part in parts] if all(parts) else text


def parse_word(word: str) -> Any:
    """One unquoted value."""
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    number = parse_number(word)
    return word if number is None else number


def parse_number(word: str) -> int | float | None:
    word = word.replace("\N{MINUS SIGN}", "-")
    if len(word) > 400:
        return None
    if _INTEGER.fullmatch(word):
        return int(word)
    return float(word) if _FLOAT.fullmatch(word) else None


def has_number_comma(text: str) -> bool:
    """Whether `text` could be one number with a decimal comma or thousands commas."""
    return len(text) < 100 and bool(_COMMA_NUMBER.fullmatch(text))


def comma_advice(text: str) -> str:
    return (
        f"{text} is ambiguous. Write a number with a decimal point and no commas, "
        "as in 0.001 or 50_000."
    )


class _Parser:
    """A parser of lists and tables as TOML, JSON or Python spell them, with quotes optional."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def items(self, closer: str, depth: int) -> list[Any]:
        if depth > MAX_DEPTH:
            raise InputError(f"A value may be nested {MAX_DEPTH} deep.")
        found = []
        while self._peek() != closer:
            found.append(self._pair(depth) if closer == "}" else self._value(depth))
            if self._peek() == ",":
                self._at += 1
            elif self._peek() != closer:
                raise self._expected(f"a comma or {closer or 'the end'}")
        self._at += 1
        return found

    def _pair(self, depth: int) -> tuple[str, Any]:
        key = self._quoted() if self._peek() in _QUOTES else self._bare("=:,}")
        if self._peek() not in ("=", ":"):
            raise self._expected("=")
        self._at += 1
        return key, self._value(depth)

    def _value(self, depth: int) -> Any:
        opener = self._peek()
        if opener in _QUOTES:
            return self._quoted()
        if opener not in _CLOSERS:
            word = self._bare(",])}")
            if re.fullmatch(r"0[0-9]+", word):
                raise InputError(comma_advice(self._text))
            if " " in word and all(parse_number(part) is not None for part in word.split()):
                raise InputError(f"Expected a comma between the numbers in {word}.")
            return parse_word(word)
        self._at += 1
        items = self.items(_CLOSERS[opener], depth + 1)
        if opener != "{":
            return items
        table: dict[str, Any] = {}
        for key, value in items:
            if key in table:
                raise InputError(f"The key {key} is given twice in {self._text}.")
            table[key] = value
        return table

    def _quoted(self) -> str:
        # No escapes: a backslash is far more often part of a Windows path.
        closer = _QUOTES[self._peek()]
        end = self._text.find(closer, self._at + 1)
        if end < 0:
            self._at = len(self._text)
            raise self._expected(f"a closing {closer}")
        text, self._at = self._text[self._at + 1 : end], end + 1
        return text

    def _bare(self, stops: str) -> str:
        start = self._at
        while self._at < len(self._text) and self._text[self._at] not in stops:
            self._at += 1
        if word := self._text[start : self._at].strip():
            return word
        raise self._expected("a value")

    def _peek(self) -> str:
        while self._text[self._at : self._at + 1].isspace():
            self._at += 1
        return self._text[self._at : self._at + 1]

    def _expected(self, what: str) -> InputError:
        shown = self._text if len(self._text) < 80 else f"{self._text[:77]}..."
        return InputError(f"Expected {what} at character {self._at + 1} of {shown}")
