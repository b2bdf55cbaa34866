"""A NumPy array that is refilled in place is an input. One that Python reads must stay as it is."""

import collections

import numpy as np
import pytest
import torch
from torch import nn

from tests.engine.scenarios import assert_eager_because, assert_recorded, at, eager, recorded

Batch = collections.namedtuple("Batch", "obs index rng")


def refilled(use):
    def scenario(x):
        values = np.random.default_rng(0)
        batch = Batch(np.ones((4, 3), np.float32), np.zeros(2, np.int64), values)
        function = use(x, batch.obs, batch)

        def between(call, result):
            result = torch.as_tensor(result).clone()
            batch.obs[:], batch.index[:] = values.normal(size=(4, 3)), values.integers(4, size=2)
            return result

        return function, between

    return scenario


def as_tensor(array, scale=1):
    return torch.as_tensor(array) * scale


def first_row(array):
    return array[0]


def mean_of_first(*arrays, **named):
    return float(np.mean((arrays or list(named.values()))[0]))


def stacked(*arrays):
    return float(np.stack(arrays).sum())


class Converts(nn.Module):
    @torch.no_grad()
    def forward(self, obs):
        return torch.as_tensor(obs).tanh()


class Reads(nn.Module):
    def forward(self, obs):
        return float(obs[0, 0])


def through_a_variable(x, a, batch):
    def function():
        rows = a[1:3]
        return x[:2] + torch.from_numpy(rows)

    return function


def view_read_later(x, a, batch):
    def function():
        rows = a[1:3]
        return x * float(rows.sum())

    return function


def unpacked(x, a, batch):
    pair = (a, batch.index)

    def function():
        obs, index = pair
        return torch.as_tensor(obs)[index]

    return function


def with_(value, function):
    return lambda: function(value)


SHARED = {
    "legacy": lambda x, a, b: lambda: x + torch.Tensor(a) + torch.FloatTensor(a),
    "converted": lambda x, a, b: lambda: torch.Tensor(b.index) + torch.LongTensor(b.index),
    "copied": lambda x, a, b: lambda: torch.tensor(a, dtype=torch.float64) + torch.asarray(a),
    "helper": lambda x, a, b: lambda: as_tensor(a) + as_tensor(scale=2, array=a),
    "returned_view": lambda x, a, b: lambda: x + torch.as_tensor(first_row(a)),
    "module": lambda x, a, b: with_(nn.Sequential(Converts()), lambda network: network(a)),
    "new_axis": lambda x, a, b: lambda: x + torch.from_numpy(a[None]),
    "row": lambda x, a, b: lambda: x + torch.from_numpy(a[1]),
    "columns": lambda x, a, b: lambda: torch.from_numpy(a[:, 1:].T) + 0,
    "reshape": lambda x, a, b: lambda: torch.from_numpy(a.reshape(a.shape[1], -1)) + 0,
    "expand_dims": lambda x, a, b: lambda: x + torch.tensor(np.expand_dims(np.asarray(a), axis=0)),
    "index": lambda x, a, b: lambda: x[b.index] + x.t()[:, b.index].t(),
    "length": lambda x, a, b: lambda: torch.as_tensor(a) / len(a),
    "field": lambda x, a, b: lambda: x + torch.as_tensor(b.obs),
    "item": lambda x, a, b: with_({"obs": a}, lambda d: x + torch.as_tensor(d["obs"])),
    "items": lambda x, a, b: with_(
        {"obs": a}, lambda d: {key: torch.as_tensor(v) for key, v in d.items()}["obs"] + x
    ),
    "map": lambda x, a, b: with_([a, a], lambda pair: sum(map(torch.as_tensor, pair))),
    "variable": through_a_variable,
    "unpacked": unpacked,
}
READ = {
    "number": lambda x, a, b: lambda: x * float(a[1][2]),
    "view": view_read_later,
    "returned_view": lambda x, a, b: lambda: x * float(first_row(a).sum()),
    "copy": lambda x, a, b: lambda: x * float(a.T.reshape(-1)[3]),
    "arguments": lambda x, a, b: lambda: x * stacked(a, a),
    "keywords": lambda x, a, b: lambda: x * mean_of_first(obs=a),
    "module": lambda x, a, b: with_(Reads(), lambda network: x * network(a)),
    "tuple": lambda x, a, b: lambda: x * float(np.sum((a, a))),
    "values": lambda x, a, b: with_({"obs": a}, lambda d: x * float(sum(d.values()).sum())),
    "pairs": lambda x, a, b: with_(
        {"obs": a}, lambda d: x * float(sum(dict([pair]).popitem()[1].sum() for pair in d.items()))
    ),
    "iterated": lambda x, a, b: lambda: x * sum([int(i) for i in b.index]),
    "taken_apart": lambda x, a, b: with_([b.index], lambda p: x * sum([int(i) for i, _ in p])),
    "index_of_an_array": lambda x, a, b: lambda: x * float(np.arange(4)[b.index].sum()),
}


@pytest.mark.parametrize("name", SHARED)
def test_an_array_that_goes_to_torch_is_an_input(name):
    assert_recorded(refilled(SHARED[name]))


@pytest.mark.parametrize("name", READ)
def test_an_array_that_python_reads_is_named(name):
    assert_eager_because(refilled(READ[name]), "NumPy array", "test_guarded_arrays.py, line")


@recorded
def test_a_shared_array_that_is_resized(x):
    row = np.ones(3, np.float32)

    def grow():
        row.resize(50_000, refcheck=False)
        row[:] = 0.5

    return lambda: x * torch.from_numpy(row).mean(), at(40, grow)


@recorded
def test_a_shared_array_that_is_reshaped(x):
    table = np.arange(6.0).reshape(2, 3)
    return lambda: x * torch.from_numpy(table)[1, 0], at(40, lambda: table.resize(3, 2))


@eager("NumPy array total", "through a tensor")
def test_an_array_that_is_read_after_its_tensor_has_changed(x):
    total = np.zeros(1)
    alias = torch.from_numpy(total)
    return lambda: (alias.add_(1), x * float(total[0]))[1], None


@recorded
def test_two_tensors_that_change_one_array(x):
    total = np.zeros(3, np.float32)
    alias = torch.from_numpy(total)
    return lambda: (alias.add_(x[0]), torch.from_numpy(total).mul_(0.5) + 0)[1], None
