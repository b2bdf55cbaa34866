"""Which kernels a tape uses."""

import os

from rlctl import _core


def instruction_set() -> str:
    """The fastest that this processor has, unless RLCTL_INSTRUCTION_SET names another."""
    return os.environ.get("RLCTL_INSTRUCTION_SET") or _core.instruction_sets()[0]
