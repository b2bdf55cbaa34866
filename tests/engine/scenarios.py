"""Plays a scenario with a recorded function and with an eager one, and compares each call."""

import collections
import random
import warnings

import numpy as np
import torch

from rlctl import RlctlWarning
from rlctl.engine import record

CALLS = 130


def frozen(value):
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, list | tuple | collections.deque):
        return [frozen(item) for item in value]
    return {k: frozen(v) for k, v in value.items()} if isinstance(value, dict) else value


def play(scenario, engine):
    """A scenario gives the function, and what happens after each call: that is seen too."""
    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    x, inputs = torch.zeros(4, 3), torch.Generator().manual_seed(1)
    function, between = scenario(x)
    step, seen = record(function, engine=engine), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in range(1, CALLS + 1):
            x.normal_(generator=inputs)
            result = step()
            seen.append(frozen(result) if between is None else frozen(between(call, result)))
    return step, seen, [str(w.message) for w in caught if w.category is RlctlWarning]


def assert_as_eager(scenario):
    step, seen, messages = play(scenario, "native")
    torch.testing.assert_close(seen, play(scenario, "eager")[1], rtol=2e-4, atol=2e-5)
    return step, messages


def at(when, action):
    def between(call, result):
        result = frozen(result)
        if call == when:
            action()
        return result

    return between


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def assert_recorded(scenario):
    step, messages = assert_as_eager(scenario)
    assert (step.engine, messages) == ("native", []), messages
    assert step._tapes


def assert_eager_because(scenario, *words):
    step, messages = assert_as_eager(scenario)
    assert (step.engine, len(messages)) == ("eager", 1), messages
    assert step.fallback_reason in messages[0]
    assert "doubt" not in messages[0], messages
    assert all(word in step.fallback_reason for word in words), messages


def recorded(scenario):
    """Makes a test of a scenario that must stay recorded."""
    return lambda: assert_recorded(scenario)


def eager(*words):
    """Makes a test of a scenario that must fall back, for a reason with these words."""
    return lambda scenario: lambda: assert_eager_because(scenario, *words)
