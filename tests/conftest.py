import gc

import pytest
import torch

from rlctl import _core

torch.set_num_threads(1)
# A full collection walks the million objects that torch and the collected tests keep alive.
gc.set_threshold(10_000)


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("RLCTL_INSTRUCTION_SET", request.param)
    return request.param
