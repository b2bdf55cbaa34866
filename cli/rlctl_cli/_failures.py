"""Turns the library's errors and warnings into messages and exit statuses."""

import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.text import Text

import rlctl
from rlctl_cli._output import command, err


def say(label: str, style: str, message: str) -> None:
    """A terminal gets lines broken between words, except indented ones: those are for pasting."""
    for line in Text.assemble((f"{label}: ", style), message).split():
        err.print(line, soft_wrap=line.plain.startswith(" ") or not err.is_terminal)


@contextmanager
def reported() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = _warning_printer(warnings.showwarning)
        try:
            yield
        except Exception as error:
            is_systems = isinstance(error, OSError | MemoryError) and not _users_frames(error)
            if is_systems or isinstance(error, rlctl.InputError | rlctl.RunError):
                _print_message(error)
            else:
                _print_traceback(error)
            sys.exit(2 if isinstance(error, rlctl.InputError) else 1)


def _warning_printer(usual: Any) -> Any:
    shown = set()

    def show(message: Any, category: type, *where: Any) -> None:
        if not issubclass(category, rlctl.RlctlWarning):
            usual(message, category, *where)
        elif str(message) not in shown:
            shown.add(str(message))
            say("Warning", "bold yellow", str(message))

    return show


def _print_message(error: Exception) -> None:
    lines = [str(error) or type(error).__name__, *getattr(error, "__notes__", ())]
    if cause := getattr(error, "untrusted", None):
        words = sys.argv[1:]
        words.insert(words.index("--") if "--" in words else len(words), "--trust-code")
        lines = [cause, "If you trust it, run:", f"  {command(*words)}"]
    say("Error", "bold red", "\n".join(lines))


def _users_frames(error: BaseException) -> Any:
    """The traceback from where it last left rlctl, or None if it never did."""
    ours = Path(rlctl.__file__).parent
    frame, found = error.__traceback__, None
    while frame:
        if Path(frame.tb_frame.f_code.co_filename).is_relative_to(ours):
            found = frame.tb_next
        frame = frame.tb_next
    while found and found.tb_frame.f_code.co_filename.startswith("<frozen importlib"):
        found = found.tb_next
    module = found.tb_frame.f_globals.get("__name__", "") if found else ""
    return None if module.split(".")[0] in sys.stdlib_module_names else found


def _print_traceback(error: BaseException) -> None:
    frames = _users_frames(error)
    if not frames and not isinstance(error, SyntaxError):  # which shows its own file and line
        frames = error.__traceback__
    traceback.print_exception(type(error), error, frames)
