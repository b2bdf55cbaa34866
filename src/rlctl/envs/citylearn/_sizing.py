"""The tables from which CityLearn sizes a battery or a panel that a schema leaves to it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from rlctl._errors import pip_install

_VARIABLE = "CITYLEARN_LOCAL_MISC_PATH"


@contextlib.contextmanager
def sizing_tables_found(data_set: Path) -> Iterator[None]:
    """CityLearn also looks where its repository has them: data/misc, beside data/datasets."""
    before = os.environ.get(_VARIABLE)
    beside = str(data_set.resolve().parent.parent / "misc")
    os.environ[_VARIABLE] = os.pathsep.join(filter(None, (before, beside)))
    try:
        yield
    finally:
        if before is None:
            del os.environ[_VARIABLE]
        else:
            os.environ[_VARIABLE] = before


def sizing_advice(error: Exception) -> str:
    """The way out, if `error` says that sizing lacks something."""
    if type(error).__name__ == "OfflineDataError":
        return (
            "\nThis data set has its equipment sized from the tables in data/misc of CityLearn's "
            f"repository. Copy that folder too, and set {_VARIABLE} to its path."
        )
    if isinstance(error, ModuleNotFoundError) and "PySAM" in str(error):
        return f" Install it with:\n  {pip_install('nrel-pysam')}"
    return ""
