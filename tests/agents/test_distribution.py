"""The factored distribution, against torch.distributions and against its own draws."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal

from rlctl.acting._distribution import Draws, Factored, outputs_for
from rlctl.acting._parts import any_actions
from rlctl.agents._ppo import PPOSettings
from tests.agents.parts import SPACES

ALL = SPACES | {"one": spaces.Discrete(5), "box": spaces.Box(-1, 1, (2, 2))}


def built(name, masked, rows):
    torch.manual_seed(0)
    actions = any_actions(ALL[name], PPOSettings())
    count, size = outputs_for(actions)
    sizes = [n for choices, n in getattr(actions, "_groups", []) for _ in range(choices)]
    mask = torch.rand(1, count) < 0.5
    mask[:, np.cumsum(sizes, dtype=int) - 1] = True
    mask = mask.expand(rows, -1) if masked and count else None
    outputs = torch.randn(1, count + size, requires_grad=True)
    log_std = torch.randn(size, requires_grad=True)
    ours = Factored(actions, outputs.expand(rows, -1), log_std, mask)
    scores = outputs[0, :count] if mask is None else outputs[0, :count].where(mask[0], -1e4)
    choices = [Categorical(logits=part) for part in scores.split(sizes)] if count else []
    draws = Draws(actions, rows, np.random.default_rng(0), torch.device("cpu"))
    draws.renew()
    action = ours.draw(*draws.tensors).detach()
    table = action.reshape(rows, -1)
    chosen = table[:, : len(sizes)].long() - torch.tensor(np.cumsum(sizes) - sizes).long()
    amounts = Normal(outputs[0, count:], log_std.exp())
    return ours, action, choices, chosen, amounts, table[:, len(sizes) :], (outputs, log_std)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("name", ALL)
def test_log_probabilities_entropies_and_their_gradients(name, masked):
    ours, action, choices, chosen, normal, amounts, inputs = built(name, masked, rows=9)
    logs = sum(each.log_prob(chosen[:, i]) for i, each in enumerate(choices))
    logs = logs + normal.log_prob(amounts.float()).sum(dim=1)
    entropy = sum(each.entropy() for each in choices) + normal.entropy().sum()
    for found, wanted in (
        (ours.log_probability(action), logs),
        (ours.entropy(), entropy.expand(9)),
    ):
        torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)
        options = {"retain_graph": True, "materialize_grads": True}
        slopes = (torch.autograd.grad(x.sum(), inputs, **options) for x in (found, wanted))
        torch.testing.assert_close(*slopes, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["mixed", "uneven", "one"])
@torch.no_grad()
def test_draws_follow_the_distribution(name):
    _, _, choices, chosen, normal, amounts, _ = built(name, masked=True, rows=20_000)
    for index, each in enumerate(choices):
        shares = chosen[:, index].bincount(minlength=len(each.probs)) / len(chosen)
        assert (shares - each.probs).abs().max() < 0.015
        assert not shares[each.probs == 0].any()
    if amounts.shape[1]:
        standard = (amounts - normal.loc) / normal.scale
        assert standard.mean(0).abs().max() < 0.03 > (standard.std(0) - 1).abs().max()
