import pytest
import torch

from rlctl import _core

torch.set_num_threads(1)


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("RLCTL_INSTRUCTION_SET", request.param)
    return request.param
