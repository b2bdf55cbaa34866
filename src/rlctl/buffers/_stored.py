"""Saving, loading, copying and pickling, which all go through the one file format."""

import json
import os
import secrets
from pathlib import Path
from typing import Any, ClassVar, Self

from rlctl import _core
from rlctl._writing import replacing
from rlctl.buffers._spaces import space_from_json, space_to_json

_SPACE_SETTINGS = ("observation_space", "action_space")


class Stored:
    """A buffer that its constructor's arguments and its native state describe completely."""

    _kinds: ClassVar[dict[str, type["Stored"]]] = {}
    _kind: ClassVar[str]
    _rebuilt: ClassVar[set[str]] = {"_native", "_settings"}
    _native: Any
    _settings: dict[str, Any]

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind is not None:
            cls._kind = kind
            Stored._kinds[kind] = cls

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one file. If that fails, what was at `path` stays as it was."""
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise ValueError(f"cannot save to {os.fspath(path)}: it is not a regular file")
        partial = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with replacing({partial: target}), open(partial, "xb", buffering=0) as file:
                self._native.save(self._header(), file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The buffer as it was saved. A damaged file is a ValueError, and no file runs code."""
        with open(path, "rb", buffering=0) as file:
            try:
                reader = _core.BufferReader(file.fileno())
                stored, settings = _read_header(reader)
                if not issubclass(stored, cls) and stored._kind != cls._kind:
                    raise ValueError(f"it holds a {stored._kind}, not a {cls._kind}")
                buffer: Any = object.__new__(cls if stored._kind == cls._kind else stored)
                buffer._restore(stored, settings, reader)
            except ValueError as error:
                raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error
        return buffer

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        # Attributes of a user's subclass travel too.
        attributes = {key: value for key, value in vars(self).items() if key not in self._rebuilt}
        return self._native.save(self._header(), None), attributes

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        contents, attributes = state
        reader = _core.BufferReader(contents)
        self._restore(*_read_header(reader), reader)
        vars(self).update(attributes)

    def _take_over(self, other: "Stored") -> None:
        """Become `other` in contents and settings, while staying this object of this class."""
        own = {name: value for name, value in vars(other).items() if name in self._rebuilt}
        # A shortcut to a method is only for a class that has not overridden that method.
        overridden = [n for n in own if getattr(type(self), n, 0) != getattr(type(other), n, 0)]
        vars(self).update({name: value for name, value in own.items() if name not in overridden})

    def _header(self) -> str:
        settings = _convert_spaces(self._settings, space_to_json)
        return json.dumps({"kind": self._kind, "settings": settings}, allow_nan=False)

    def _restore(
        self, stored: type["Stored"], settings: dict[str, Any], reader: _core.BufferReader
    ) -> None:
        try:
            stored.__init__(self, **settings)
        except TypeError as error:
            raise ValueError(f"its settings are invalid: {error}") from error
        self._native.load(reader)


def _read_header(reader: _core.BufferReader) -> tuple[type[Stored], dict[str, Any]]:
    try:
        header = json.loads(reader.header())
        return Stored._kinds[header["kind"]], _convert_spaces(header["settings"], space_from_json)
    except (AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"its header is invalid: {error!r}") from error


def _convert_spaces(settings: dict[str, Any], convert: Any) -> dict[str, Any]:
    converted = {
        name: convert(value) if name in _SPACE_SETTINGS else value
        for name, value in settings.items()
    }
    if "extras" in settings:
        converted["extras"] = {name: convert(space) for name, space in settings["extras"].items()}
    return converted


def read_only(name: str) -> Any:
    """A read-only attribute that gives the constructor's argument of that name."""
    return property(lambda self: self._settings[name], doc=f"The `{name}` it was made with.")
