"""However Python comes to a value, a change in it is seen, and a change elsewhere costs nothing."""

import enum
import functools
import threading
import types

import pytest
import torch
from torch import nn

from rlctl.engine import record
from tests.engine.scenarios import Holder, assert_recorded, at, eager, recorded


def setting(owner, name, value):
    return at(40, lambda: setattr(owner, name, value))


def changing(owner, *names):
    def between(call, result):
        for name in names:
            setattr(owner, name, call)
        return result

    return between


# Classes.


@recorded
def test_an_inherited_counter(x):
    class Base:
        count = 0

    class Child(Base):
        def __call__(self):
            type(self).count += 1
            return x * (self.count % 20 == 0)

    return Child(), lambda call, result: (result, Base.count, Child.count)


@recorded
def test_a_subclass_that_overrides_later(x):
    class Base:
        scale = 1.0

    class Child(Base):
        pass

    child = Child()
    return lambda: x * child.scale, setting(Child, "scale", 2.0)


@recorded
def test_a_value_from_super(x):
    class Base:
        scale = 1.0

    class Child(Base):
        scale = 5.0

        def __call__(self):
            return x * super().scale

    return Child(), setting(Base, "scale", 2.0)


@recorded
def test_a_swapped_class(x):
    class One:
        scale = 1.0

    class Two:
        scale = 2.0

    thing = One()
    return lambda: x * thing.scale, setting(thing, "__class__", Two)


@pytest.mark.parametrize("name", ["forward", "__call__"])
def test_a_method_added_to_a_subclass_of_torchs(name):
    def scenario(x):
        class Layer(nn.Linear):
            pass

        layer = Layer(3, 3)
        return lambda: layer(x), setting(Layer, name, lambda self, x: x * 2)

    assert_recorded(scenario)


@recorded
def test_a_default_of_a_subclass_of_dict(x):
    class Options(dict):
        scale = 1.0

    options = Options()
    return lambda: x * options.scale, setting(options, "scale", 2.0)


@recorded
def test_attributes_of_enumerations_and_numbers(x):
    class Mode(enum.Enum):
        FAST = 1

    class Rate(float):
        pass

    rate = Rate(2)
    Mode.FAST.scale = rate.shift = 1.0

    def between(call, result):
        Mode.FAST.scale, rate.shift = 1.0 + (call > 40), float(call > 80)
        return result

    return lambda: x * Mode.FAST.scale * Mode.FAST.value + rate.shift, between


@recorded
def test_a_property_that_raises_into_getattr(x):
    class Wrapper:
        inner = Holder(settings=Holder(scale=1.0))

        @property
        def settings(self):
            raise AttributeError

        def __getattr__(self, name):
            return getattr(self.inner, name)

    wrapper = Wrapper()
    return lambda: x * wrapper.settings.scale, setting(Wrapper.inner.settings, "scale", 2.0)


@recorded
def test_a_proxy(x):
    class Proxy:
        def __init__(self, inner):
            self.inner = inner

        def __getattribute__(self, name):
            return getattr(object.__getattribute__(self, "inner"), name)

    inner = Holder(scale=1.0)
    proxy = Proxy(inner)
    return lambda: x * proxy.scale, setting(inner, "scale", 2.0)


# Objects that no instruction loads.


@recorded
def test_a_default_of_a_special_method(x):
    settings = Holder(scale=1.0)

    class Model:
        def __call__(self, settings=settings):
            return x * settings.scale

    return Model(), setting(settings, "scale", 2.0)


@pytest.mark.parametrize("size", [None, 4])
def test_what_a_cache_holds(size):
    def scenario(x):
        source = Holder(scale=1.0)

        @functools.lru_cache(size)
        def settings(name):
            return Holder(scale=source.scale)

        def between(call, result):
            if call == 40:
                settings("a").scale = 2.0
            if call == 80:
                source.scale = 3.0
                settings.cache_clear()
            return result

        return lambda: x * settings("a").scale, between

    assert_recorded(scenario)


@recorded
def test_an_object_that_is_a_tensors_hook(x):
    class Scaler:
        scale = 1.0

        def __call__(self, gradient):
            return gradient * self.scale

    weight, scaler = torch.ones(3, requires_grad=True), Scaler()
    weight.register_hook(scaler)
    return lambda: torch.autograd.grad((weight * x).sum(), weight), setting(scaler, "scale", 2.0)


# Owners that are not known.


def last(things):
    return functools.reduce(lambda _, thing: thing, things)


def or_one(things):
    try:
        return next(reversed(things)).temperature
    except AttributeError:
        return 1.0


@pytest.mark.parametrize(
    "read",
    [
        lambda network, layers: getattr(network[-1], "temperature", 1.0),
        lambda network, layers: getattr(next(reversed(layers)), "temperature", 1.0),
        lambda network, layers: 1.0 + hasattr(next(reversed(layers)), "temperature"),
        lambda network, layers: or_one(layers),
    ],
)
@pytest.mark.parametrize("in_torch", [True, False])
def test_an_attribute_that_appears_on_an_unknown_owner(read, in_torch):
    def scenario(x):
        layers = [nn.Tanh(), nn.Tanh()] if in_torch else [Holder(), Holder()]
        network = nn.Sequential(*layers) if in_torch else layers
        return lambda: x / read(network, layers), setting(layers[-1], "temperature", 2.0)

    assert_recorded(scenario)


@recorded
def test_a_default_that_an_unknown_owner_overrides(x):
    class Head:
        scale = 1.0

    heads = [Head()]
    return lambda: x * next(iter(heads)).scale, setting(heads[0], "scale", 2.0)


@recorded
def test_attributes_that_only_share_a_name_with_torchs(x):
    class Agent:
        def policy(self):
            return torch.distributions.Normal(x * 2, 1.0)

        def __call__(self):
            id(self)
            return (x + 1).mean() + (x * 2).max(1).values.size(0) + self.policy().mean

    agent = Agent()
    return agent, changing(agent, "mean", "max", "values", "size")


# What is harmless.


@recorded
def test_a_read_only_mapping(x):
    table = {"scale": 1.0}
    shown = types.MappingProxyType(table)
    return lambda: x * shown["scale"], at(40, lambda: table.update(scale=2.0))


@pytest.mark.parametrize("make", [threading.Lock, threading.RLock])
def test_a_replay_holds_the_functions_lock(make):
    lock, total = make(), torch.zeros(1)

    def function():
        with lock:
            total.add_(1)

    step = record(function)
    for _ in range(3):
        step()
    with lock:
        (other := threading.Thread(target=step)).start()
        other.join(0.05)
        assert total == 3
    other.join()
    assert (step.engine, total) == ("native", 4)


@eager("cannot be checked", "lock")
def test_a_lock_that_is_tested(x):
    lock = threading.Lock()
    return lambda: x * lock.locked(), at(40, lock.acquire)


# Counters.


def is_due(count, every):
    return count % every == 0


@recorded
def test_a_counter_in_variables_arguments_and_results(x):
    class Agent:
        updates = 0

        @property
        def done(self):
            return self.updates

        def __call__(self):
            count = self.done + 1
            self.updates = count
            return x * is_due(count, 20) + (count > 90)

    agent = Agent()
    return agent, lambda call, result: (result, agent.updates)


@eager("agent.steps", "keeps changing")
def test_a_counter_in_a_variable_that_a_closure_uses(x):
    def scaled(count):
        return sum([x * count for _ in range(2)])

    agent = Holder(steps=0)
    return lambda: scaled(agent.steps), changing(agent, "steps")


@recorded
def test_a_counter_that_is_made_at_the_first_call(x):
    agent = Holder()

    def function():
        if not hasattr(agent, "count") or agent.count is None:
            agent.count = 0
        agent.count += 1
        return x * (agent.count % 30 == 0)

    return function, lambda call, result: (result, agent.count)


@recorded
def test_a_counter_that_becomes_a_divisor_of_zero(x):
    agent = Holder(left=50)

    def function():
        agent.left -= 1
        try:
            agent.share = 1 / agent.left
        except ZeroDivisionError:
            agent.share = 0.0
        return x + 1

    return function, lambda call, result: agent.share


# Obstacles that pass.


@recorded
def test_an_obstacle_behind_a_flag(x):
    agent = Holder(verbose=True, log=[])

    def function():
        if agent.verbose:
            agent.log.append(x.sum().item())
        return x * 2

    def between(call, result):
        agent.verbose = call % 25 == 0
        return result, agent.log

    return function, between


@recorded
def test_an_obstacle_that_is_met_once(x):
    agent = Holder(seen=[1])

    def function():
        if len(agent.seen) < 2:
            agent.seen.append(x.sum().item())
        return x * agent.seen[1]

    return function, None


@recorded
def test_a_layer_that_sets_itself_up(x):
    layer = nn.LazyLinear(2)
    return lambda: layer(x), None


# Reasons.


@eager("the tensor network[0].scale (test_guarded_objects.py, line")
def test_a_reason_gives_the_users_name_for_a_buffer(x):
    class Scaled(nn.Module):
        def forward(self, x):
            return x * self.scale

    network = nn.Sequential(Scaled())
    network[0].register_buffer("scale", torch.ones(1))

    def change(call, result):
        network[0].scale = torch.rand(1)
        return result

    return lambda: network(x), change


@eager("network[1].p (test_guarded_objects.py, line")
def test_a_reason_gives_the_users_name_for_what_torch_reads(x):
    network = nn.Sequential(nn.Tanh(), nn.Dropout(0.5))

    def between(call, result):
        network[1].p = 1 / (call + 1)
        return result

    return lambda: network(x), between
