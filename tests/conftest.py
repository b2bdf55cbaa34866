import gc

import pytest
import torch

from rlctl import _core
from rlctl.training._health import Health

torch.set_num_threads(1)
# A full collection walks the million objects that torch and the collected tests keep alive.
gc.set_threshold(10_000)


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("RLCTL_INSTRUCTION_SET", request.param)
    return request.param


@pytest.fixture(autouse=True)
def _short_runs_need_not_learn(request, monkeypatch):
    """Most tests train for a hundred steps, and take any other warning for an error."""
    if not request.node.get_closest_marker("judged"):
        monkeypatch.setattr(Health, "warnings", lambda _: [])
