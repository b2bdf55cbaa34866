"""Names the machine that figures were measured on."""

import contextlib
import platform
from pathlib import Path

import numpy as np


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                processor = line.partition(":")[2].strip()
    return f"{processor}, Python {platform.python_version()}, NumPy {np.__version__}"
