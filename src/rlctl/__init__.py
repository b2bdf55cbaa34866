"""Reinforcement learning: plain torch agents at the speed of C++."""

import importlib
from typing import TYPE_CHECKING, Any

from rlctl._errors import InputError, RlctlWarning, RunError

if TYPE_CHECKING:
    from rlctl.checking._check import check as check
    from rlctl.deploy._export import export as export
    from rlctl.deploy._loading import load as load
    from rlctl.experiments._compare import compare as compare
    from rlctl.experiments._figure import plot as plot
    from rlctl.experiments._sweep import sweep as sweep
    from rlctl.runs._building import make_agent as make_agent
    from rlctl.runs._result import Run as Run
    from rlctl.training._evaluate import evaluate as evaluate
    from rlctl.training._playing import Evaluation as Evaluation
    from rlctl.training._saved_run import save as save
    from rlctl.training._starting import resume as resume
    from rlctl.training._starting import train as train

# Imported on first use, so that `rlctl --help` and `rlctl.buffers` do without torch.
_HOMES = {
    "Evaluation": "rlctl.training._playing",
    "Run": "rlctl.runs._result",
    "check": "rlctl.checking._check",
    "compare": "rlctl.experiments._compare",
    "evaluate": "rlctl.training._evaluate",
    "export": "rlctl.deploy._export",
    "load": "rlctl.deploy._loading",
    "make_agent": "rlctl.runs._building",
    "plot": "rlctl.experiments._figure",
    "resume": "rlctl.training._starting",
    "save": "rlctl.training._saved_run",
    "sweep": "rlctl.experiments._sweep",
    "train": "rlctl.training._starting",
}
__all__ = ["InputError", "RlctlWarning", "RunError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("rlctl")
    if name not in _HOMES:
        raise AttributeError(f"module 'rlctl' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
