"""Whatever Python state a function depends on, each call gives eager's result."""

import copy
import dataclasses
import functools
import gc
import itertools
import logging
import operator
import random
import sys
import time
import types
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal

from rlctl import RlctlWarning
from rlctl.engine import Adam, _guarded, _torch_internals, record
from rlctl.engine._engine import Engine
from rlctl.engine._guards import _checks
from tests.engine.scenarios import (
    Holder,
    assert_as_eager,
    assert_eager_because,
    assert_recorded,
    at,
    frozen,
    play,
)

SCALE = 1.0
RECORDED, EAGER = [], []


def stays_recorded(scenario):
    RECORDED.append(scenario)
    return scenario


def runs_eagerly(*words):
    def add(scenario):
        EAGER.append(pytest.param(scenario, words, id=scenario.__name__))
        return scenario

    return add


# Numbers that change now and then, wherever they are kept.


@stays_recorded
def attribute(x):
    holder = Holder(scale=1.0)
    return lambda: x * holder.scale, at(40, lambda: setattr(holder, "scale", 2.0))


@stays_recorded
def module_global(x):
    globals()["SCALE"] = 1.0
    return lambda: x * SCALE, at(40, lambda: globals().update(SCALE=3.0))


@stays_recorded
def cell(x):
    scale = 1.0

    def change():
        nonlocal scale
        scale = 2.0

    return lambda: torch.stack([row * scale for row in x]), at(40, change)


@stays_recorded
def class_attribute(x):
    class Base:
        scale = 1.0

    class Child(Base):
        def __call__(self):
            return x * type(self).scale + self.scale

    return Child(), at(40, lambda: setattr(Base, "scale", 2.0))


@stays_recorded
def slots_behind_a_property(x):
    @dataclasses.dataclass(slots=True)
    class Schedule:
        level: float = 1.0

        @property
        def scale(self):
            return min(self.level, 5.0)

    schedule = Schedule()
    return lambda: x * schedule.scale, at(40, lambda: setattr(schedule, "level", 2.0))


@stays_recorded
def nested_containers(x):
    table = {"rows": [[1.0, 2.0, 3.0]]}
    return lambda: x * torch.tensor(table["rows"]), at(40, table["rows"][0].reverse)


@stays_recorded
def key_that_appears(x):
    options = {}

    def function():
        return x * options.get("scale", 1.0) + ("scale" in options)

    return function, at(40, lambda: options.update(scale=2.0))


@stays_recorded
def attribute_that_appears(x):
    holder = Holder()
    return lambda: x * getattr(holder, "scale", 1.0), at(40, lambda: setattr(holder, "scale", 2))


@stays_recorded
def attribute_by_a_computed_name(x):
    holder = Holder(scale_1=1.0)
    change = at(40, lambda: setattr(holder, "scale_1", 2.0))
    return lambda: x * getattr(holder, f"scale_{x.dim() - 1}"), change


@stays_recorded
def numbered_attributes_beside_a_counter(x):
    agent = Holder(scale_0=1.0, scale_1=1.0, steps=0)

    def function():
        scales = [getattr(agent, f"scale_{i}") * getattr(agent, "scale_" + str(i)) for i in (0, 1)]
        return x * sum(scales)

    def between(call, result):
        agent.steps, agent.scale_1 = call, 1.0 + (call > 40)
        return result

    return function, between


@stays_recorded
def object_that_a_call_returns(x):
    holders = [Holder(scale=1.0), Holder(scale=0.5)]
    change = at(40, lambda: setattr(holders[0], "scale", 2.0))
    return lambda: x * min(holders, key=holders.index).scale, change


@runs_eagerly("cannot be followed", "attrgetter")
def attributes_read_in_c(x):
    holder = Holder(scale=1.0)
    change = at(40, lambda: setattr(holder, "scale", 2.0))
    return lambda: x * operator.attrgetter("scale")(holder), change


@stays_recorded
def copied_settings(x):
    holder = types.SimpleNamespace(scale=1.0)
    change = at(40, lambda: setattr(holder, "scale", 2.0))
    return lambda: x * copy.copy(holder).scale, change


@stays_recorded
def dict_with_attributes(x):
    class Options(dict):
        __getattr__ = dict.__getitem__

    options = Options(scale=1.0)
    return lambda: x * options.scale, at(40, lambda: options.update(scale=2.0))


@stays_recorded
def default_argument_and_partial(x):
    scales, shifts = [1.0], [0.0]
    function = functools.partial(lambda shift, scale=scales: x * scale[0] + shift[0], shifts)

    def between(call, result):
        scales[0], shifts[0] = 1.0 + (call > 40), float(call > 80)
        return result

    return function, between


@stays_recorded
def weak_reference(x):
    holder = Holder(scale=1.0)
    reference = weakref.ref(holder)
    return lambda: x * reference().scale, at(40, lambda: setattr(holder, "scale", 2.0))


@stays_recorded
def numpy_scalar_and_array(x):
    holder = Holder(scale=np.float32(1), table=np.ones(3))

    def between(call, result):
        holder.scale, holder.table[1] = np.float32(1 + (call > 40)), 1 + (call > 80)
        return result

    return lambda: x * float(holder.scale) + float(holder.table[1]), between


@stays_recorded
def array_that_torch_shares(x):
    row = np.zeros(3)

    def between(call, result):
        row[:] = call
        return result

    def function():
        return x * torch.from_numpy(row).float() + torch.as_tensor(row, dtype=torch.float32)

    return function, between


@stays_recorded
def replaced_method(x):
    class Model:
        def transform(self):
            return x + 1

    model = Model()
    return lambda: model.transform(), at(40, lambda: setattr(model, "transform", x.tanh))


# Counters.


@stays_recorded
def counter_outside(x):
    agent, total = Holder(updates=0, every=7), torch.zeros(4, 3)

    def function():
        if agent.updates % agent.every == 0:
            total.add_(x)
        return total * 2 if agent.updates > 90 else total + 0

    def between(call, result):
        agent.updates += 1
        agent.every = 7 if call < 60 else 11
        return result

    return function, between


@stays_recorded
def counter_inside(x):
    agent = Holder(updates=0)

    def function():
        agent.updates += 1
        return x if agent.updates % 25 else -x

    def between(call, result):
        agent.updates -= 13 * (call == 60)
        return result, agent.updates

    return function, between


@stays_recorded
def counter_in_a_cell_and_a_class(x):
    count = 0

    class Shared:
        count = 0

    def function():
        nonlocal count
        count += 2
        Shared.count -= 1
        return x * 2 if count > 100 and not Shared.count % 3 else x * 3

    return function, lambda call, result: (result, count, Shared.count)


@stays_recorded
def modules_own_warm_up(x):
    class WarmUp(nn.Linear):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return super().forward(x) if self.calls > 50 else x * 0

    network = nn.Sequential(WarmUp(3, 3), nn.Tanh())
    return lambda: network(x), lambda call, result: (result, network[0].calls)


@stays_recorded
def two_counters_of_one_kind(x):
    def counter(every):
        count = 0

        def is_due():
            nonlocal count
            count += 1
            return count % every == 0

        return is_due

    first, second = counter(3), counter(50)
    first()
    return lambda: x * first() + second(), None


@stays_recorded
def rare_branch_that_reads_a_value(x):
    agent = Holder(updates=0, log=[])

    def function():
        if agent.updates % 11 == 0:
            agent.log.append(x.sum().item() + agent.updates)
        agent.updates += 1
        return x * 2

    return function, lambda call, result: (result, agent.log)


@stays_recorded
def unread_counter_beside_what_is_read(x):
    agent = Holder(steps=0, settings=Holder(steps=3), logger=logging.getLogger("unused"))

    def between(call, result):
        agent.steps += 1
        return result

    return lambda: x * agent.settings.steps, between


@runs_eagerly("agent.steps", "keeps changing")
def coefficient_that_starts_to_fall(x):
    agent = Holder(steps=0)

    def between(call, result):
        agent.steps += 1
        return result

    return lambda: x * (1.0 if agent.steps < 60 else 60 / agent.steps), between


# Assignments.


@stays_recorded
def stored_results(x):
    agent, kept = Holder(stats={}, fresh=False), []

    def function():
        agent.last = x * 2
        agent.stats["mean"] = x.mean()
        agent.both = [agent.last, {"sum": x.sum()}]
        agent.fresh = True

    def between(call, result):
        kept.append(agent.last)
        seen = (
            kept[-3:],
            agent.stats["mean"],
            agent.both,
            agent.fresh,
            agent.both[0] is agent.last,
        )
        agent.fresh = False
        agent.both.clear() if call % 2 else agent.stats.clear()
        return seen

    return function, between


@stays_recorded
def set_up_at_the_first_call(x):
    agent = Holder(network=None)

    def function():
        if agent.network is None:
            agent.network, agent.total = nn.Linear(3, 2), torch.zeros(4, 2)
        return agent.total.add_(agent.network(x).detach()) + 0

    return function, None


@stays_recorded
def cached_constant(x):
    ramp = functools.cache(lambda size: torch.arange(size) + 1.0)
    return lambda: x * ramp(3), None


@stays_recorded
def swapped_tensors(x):
    state = Holder(front=torch.zeros(4, 3), back=torch.ones(4, 3))

    def function():
        state.front, state.back = state.back, state.front
        return state.front.lerp_(x, 0.5) + 0

    return function, None


@stays_recorded
def objects_as_results(x):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Out:
        error: torch.Tensor
        parts: dict

    def between(call, result):
        out, normal, space = result
        return out.error, out.parts.pop("sum"), normal.log_prob(x + 1), space.x

    return lambda: (Out(x * 2, {"sum": x.sum()}), Normal(x * 3, 1.0), Holder(x=x + 1)), between


@runs_eagerly("what is in", "losses")
def list_that_grows(x):
    losses = []
    return lambda: losses.append(x.mean()), lambda call, result: losses[-2:]


@runs_eagerly("the tensor agent.hidden", "replaced")
def hidden_state_rebound_at_each_call(x):
    agent = Holder(hidden=torch.zeros(4, 3))

    def function():
        agent.hidden = (agent.hidden + x).tanh()
        return agent.hidden

    return function, None


@runs_eagerly("NumPy array counts")
def array_changed_inside(x):
    counts = np.zeros(2)

    def function():
        counts[0] += 1
        return x + 1

    return function, lambda call, result: counts.tolist()


@runs_eagerly("backward pass is still to come")
def loss_stored_for_a_later_backward(x):
    agent = Holder(weight=torch.ones(3, requires_grad=True))

    def function():
        agent.loss = (agent.weight * x).sum()

    return function, lambda call, result: torch.autograd.grad(agent.loss, agent.weight)


# Modules, tensors and their memory.


def small_network():
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))


def changed_network(name, change):
    def scenario(x):
        network = small_network()
        network.insert(1, nn.Dropout(0.3))

        def between(call, result):
            result = frozen(result)
            if call == 40:
                change(network)
                gc.collect(0)
                torch.full((5, 3), float("nan"))  # takes up what was freed
            with torch.no_grad():
                network[0].weight.mul_(0.99)
            return result

        return lambda: network(x), between

    scenario.__name__ = name
    stays_recorded(scenario)


def assign_data(network):
    network[0].weight.data = network[0].weight.data * 0.5


def transpose_in_place(network):
    network[0].weight.data = network[0].weight.data.view(3, 5).t()


def from_vector(network):
    nn.utils.vector_to_parameters(torch.linspace(-1, 1, 32), network.parameters())


for _name, _change in {
    "evaluation_mode": nn.Module.eval,
    "shared_memory": nn.Module.share_memory,
    "assigned_data": assign_data,
    "other_strides": transpose_in_place,
    "vector_to_parameters": from_vector,
    "dropout_rate": lambda network: setattr(network[1], "p", 0.6),
    "replaced_layer": lambda network: network.__setitem__(2, nn.Sigmoid()),
    "appended_layer": lambda network: network.append(nn.Sigmoid()),
    "replaced_parameter": lambda network: setattr(network[0], "bias", nn.Parameter(torch.ones(5))),
    "forward_hook": lambda network: network[0].register_forward_hook(lambda m, i, out: -out),
    "weight_norm": lambda network: nn.utils.parametrizations.weight_norm(network[3]),
}.items():
    changed_network(_name, _change)


@stays_recorded
def hidden_state_replaced_at_each_episode(x):
    agent, cell = Holder(hidden=torch.zeros(4, 2)), nn.GRUCell(3, 2).requires_grad_(False)

    def between(call, result):
        result = frozen(result)
        if call % 30 == 0:
            agent.hidden = torch.zeros(4, 2)
        return result

    return lambda: agent.hidden.copy_(cell(x, agent.hidden)), between


@stays_recorded
def recurrent_layer(x):
    layer = nn.LSTM(3, 2)
    return torch.no_grad()(lambda: layer(x)[0]), None


@stays_recorded
def result_moved_to_shared_memory(x):
    return lambda: x * 2, lambda call, result: result.share_memory_() if call == 40 else result


@stays_recorded
def resized_input(x):
    extra = torch.ones(2)
    return lambda: x * extra.sum(), at(40, lambda: extra.resize_(5000).fill_(0.01))


@stays_recorded
def autocast_around_the_call(x):
    weight = torch.randn(3, 2)

    def between(call, result):
        torch.set_autocast_enabled("cpu", 40 <= call < 80)
        return result

    return lambda: (x @ weight).float(), between


@stays_recorded
def recorded_within_recorded(x):
    total = torch.zeros(4, 3)
    inner = record(lambda: total.add_(x))
    return lambda: inner() * 2, lambda call, result: (frozen(result), inner())


@runs_eagerly("it changes the memory of the tensor square")
def transposed_inside(x):
    square = torch.arange(9.0).view(3, 3)
    return lambda: x @ square.t_(), None


# Gradients and optimizers.


def learner(x, make=torch.optim.Adam):
    network = small_network()

    def loss():
        return (network(x) - x[:, :2]).square().mean()

    return network, make(network.parameters()), loss


def with_optimizer(name, make, between=lambda call, optimizer, network: None):
    def scenario(x):
        network, optimizer, loss = learner(x, make)

        def function():
            optimizer.zero_grad()
            loss().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()

        def after(call, result):
            between(call, optimizer, network)
            return list(network.parameters()), [g.get("fused") for g in optimizer.param_groups]

        return function, after

    scenario.__name__ = name
    stays_recorded(scenario)


def step_lr(call, optimizer, network):
    if call == 1:
        optimizer.schedule = torch.optim.lr_scheduler.StepLR(optimizer, 40, 0.3)
        optimizer._opt_called = True
    optimizer.schedule.step()


def reload(call, optimizer, network):
    if call == 20:
        optimizer.saved = copy.deepcopy(optimizer.state_dict())
    if call == 60:
        optimizer.load_state_dict(optimizer.saved)


def falling_tensor_lr(call, optimizer, network):
    optimizer.param_groups[0]["lr"].mul_(0.99)


def freeze_and_thaw(call, optimizer, network):
    network[0].requires_grad_(not 40 <= call < 80)


def hook(call, optimizer, network):
    if call == 40:
        network[0].weight.register_hook(lambda gradient: gradient * optimizer.sign)
    optimizer.sign = 1 if call < 80 else -1


def groups(parameters):
    first, *rest = parameters
    return torch.optim.AdamW([{"params": [first], "weight_decay": 0.5}, {"params": rest}], lr=1e-2)


with_optimizer("default_adam", torch.optim.Adam)
with_optimizer("default_adamw", torch.optim.AdamW)
with_optimizer("adamw_with_groups", groups)
for _name, _value in {
    "weight_decay": 0.1,
    "amsgrad": True,
    "maximize": True,
    "foreach": True,
    "fused": False,
}.items():
    with_optimizer(f"adam_with_{_name}", functools.partial(torch.optim.Adam, **{_name: _value}))
with_optimizer("rmsprop", functools.partial(torch.optim.RMSprop, lr=1e-3))
with_optimizer("step_lr", torch.optim.Adam, step_lr)
with_optimizer("reloaded_optimizer", torch.optim.Adam, reload)
with_optimizer("tensor_lr", lambda p: torch.optim.AdamW(p, torch.tensor(0.01)), falling_tensor_lr)
with_optimizer("frozen_layer", torch.optim.Adam, freeze_and_thaw)
with_optimizer("gradient_hook", functools.partial(torch.optim.SGD, lr=0.1), hook)


@stays_recorded
def gradients_accumulated_for_an_optimizer_outside(x):
    network, optimizer, loss = learner(x)

    def between(call, result):
        gradients = frozen([parameter.grad for parameter in network.parameters()])
        if call % 3 == 0:
            optimizer.step()
            optimizer.zero_grad(set_to_none=call < 90)
        return gradients

    return lambda: loss().backward(), between


@stays_recorded
def gradients_left_by_another_loss(x):
    network, optimizer, loss = learner(x)

    def function():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    def between(call, result):
        network.zero_grad()
        network(x).sum().backward()
        return list(network.parameters())

    return function, between


@stays_recorded
def rate_set_inside_and_state_shared(x):
    network, optimizer, loss = learner(x, lambda parameters: Adam(parameters, 0.1))
    agent = Holder(updates=0)

    def function():
        agent.updates += 1
        if agent.updates % 50 == 0:
            optimizer.set_lr(0.001)
        optimizer.minimize(loss())

    def between(call, result):
        for tensor in itertools.chain(*optimizer.state_dict().values()) if call == 20 else ():
            tensor.share_memory_()
        if call % 50 == 25:
            optimizer.set_lr(0.01)
            assert optimizer.state_dict()["lr"][0] == 0.01
        return list(network.parameters())

    return function, between


@runs_eagerly("lr", "keeps changing")
def rate_that_falls_at_each_call(x):
    network, optimizer, loss = learner(x)

    def function():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    def between(call, result):
        optimizer.param_groups[0]["lr"] = 1e-2 / call
        return list(network.parameters())

    return function, between


@runs_eagerly("values in Python", "tolist")
def value_read_in_a_backward_hook(x):
    weight = torch.ones(3, requires_grad=True)
    weight.register_hook(lambda gradient: gradient * gradient.tolist()[0])
    return lambda: torch.autograd.grad((weight * x).sum(), weight), None


# What torch does not see.


def unseen(name, make, *words):
    def scenario(x):
        return make(x), None

    scenario.__name__ = name
    runs_eagerly(*words)(scenario)


def imports_inside(x):
    def function():
        from random import random

        return x * (random() < 0.02)

    return function


def reseeds(x):
    def function():
        torch.manual_seed(0)
        return x + torch.randn(3)

    return function


def using(source, draw):
    def make(x):
        state = source()
        return lambda: x * (draw(state) < 0.02)

    return make


unseen("python_random", lambda x: lambda: x * (random.random() < 0.02), "random.random")
unseen("python_uniform", lambda x: lambda: x * (random.uniform(0, 1) < 0.02), "Random")
unseen("numpy_random", lambda x: lambda: x * bool(np.random.rand() < 0.02), "rand")
unseen("numpy_generator", using(lambda: np.random.default_rng(0), lambda g: g.random()), "state")
unseen("iterator", using(lambda: itertools.cycle(range(40)), next), "cycle")
unseen("clock", lambda x: lambda: x * (time.time() > 0), "time.time")
unseen("printing", lambda x: lambda: (print(end=""), x + 1)[1], "print")
unseen("import_inside", imports_inside, "random")
unseen("reseeding", reseeds, "seeds")
unseen("tensor_of_tensors", lambda x: lambda: torch.tensor([x[0, 0], x[1, 1]]), "torch.stack")
unseen("index_of_tensors", lambda x: lambda: x[:, [x[0].argmax(), x[1].argmax()]], "values")
unseen("legacy_constructor", lambda x: lambda: torch.Tensor([x.sum()]), "values")
unseen("new_array", lambda x: lambda: torch.from_numpy(np.ones(3)).add_(x[0]), "NumPy")


@pytest.mark.parametrize("scenario", RECORDED, ids=lambda scenario: scenario.__name__)
def test_it_stays_recorded(scenario):
    assert_recorded(scenario)


@pytest.mark.parametrize(("scenario", "words"), EAGER)
def test_it_runs_eagerly_and_gives_the_true_reason(scenario, words):
    assert_eager_because(scenario, *words, "test_guards.py, line ")


def test_the_line_is_the_one_that_reads_the_value():
    x, agent = torch.ones(1), Holder(steps=0)

    def function():
        y = x + 1
        return y * agent.steps

    step = record(function)
    with pytest.warns(RlctlWarning):
        for agent.steps in range(20):
            step()
    line = function.__code__.co_firstlineno + 2
    assert step.fallback_reason == f"agent.steps (test_guards.py, line {line}) keeps changing"


@pytest.mark.parametrize("name", ["default_adam", "default_adamw", "adam_with_weight_decay"])
def test_torchs_adam_runs_on_our_kernel(name):
    (scenario,) = [scenario for scenario in RECORDED if scenario.__name__ == name]
    assert not [call for call in play(scenario, "native")[0].torch_calls if "adam" in call]


def test_a_branch_that_comes_back_is_not_traced_again():
    x, agent, traces = torch.ones(1), Holder(updates=0), []
    step = record(lambda: x + (agent.updates % 5 == 0))
    add_case = step._add_case
    step._add_case = lambda: traces.append(step._calls) or add_case()
    for agent.updates in range(1000):
        step()
    assert traces == [1, 2]


@pytest.mark.parametrize("name", ["shared_memory", "assigned_data", "other_strides"])
def test_moved_memory_is_seen_without_stamps(name, monkeypatch):
    monkeypatch.setattr(_checks, "tensor_fields", lambda: None)
    (scenario,) = [scenario for scenario in RECORDED if scenario.__name__ == name]
    assert assert_as_eager(scenario)[0].engine == "native"


def test_this_torchs_tensors_have_stamps():
    assert _checks.tensor_fields() is not None


def hidden_state():
    """A function whose behaviour follows one of torch's own settings, which no check covers."""
    x = torch.ones(1)
    return lambda: x * (1 + torch.is_warn_always_enabled())


@pytest.fixture
def change_hidden_state():
    yield lambda: torch.set_warn_always(True)
    torch.set_warn_always(False)


def test_what_the_checks_miss_is_caught_by_a_later_trace_and_dated(change_hidden_state):
    step = record(hidden_state())
    for _ in range(20):
        step()
    change_hidden_state()
    with pytest.warns(RlctlWarning, match="since call 3 are in doubt"):
        results = [step().item() for _ in range(20)]
    assert (step.engine, results[-1]) == ("eager", 2)


def test_the_gaps_between_traces_are_bounded(monkeypatch, change_hidden_state):
    monkeypatch.setattr(_guarded, "_LONGEST_GAP", 50)
    step = record(hidden_state())
    for _ in range(600):
        step()
    change_hidden_state()
    with pytest.warns(RlctlWarning, match="in doubt"):
        for _ in range(50):
            step()


def test_an_audit_changes_nothing_and_finds_what_the_checks_miss(change_hidden_state):
    engine, agent, total = Engine(), Holder(updates=0), torch.zeros(2)

    def count():
        agent.updates += 1
        total.add_(torch.rand(2))

    steps = [engine.record(count), engine.record(hidden_state())]
    for step in steps * 5:
        step()
    before = total.clone(), torch.get_rng_state()
    change_hidden_state()
    with pytest.warns(RlctlWarning, match="since call 3 are in doubt"):
        engine.audit()
    assert [step.engine for step in steps] == ["native", "eager"]
    assert agent.updates == 5
    torch.testing.assert_close((total, torch.get_rng_state()), before, rtol=0, atol=0)


def test_a_debuggers_tracer_is_put_back():
    def tracer(*_):
        return None

    x, before = torch.ones(1), sys.gettrace()
    sys.settrace(tracer)
    try:
        record(lambda: x + 1)()
        after = sys.gettrace()
    finally:
        sys.settrace(before)
    assert after is tracer


@pytest.mark.parametrize(
    "lose",
    [
        lambda patch: patch.delattr(torch.distributions.Distribution, "_validate_args"),
        lambda patch: patch.setattr(_torch_internals, "identity", lambda holder: holder.gone),
        lambda patch: patch.setattr(_torch_internals, "TENSOR_HOOKS", ("_gone",)),
    ],
)
def test_losing_a_private_name_of_torch_means_eager(lose, monkeypatch):
    lose(monkeypatch)
    x = torch.ones(1)
    with pytest.warns(RlctlWarning, match="version of torch"):
        assert record(lambda: x + 1)() == 2


def test_a_dropped_function_is_freed():
    network = small_network()
    holder = Holder(network=network, x=torch.ones(1, 3))
    holder.step = record(functools.partial(lambda holder: holder.network(holder.x), holder))
    holder.step()
    alive = weakref.ref(network)
    del network, holder
    gc.collect()
    assert alive() is None
