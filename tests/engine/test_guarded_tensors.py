"""Tensors that a function hands out, stores or replaces, its gradients, and errors in its data."""

import contextlib

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.checkpoint import checkpoint

from rlctl import _core
from rlctl.engine import _torch_internals, _torch_modes, record
from tests.engine.scenarios import (
    Holder,
    assert_as_eager,
    assert_eager_because,
    assert_recorded,
    at,
    eager,
    frozen,
    recorded,
)

# What is handed out.


@pytest.mark.parametrize(
    "change",
    [
        torch.Tensor.t_,
        lambda result: result.unsqueeze_(0),
        lambda result: setattr(result, "data", result * 2),
        torch.Tensor.requires_grad_,
    ],
)
@pytest.mark.parametrize("compute", [lambda x: x * 2, lambda x: x[1:]])
def test_a_result_that_the_caller_changes(change, compute):
    def scenario(x):
        def between(call, result):
            seen = frozen(result), result.requires_grad
            if call == 40:
                change(result)
            return seen

        return lambda: compute(x), between

    assert_recorded(scenario)


@eager("the tensor that it hands out (test_guarded_tensors.py, line")
def test_a_result_that_the_caller_changes_at_each_call(x):
    return lambda: x[:1] * 2, lambda call, result: result.squeeze_(0)


@recorded
def test_a_gradient_whose_data_is_replaced(x):
    weight = torch.ones(3, requires_grad=True)

    def between(call, result):
        gradient = frozen(weight.grad)
        if call == 40:
            weight.grad.data = weight.grad.clamp(-1, 1)
        weight.grad = None
        return gradient

    return lambda: (weight * x).sum().backward(), between


@pytest.mark.parametrize("take", [lambda gradient: gradient, torch.Tensor.detach])
def test_the_last_calls_gradient_as_a_result(take):
    def scenario(x):
        weight = torch.ones(3, requires_grad=True)
        weight.grad = torch.zeros(3)

        def function():
            last, weight.grad = take(weight.grad), None
            (weight * x).sum().backward()
            return last

        return function, None

    assert_as_eager(scenario)


@recorded
def test_stored_and_returned_tensors_that_share_memory(x):
    agent = Holder()

    def function():
        agent.whole = x * 2
        agent.row = agent.whole[1]
        return agent.whole[:, 0]

    def between(call, result):
        agent.whole.add_(1)
        return agent.row, result

    return function, between


@recorded
def test_a_distribution_that_is_stored_while_acting(x):
    agent = Holder(mean=nn.Linear(3, 2), std=nn.Parameter(torch.ones(2)))

    @torch.no_grad()
    def function():
        mean = agent.mean(x)
        agent.last = torch.distributions.Normal(mean, agent.std.expand_as(mean))
        return agent.last.sample()

    return function, lambda call, result: (result, agent.last.mean, agent.last.stddev)


@recorded
def test_figures_that_are_stored_by_an_update(x):
    agent = Holder(layer=nn.Linear(3, 2))

    def function():
        agent.layer.zero_grad()
        values = agent.layer(x)
        agent.loss, agent.mean = values.square().mean(), values.mean()
        agent.loss.backward()

    return function, lambda call, result: (agent.loss, agent.mean)


@eager("agent.loss", "backward pass is still to come")
def test_the_stored_loss_of_a_second_network(x):
    agent = Holder(first=nn.Linear(3, 2), second=nn.Linear(3, 2))

    def function():
        agent.first(x).sum().backward()
        agent.loss = agent.second(x).sum()

    return function, lambda call, result: torch.autograd.grad(agent.loss, agent.second.weight)


# What is replaced before it is read.


@pytest.mark.parametrize("as_buffer", [True, False])
@pytest.mark.parametrize("draw", [lambda old: torch.randn(old.shape), torch.randn_like])
def test_noise_that_is_drawn_anew(as_buffer, draw):
    class Noisy(nn.Linear):
        def forward(self, x):
            self.noise = draw(self.noise)
            return super().forward(x) + self.noise

    def scenario(x):
        layer = Noisy(3, 2)
        (layer.register_buffer if as_buffer else layer.__setattr__)("noise", torch.zeros(2))

        def between(call, result):
            seen = frozen((result, layer.noise))
            layer.noise = torch.zeros(4, 2) if call == 40 else layer.noise
            return seen

        return lambda: layer(x), between

    assert_recorded(scenario)


@recorded
def test_figures_that_are_updated_together(x):
    figures = {"fresh": True}

    def function():
        figures.update(mean=x.mean(), fresh=True)
        figures.update({"sum": x.sum()})

    def between(call, result):
        seen, figures["fresh"] = dict(figures), call % 3 > 0
        return seen

    return function, between


def test_a_replaced_tensor_whose_identity_counts():
    def scenario(x):
        start = torch.zeros(3)
        agent = Holder(last=torch.zeros(3), starts=[start])

        def function():
            fresh = agent.last is agent.starts[0]
            agent.last = x[0] * 2
            return x * fresh

        return function, at(5, lambda: setattr(agent, "last", start))

    assert_as_eager(scenario)


# Gradients and modes.


@recorded
def test_a_parameter_that_a_counter_thaws(x):
    agent = Holder(updates=0, layer=nn.Linear(3, 2))

    def function():
        agent.updates += 1
        agent.layer.bias.requires_grad = agent.updates > 40
        agent.layer.zero_grad()
        agent.layer(x).square().sum().backward()

    return function, lambda call, result: [p.grad for p in agent.layer.parameters()]


@recorded
def test_a_leaf_behind_an_earlier_view(x):
    weight = torch.ones(2, 3, requires_grad=True)
    row = weight[0]

    def between(call, result):
        gradient = frozen(weight.grad)
        weight.grad = None if call % 3 == 0 else weight.grad
        return gradient

    return lambda: (row * x).sum().backward(), between


def test_inference_mode_is_checked():
    x = torch.ones(1)
    step = record(lambda: x + torch.is_inference_mode_enabled())
    for inferring in [False] * 4 + [True] * 4 + [False]:
        with torch.inference_mode(inferring), torch.no_grad():
            assert step().add_(1) == 2 + inferring
    assert step.engine == "native"


@pytest.mark.parametrize("through_symbols", [True, False])
def test_each_mode_of_torch_is_seen_with_or_without_its_symbols(through_symbols, monkeypatch):
    if not through_symbols:
        monkeypatch.setattr(_torch_internals, "MODE_SYMBOLS", [("no_such_symbol", None)])
    monkeypatch.setattr(_torch_modes, "_fastest_queries", _torch_modes._fastest_queries.__wrapped__)
    queries = _torch_modes.mode_queries(torch.device("cpu"))
    usual = {name: ask() for name, ask in queries.items()}

    def changed():
        return {name.split()[1] for name, ask in queries.items() if ask() != usual[name]}

    with torch.no_grad():
        assert changed() == {"gradient"}
    with torch.inference_mode():
        assert changed() == {"gradient", "inference"}
    with torch.autocast("cpu"):
        assert changed() == {"autocast"}
    torch.set_default_dtype(torch.float64)
    try:
        assert changed() == {"default"}
    finally:
        torch.set_default_dtype(torch.float32)


def test_an_objects_attributes_stay_as_they_were_when_its_keys_are_unshared():
    class Holder:
        def __init__(self):
            self.first, self.last = 1, []

    holder = Holder()
    attributes, last = vars(holder), holder.last
    _core.unshare_keys(attributes)
    holder.first = 2
    assert vars(holder) is attributes and holder.last is last
    assert list(attributes.items()) == [("first", 2), ("last", [])]


def checkpointed(middle, reentrant):
    def scenario(x):
        first, rest = nn.Linear(3, 5), nn.Sequential(middle, nn.Linear(5, 2))
        network = nn.Sequential(first, rest)

        def function():
            network.zero_grad()
            checkpoint(rest, first(x), use_reentrant=reentrant).square().sum().backward()

        return function, lambda call, result: [p.grad for p in network.parameters()]

    return scenario


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing(reentrant):
    assert_recorded(checkpointed(nn.Tanh(), reentrant))
    assert_eager_because(checkpointed(nn.Dropout(0.01), reentrant), "random", "checkpoint")


# Optimizers that cannot take the fused step as they are.


class WithoutOptions(torch.optim.Adam):
    def __init__(self, parameters):
        torch.optim.Optimizer.__init__(self, parameters, {"lr": 0.1})

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.sub_(0.1 * parameter.grad)


class WithMoreState(torch.optim.Adam):
    def step(self):
        super().step()
        for state in self.state.values():
            state["note"] = "stepped"


class CountsInPython(torch.optim.Adam):
    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            state = self.state[parameter]
            state["step"] = state.get("step", 0) + 1
            parameter.sub_(parameter.grad * (0.1 if state["step"] < 50 else 0.01))


def with_integer_steps(parameters):
    optimizer = torch.optim.Adam(parameters := list(parameters))
    for parameter in parameters:
        moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[parameter] = {"step": torch.tensor(3), **moments}
    return optimizer


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (WithoutOptions, ""),
        (WithMoreState, ""),
        (CountsInPython, "step"),
        (with_integer_steps, ".item()"),
    ],
)
def test_an_unusual_adam(make, reason):
    def scenario(x):
        layer = nn.Linear(3, 2)
        optimizer = make(layer.parameters())

        def function():
            optimizer.zero_grad()
            layer(x).square().mean().backward()
            optimizer.step()

        return function, lambda call, result: list(layer.parameters())

    if reason:
        assert_eager_because(scenario, reason)
    else:
        assert_recorded(scenario)


# Shapes and errors that depend on the data.


@pytest.mark.parametrize(
    "cut",
    [
        lambda x, sizes: torch.tensor_split(x, sizes)[0].sum(),
        lambda x, sizes: pack_padded_sequence(x[:, :1], sizes).data.sum(),
    ],
)
def test_sizes_that_are_in_a_tensor(cut):
    def scenario(x):
        sizes = torch.tensor([2])
        return lambda: cut(x, sizes), at(40, lambda: sizes.fill_(3))

    assert_eager_because(scenario, "a shape in it depends on the data", "tensors.py, line")


def factor(matrix):
    return torch.linalg.cholesky(matrix)


def named_handler(matrix):
    try:
        with torch.no_grad():
            return factor(matrix)
    except KeyError:
        raise
    except (TypeError, torch.linalg.LinAlgError):
        return matrix * 0


def bare_handler(matrix):
    try:
        return factor(matrix)
    except:  # noqa: E722
        return matrix * 0


def suppressing(matrix):
    with contextlib.suppress(RuntimeError):
        return factor(matrix)
    return matrix * 0


def other_handlers(matrix):
    try:
        with torch.no_grad():
            return factor(matrix)
    except KeyboardInterrupt:
        return None
    finally:
        matrix.add_(0)


@pytest.mark.parametrize("function", [named_handler, bare_handler, suppressing])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_error_that_the_function_handles(function, sign):
    def scenario(x):
        matrix = torch.eye(2) * sign
        return lambda: function(matrix), at(40, matrix.neg_)

    assert_eager_because(scenario, "handles an error", "linalg", "tensors.py, line")


@recorded
def test_handlers_of_other_errors(x):
    matrix = torch.eye(2)
    return lambda: other_handlers(matrix), None


def test_an_error_leaves_the_counters_as_eager_would():
    agent, x, index = Holder(tried=0, done=0), torch.ones(3), torch.zeros(1, dtype=torch.int64)

    def function():
        agent.tried += 1
        result = x[index]
        agent.done += 1
        return result

    step = record(function)
    for position in (0, 1, 2, 3, 1):
        index.fill_(position)
        with contextlib.suppress(IndexError):
            step()
    assert (step.engine, agent.tried, agent.done) == ("native", 5, 4)
