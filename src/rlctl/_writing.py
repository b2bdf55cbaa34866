"""Writing files so that they appear whole or not at all, with a message where that fails."""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, RunError, import_optional

PathLike = str | os.PathLike[str]


def cannot_write(path: Path, error: OSError) -> RunError:
    return RunError(f"Cannot write {path}: {error.strerror or error}.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from None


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


def write_atomically(path: Path, content: bytes) -> None:
    """For rlctl's own files. What a kill leaves behind is overwritten by the next write."""
    partial = path.with_name(f".{path.name}.partial")
    with replacing({partial: path}):
        partial.write_bytes(content)


@contextmanager
def drafts_for(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """For files that the user names: empty drafts, which replace them if the block succeeds."""
    targets = [Path(os.path.realpath(path)) for path in paths]
    with ExitStack() as cleanup:
        drafts = {_draft(target, cleanup): target for target in targets}
        with replacing(drafts):
            yield list(drafts)


@contextmanager
def picture_file(path: Path) -> Iterator[Callable[[Any], None]]:
    """Refuses what it can at once, and gives the function that saves a Matplotlib figure."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"A plot's name must end in .png, .svg or .pdf, unlike {path}.")
    import_optional("matplotlib", "A plot as a picture", '"rlctl[plot]"')
    with drafts_for([path]) as (draft,):

        def save(figure: Any) -> None:
            with writing(path):
                figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)

        yield save


def _draft(target: Path, cleanup: ExitStack) -> Path:
    draft = target.with_name(f".partial-{secrets.token_hex(4)}{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {target}: it exists, and is not a file.")
        for folder in reversed(target.parents):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, folder)
        draft.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None
    cleanup.callback(draft.unlink, missing_ok=True)
    return draft


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
