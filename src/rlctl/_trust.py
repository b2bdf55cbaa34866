"""Keeps the text of a run folder from being imported, whichever setting brings it to an import."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from rlctl._errors import InputError
from rlctl._layout import printable


class UntrustedCodeError(InputError):
    """A refusal to import code that only a run's folder names."""

    def __init__(self, run: str, code: Iterable[str]) -> None:
        names = ", ".join(map(printable, code))
        self.untrusted = f"The run {run} names code that would be run: {names}"
        super().__init__(
            f"{self.untrusted}\nIf you trust it, pass trust_code=True, or name it again."
        )


@dataclass(frozen=True)
class Untrusted:
    """Each text that the folder `run` gave and the user did not. By default there is none."""

    run: str = ""
    texts: frozenset[str] = frozenset()

    @contextmanager
    def barred(self) -> Iterator[None]:
        """Within this, `require_trusted` refuses them."""
        token = _BARRED.set(self)
        try:
            yield
        finally:
            _BARRED.reset(token)


_BARRED: ContextVar[Untrusted] = ContextVar("barred")


def require_trusted(reference: str) -> None:
    barred = _BARRED.get(Untrusted())
    if reference in barred.texts:
        raise UntrustedCodeError(barred.run, [reference])
