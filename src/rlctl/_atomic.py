"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(drafts: Mapping[Path, Path]) -> Iterator[None]:
    """The block writes each draft. If it succeeds, each then takes the place of its target."""
    try:
        yield
        for draft in drafts:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        for draft, target in drafts.items():
            os.replace(draft, target)
    finally:
        for draft in drafts:
            with suppress(OSError):
                draft.unlink()
