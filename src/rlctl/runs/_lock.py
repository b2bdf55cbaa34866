"""One writer for a folder."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.util import register_after_fork
from pathlib import Path

from rlctl._errors import InputError, warn

_TAKEN = (errno.EAGAIN, errno.EACCES)
_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock however the process ends.

    Where a file system has no locks, a marker file is no substitute: after a kill on one machine
    it would keep another from resuming.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(folder / ".lock", "ab", opener=_no_link))
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
        # An environment's child would share the lock, and could hold it after a kill.
        register_after_fork(file, type(file).close)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.callback(fcntl.flock, file, fcntl.LOCK_UN)
        except OSError as error:
            if error.errno in _TAKEN:
                raise InputError(f"Another process is writing to {folder}.") from None
            if error.errno not in _UNSUPPORTED:
                raise InputError(f"Cannot lock {folder}: {error.strerror}.") from None
            warn("This file system has no locks. Keep to one process at a time for each run.")
        yield


def _no_link(path: str, flags: int) -> int:
    """Someone else's run must not make a file outside its folder."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)
