import copy

import pytest
import torch
from torch import nn

from rlctl.engine import Adam, blend, frozen_copy, record


@pytest.mark.parametrize("engine", ["eager", "native"])
@pytest.mark.parametrize("max_grad_norm", [None, 0.3])
def test_adam_follows_torchs(engine, max_grad_norm, instruction_set):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(5, 19), nn.Tanh(), nn.Linear(19, 3))
    theirs = copy.deepcopy(ours)
    x = torch.zeros(11, 5)
    options = {"betas": (0.8, 0.99), "eps": 1e-6}
    optimizer = Adam(ours.parameters(), 0.01, max_grad_norm=max_grad_norm, **options)
    reference = torch.optim.Adam(theirs.parameters(), 0.01, **options)
    step = record(lambda: optimizer.minimize((ours(x) - 1).square().mean()), engine=engine)
    for i in range(100):
        x.normal_()
        reference.param_groups[0]["lr"] = 0.01 / (1 + i)
        optimizer.set_lr(0.01 / (1 + i))
        step()
        reference.zero_grad()
        (theirs(x) - 1).square().mean().backward()
        if max_grad_norm:
            nn.utils.clip_grad_norm_(theirs.parameters(), max_grad_norm)
        reference.step()
    assert (step.engine, step.torch_calls) == (engine, [])
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("engine", ["eager", "native"])
def test_shared_broadcast_and_missing_gradients(engine):
    a, b, c, unused = (nn.Parameter(torch.zeros(4)) for _ in range(4))
    optimizer = Adam([a, b, c, unused], 0.1, max_grad_norm=0.5)
    record(lambda: optimizer.minimize(((a + b) * 2).sum() + c.sum()), engine=engine)()
    means = optimizer.state_dict()["means"]
    # The gradient's norm is 6, so it shrinks to a twelfth; the first mean is a tenth of that.
    torch.testing.assert_close(torch.stack(means)[:, 0], torch.tensor([2.0, 2, 1, 0]) / 120)


@pytest.mark.parametrize(("tau", "expected"), [(0.25, 2.0), (1.0, 5.0)])
def test_blend(tau, expected):
    source = nn.Linear(1, 1)
    nn.init.constant_(source.weight, 1.0)
    target = frozen_copy(source)
    nn.init.constant_(source.weight, 5.0)
    record(lambda: blend(target, source, tau))()
    assert target.weight.item() == expected
