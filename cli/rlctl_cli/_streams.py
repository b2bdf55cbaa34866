"""Standard output and error that outlast their reader, so that `| head` costs no work."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO


class _Outlasting:
    """A stream that writes to the null device once its pipe is closed or its terminal gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        # From a file, EIO is a failing disk, which must be reported.
        self._signs_of_no_reader = (errno.EPIPE, errno.EIO) if stream.isatty() else (errno.EPIPE,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., Any], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            if error.errno not in self._signs_of_no_reader:
                raise
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), self._stream.fileno())


@contextmanager
def outlasting_streams() -> Iterator[None]:
    """This covers what an environment prints too, also in forked workers."""
    before = sys.stdout, sys.stderr
    streams: list[Any] = [stream and _Outlasting(stream) for stream in before]
    sys.stdout, sys.stderr = streams
    try:
        yield
    finally:
        sys.stdout, sys.stderr = before
        for stream in filter(None, streams):
            with suppress(OSError):  # Python flushes again at exit, and reports that.
                stream.flush()
