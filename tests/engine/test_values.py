"""The extension's shortcuts give what NumPy gives."""

import copy

import numpy as np
import pytest
import torch

from rlctl import _core
from rlctl.engine._shared import Shared

ROW = np.arange(6, dtype=np.float32).reshape(2, 3)
FORMS = [ROW, ROW[None], ROW[:, ::-1], ROW.astype(np.float64), ROW.astype(">f4"), ROW.tolist(), 7]


@pytest.mark.parametrize("value", FORMS)
def test_setting_is_assigning(value):
    shared, expected = Shared.zeros((1, 2, 3), torch.device("cpu")), np.zeros((1, 2, 3))
    shared.set(value)
    expected[...] = value
    np.testing.assert_array_equal(shared.tensor, expected)
    with pytest.raises(ValueError, match="broadcast"):
        shared.set(ROW.reshape(3, 2))


def test_a_copy_of_shared_data_is_its_own():
    first = Shared.zeros((), torch.device("cpu"))
    second = copy.deepcopy(first)
    second.set(3)
    assert (first.tensor.item(), second.tensor.item()) == (0, 3)


def test_only_an_exact_finite_array_takes_the_short_way():
    copier = _core.finite_copier(ROW, lambda value: "the long way")
    made = copier(ROW)
    assert made is not ROW and not np.shares_memory(made, ROW) and (made == ROW).all()
    faulty = [np.where(ROW == 5, np.float32(fault), ROW) for fault in (np.nan, -np.inf)]
    for value in [*FORMS[1:], *faulty, np.ma.masked_array(ROW)]:
        assert copier(value) == "the long way"


def test_uniform_draws_come_from_the_generators_own_stream():
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    draw = _core.uniform_drawer(ours)
    assert [draw(), ours.normal(), draw()] == [theirs.random(), theirs.normal(), theirs.random()]
