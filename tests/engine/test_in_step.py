"""Random mixtures of the habits that can fool a tape, run call by call beside eager torch.

Set RLCTL_TEST_EXAMPLES for a longer search.
"""

import copy
import dataclasses
import functools
import os
import warnings

import numpy as np
import torch
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st
from torch import nn

from rlctl import RlctlWarning
from rlctl.engine import Adam, blend, frozen_copy, record

CALLS = 300
# With so large an `eps`, Adam does not make whole steps of rounding errors.
OPTIMIZERS = {
    "ours": functools.partial(Adam, lr=0.01, eps=1e-3),
    "adam": functools.partial(torch.optim.Adam, lr=0.01, eps=1e-3),
    "adamw": functools.partial(torch.optim.AdamW, lr=0.01, eps=1e-3),
    "sgd": functools.partial(torch.optim.SGD, lr=0.02, momentum=0.5),
}


@dataclasses.dataclass
class Outcome:
    loss: torch.Tensor
    extras: list


class WarmUp(nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.left, self.calls = calls, 0

    def forward(self, x):
        self.calls += 1
        return x if self.calls > self.left else x * 0.5


class Learner:
    """`habits` maps the name of each method below that is in use to its period or first call."""

    def __init__(self, optimizer, steps_outside, habits):
        torch.manual_seed(0)
        self.habits, self.steps_outside = habits, steps_outside and optimizer != "ours"
        layers = [nn.Linear(3, 6), nn.Tanh(), nn.Dropout(0.2), nn.Linear(6, 2)]
        self.network = nn.Sequential(*layers)
        self.target = frozen_copy(self.network)
        if "warm_up" in habits:
            self.network.insert(1, WarmUp(habits["warm_up"]))
        self.optimizer = OPTIMIZERS[optimizer](self.network.parameters())
        self.x, self.codes = torch.zeros(5, 3), torch.zeros(5, dtype=torch.uint8)
        self.hidden, self.history = torch.zeros(5, 2), torch.zeros(5, 20)
        self.row, self.noise, self.figures = np.zeros((2, 3), np.float32), torch.zeros(2), {}
        self.calls = self.updates = 0
        self.coefficient, self.rate, self.saved = 1.0, 0.01, None
        self.inside = [(getattr(self, name), n) for name, n in habits.items() if name in INSIDE]

    def update(self):
        self.updates += 1
        prediction = self.network(self.x)
        # Both follow the prediction. With a gain above 1 it would diverge, and rounding with it.
        wanted = 0.4 * (self.target(self.x) + self.hidden) + self.x[:, :2]
        loss = self.coefficient * (prediction - wanted).square().mean()
        extras = [habit(number) for habit, number in self.inside]
        if isinstance(self.optimizer, Adam):
            self.optimizer.minimize(loss)
        elif self.steps_outside:
            loss.backward()
        else:
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        self.hidden.lerp_(prediction.detach(), 0.1)
        return Outcome(loss, extras) if "dataclass" in self.habits else (loss, extras)

    def between(self):
        self.calls += 1
        self.row[:] = self.x[:2].numpy()
        if self.steps_outside and self.calls % self.habits.get("accumulate", 1) == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()
        for name, number in self.habits.items():
            if name in PERIODIC and self.calls % number == 0:
                getattr(self, name)()
        if self.calls > self.habits.get("falling_coefficient", CALLS):
            self.coefficient *= 0.995

    def tensors(self):
        state = self.optimizer.state_dict()
        groups = state["state"].values() if "state" in state else [state]
        moments = [part for group in groups for part in group.values()]
        moments = [x for part in moments for x in (part if isinstance(part, list) else [part])]
        parameters = [*self.network.parameters(), *self.target.parameters()]
        gradients = [p.grad for p in parameters if p.grad is not None]
        return [*parameters, *gradients, *moments, self.hidden, self.history, self.noise]

    # Within the recorded function.

    def sync_by_own_count(self, every):
        if self.updates % every == 0:
            blend(self.target, self.network)

    def sync_by_outer_count(self, every):
        if not self.calls % every:
            blend(self.target, self.network, 0.5)

    def late_start(self, first):
        return self.x.sum() if self.updates > first else None

    def set_rate_inside(self, every):
        if self.updates % every == 0:
            self.set_rate(self.rate * 0.8)

    def rare_log(self, every):
        return self.x.mean().item() if self.calls % every == 0 else None

    def shift_history(self, _):
        self.history[:, :-1] = self.history[:, 1:]
        self.history[:, -1] = self.x[:, 0]

    def tensor_of_tensors(self, first):
        return torch.tensor([self.x[0, 0], self.x[1, 1]]) if self.calls > first else None

    def wrapped_comparison(self, _):
        return self.codes == -1

    def array_as_input(self, every):
        count = self.updates
        return torch.as_tensor(self.row[int(count % every == 0)]) * 2

    def new_noise(self, every):
        if self.updates % every == 0:
            self.noise = torch.randn_like(self.noise)

    def update_figures(self, _):
        self.figures.update(mean=self.x.mean())
        return self.figures["mean"]

    # Between calls.

    def set_rate(self, rate):
        self.rate = rate
        if isinstance(self.optimizer, Adam):
            self.optimizer.set_lr(rate)
        else:
            self.optimizer.param_groups[0]["lr"] = rate

    def step_rate(self):
        self.set_rate(self.rate * 0.7)

    def step_coefficient(self):
        self.coefficient = 1.5 - self.coefficient

    def share_memory(self):
        self.network.share_memory()

    def share_state(self):
        for tensor in self.tensors()[-6:]:
            tensor.share_memory_()

    def shrink(self):
        for parameter in self.network.parameters():
            parameter.data = parameter.data * 0.9

    def through_a_vector(self):
        vector = nn.utils.parameters_to_vector(self.target.parameters())
        nn.utils.vector_to_parameters(vector * 0.9, self.target.parameters())

    def new_episode(self):
        self.hidden = torch.zeros(5, 2)

    def reload_optimizer(self):
        now = copy.deepcopy(self.optimizer.state_dict())
        self.optimizer.load_state_dict(self.saved or now)
        self.saved = now

    def switch_mode(self):
        self.network.train(not self.network.training)


INSIDE = (
    *("sync_by_own_count", "sync_by_outer_count", "late_start", "set_rate_inside", "rare_log"),
    *("shift_history", "tensor_of_tensors", "wrapped_comparison"),
    *("array_as_input", "new_noise", "update_figures"),
)
PERIODIC = (
    *("step_rate", "step_coefficient", "share_memory", "share_state", "shrink"),
    *("through_a_vector", "new_episode", "reload_optimizer", "switch_mode"),
)
HABITS = (*INSIDE, *PERIODIC, "warm_up", "falling_coefficient", "accumulate", "dataclass")
NUMBERS = st.sampled_from([100, 250, 50, 97, 150, 31, 10, 3, 2, 1]) | st.integers(20, CALLS)


def flat(result):
    loss, extras = vars(result).values() if isinstance(result, Outcome) else result
    return [loss.detach(), *extras]


def agree(got, wanted):
    if not isinstance(wanted, torch.Tensor):
        return got == wanted
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    # Most are equal, which is much quicker to see.
    return torch.equal(got, wanted) or torch.allclose(got, wanted, rtol=1e-4, atol=2e-5)


@settings(
    max_examples=int(os.environ.get("RLCTL_TEST_EXAMPLES", 10)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(
    optimizer=st.sampled_from(list(OPTIMIZERS)),
    steps_outside=st.booleans(),
    habits=st.dictionaries(st.sampled_from(HABITS), NUMBERS, min_size=2, max_size=6),
)
def test_no_call_differs_from_eager(optimizer, steps_outside, habits):
    eager, recorded = (Learner(optimizer, steps_outside, habits) for _ in range(2))
    step, inputs = record(recorded.update), torch.Generator().manual_seed(1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in range(1, CALLS + 1):
            x = torch.randn(5, 3, generator=inputs)
            codes = torch.randint(253, 256, (5,), generator=inputs)
            stream, seen = torch.get_rng_state(), []
            for learner, update in ((recorded, step), (eager, eager.update)):
                torch.set_rng_state(stream)
                learner.x.copy_(x)
                learner.codes.copy_(codes)
                result = flat(update())
                learner.between()
                counts = [learner.updates, learner.rate, torch.get_rng_state()]
                seen.append([*result, *counts, *learner.tensors()])
            for part, (got, wanted) in enumerate(zip(*seen, strict=True)):
                assert agree(got, wanted), f"part {part} at call {call}: {got} against {wanted}"
            # Rounding is not left to add up, so that a difference is that of one call.
            with torch.no_grad():
                for ours, theirs in zip(recorded.tensors(), eager.tensors(), strict=True):
                    ours.copy_(theirs)
    messages = [str(warning.message) for warning in caught if warning.category is RlctlWarning]
    assert len(messages) == (step.engine == "eager")
    assert all("test_in_step.py, line" in text and "doubt" not in text for text in messages)
    event(f"engine: {step.engine}")
