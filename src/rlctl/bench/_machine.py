"""Names the machine that figures were measured on, and the peers that it has."""

import contextlib
import platform
from importlib import metadata
from pathlib import Path

import numpy as np


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                processor = line.partition(":")[2].strip()
    return f"{processor}, Python {platform.python_version()}, NumPy {np.__version__}"


def peer_versions(packages: dict[str, str], notes: list[str]) -> dict[str, str]:
    """Of the peers whose package is installed. A note says how to get the others."""
    versions = {}
    for peer, package in packages.items():
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[peer] = metadata.version(package)
    if missing := dict.fromkeys(packages[peer] for peer in packages if peer not in versions):
        notes.append(f"To compare with more peers: pip install {' '.join(missing)}")
    return versions
