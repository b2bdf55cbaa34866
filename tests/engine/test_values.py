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


def test_fewer_rows_fill_the_first_ones():
    shared = Shared.zeros((3, 3), torch.device("cpu"))
    shared.set(ROW)
    assert shared.tensor.tolist() == [*ROW.tolist(), [0, 0, 0]]


def test_a_row_is_written_as_it_is_or_as_it_is_read():
    table = np.zeros((3, 2, 3), np.float32)
    write = _core.row_writer(table, lambda value: 9)
    write(0, ROW), write(2, np.where(ROW == 5, np.float32(np.nan), ROW))
    assert table.tolist() == [ROW.tolist(), [[0] * 3] * 2, [[9] * 3] * 2]
    with pytest.raises(IndexError):
        write(3, ROW)


def test_weighted_choices_come_from_the_generators_own_stream():
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    weights = np.random.default_rng(0).integers(0, 3, (500, 4)) + np.array([0, 1, 0, 0])
    bounds = weights.cumsum(axis=1)
    expected = (bounds <= theirs.random((500, 1)) * bounds[:, -1:]).sum(axis=1)
    rows, chances = np.arange(500), np.zeros(500)
    assert _core.weighted_chooser(ours)(rows, weights, chances).tolist() == expected.tolist()
    assert chances.tolist() == (weights[rows, expected] / bounds[:, -1]).tolist()
    assert ours.normal() == theirs.normal()
