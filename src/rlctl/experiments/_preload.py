"""Run once in the fork server, so that each job's process starts with torch imported."""

import gc
import importlib
import os
import sys

from rlctl._signals import leave_signals_to_parent


def _preload() -> None:
    leave_signals_to_parent()  # Only this process can tell the parent when a job has ended.
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    gc.disable()
    importlib.import_module("rlctl.training._starting")
    catalogue = importlib.import_module("rlctl.settings._catalogue")
    for agent in catalogue.AGENTS:
        catalogue.agent_class(agent)
    gc.freeze()  # or each collection in a job would copy the pages that all of them share
    gc.enable()


if any("multiprocessing.forkserver" in word for word in sys.orig_argv):
    _preload()
