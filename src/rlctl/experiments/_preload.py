"""Run once in the fork server, so that each job's process starts with torch imported."""

import gc
import importlib
import os
import signal
import sys


def _preload() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the process that gives out jobs.
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    gc.disable()
    importlib.import_module("rlctl.training._train")
    catalogue = importlib.import_module("rlctl.runs._catalogue")
    for agent in catalogue.AGENTS:
        catalogue.agent_class(agent)
    gc.freeze()  # or each collection in a job would copy the pages that all of them share
    gc.enable()


if any("multiprocessing.forkserver" in word for word in sys.orig_argv):
    _preload()
