"""Each agent's target, against values worked out on paper."""

import math

import pytest
import torch
from gymnasium import spaces
from torch import nn

from rlctl.agents import Batch
from rlctl.agents._expected_sarsa import NEXT_VALUES, squared_td_error
from tests.agents.worlds import Noise, agent_for, noise_for

OBS = torch.zeros(2, 4)


def batch(**more):
    """Reward 1 twice: truncated at gamma 0.99, and terminated."""
    fields = {"action": torch.tensor([0, 0]), "weight": torch.ones(2), **more}
    return Batch(
        OBS, reward=torch.ones(2), next_obs=OBS, discount=torch.tensor([0.99, 0]), **fields
    )


def constant(module, *values):
    """Make a network give `values`, whatever its input."""
    last = [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]
    with torch.no_grad():
        last.weight.zero_()
        last.bias.copy_(torch.tensor(values))


def equal_to_the_action(critic, offset):
    """Make a critic with no hidden layer give `offset` plus its action's first number."""
    constant(critic, offset)
    with torch.no_grad():
        critic.body[0].weight[0, 4] = 1


@pytest.mark.parametrize(
    ("double", "mask", "next_value"),
    [(False, None, 10), (True, None, 4), (False, [0, 1, 1], 7), (True, [1, 0, 1], 7)],
)
def test_dqn(double, mask, next_value):
    agent = agent_for("dqn", noise_for("dqn"), double=double, dueling=False)
    constant(agent.q, 0, 2, 1)
    constant(agent.q_target, 10, 4, 7)
    target = agent.target(batch(next_mask=mask and torch.tensor([mask] * 2).bool()))
    assert target.tolist() == pytest.approx([1 + 0.99 * next_value, 1])


def test_dueling_centres_the_advantages():
    agent = agent_for("dqn", noise_for("dqn"), dueling=True)
    constant(agent.q, 5, 1, 2, 6)
    assert agent.q(OBS)[0].tolist() == [3, 4, 8]


@pytest.mark.parametrize(("double", "next_value"), [(False, 11), (True, 9)])
def test_action_q(double, next_value):
    env = Noise(spaces.Box(-1, 1, (4,)), spaces.Box(0, 10, (1,)))
    agent = agent_for("action-q", env, hidden=[], action_bins=3, double=double)
    equal_to_the_action(agent.q.network, 0)
    equal_to_the_action(agent.q_target.network, 10)
    with torch.no_grad():
        agent.q.network.body[0].weight.neg_()
    assert agent.q_target(OBS)[0].tolist() == [9, 10, 11]
    assert agent.target(batch()).tolist() == pytest.approx([1 + 0.99 * next_value, 1])


@pytest.mark.parametrize(
    ("objective", "temperature", "mask", "expected"),
    [
        ("expected", 2 / math.log(3), None, [11.5, 11.5]),  # the policy is 1/4, 3/4
        ("expected", 0.001, None, [12, 12]),
        ("expected", 0.001, [1, 0], [10, 10]),
        ("sarsa", 2 / math.log(3), None, [10, 11.5]),
        ("q", 1, None, [12, 12]),
        ("q", 1, [1, 0], [10, 10]),
    ],
)
def test_expected_sarsa(objective, temperature, mask, expected):
    sample = batch(
        next_action=torch.tensor([0, 0]),
        has_next_action=torch.tensor([True, False]),
        next_mask=mask and torch.tensor([mask] * 2).bool(),
    )
    values = torch.tensor([[10.0, 12.0]] * 2)
    assert NEXT_VALUES[objective](sample, values, temperature).tolist() == pytest.approx(expected)
    losses = squared_td_error(
        objective, temperature, sample, lambda _: values / 2, lambda _: values
    )
    assert losses.tolist() == pytest.approx([(1 + 0.99 * expected[0] - 5) ** 2, 16])


def test_ddpg_with_a_share_of_the_range():
    agent = agent_for("ddpg", noise_for("ddpg"), hidden=[], action_scale=0.5)
    constant(agent.actor_target, math.atanh(0.8), 0)
    equal_to_the_action(agent.critics_target[0], 9.6)
    assert agent.target(batch()).tolist() == pytest.approx([10.9, 1])


@pytest.mark.parametrize(("draw", "action"), [(0.5, 0.45), (-9, 0.15), (2, 0.5)])
def test_td3_clips_its_noise_and_takes_the_lower_critic(draw, action):
    settings = {"target_noise": 0.2, "target_noise_clip": 0.5, "action_scale": 0.5}
    agent = agent_for("td3", noise_for("td3"), hidden=[], batch_size=2, **settings)
    constant(agent.actor_target, math.atanh(0.8), 0)
    equal_to_the_action(agent.critics_target[0], 20)
    equal_to_the_action(agent.critics_target[1], 10)
    agent.smoothing.tensor.fill_(draw)
    assert agent.target(batch()).tolist() == pytest.approx([1 + 0.99 * (10 + action), 1])


@pytest.mark.parametrize(("pessimism", "offset"), [(0, 15), (0.5, 12.5), (1, 10), (2, 5)])
@pytest.mark.parametrize(("bonus", "unpaid"), [("plain", 0), ("centred", 2 * -1.5)])
def test_sac(bonus, unpaid, pessimism, offset):
    settings = {"temperature": 0.5, "target_entropy": -1.5, "entropy_bonus": bonus}
    settings["pessimism"] = pessimism
    agent = agent_for("sac", noise_for("sac"), hidden=[], batch_size=2, **settings)
    constant(agent.actor, 0, 0, math.log(2), 0)
    equal_to_the_action(agent.critics_target[0], 10)
    equal_to_the_action(agent.critics_target[1], 20)
    agent.noise.tensor.copy_(torch.tensor([0.5, 0]))
    # The draws are 1 from N(0, 2) and 0 from N(0, 1), each then squashed.
    log_density = -0.125 - math.log(2) - math.log(2 * math.pi) - math.log(1 - math.tanh(1) ** 2)
    value = offset + math.tanh(1) + 0.5 * (-log_density - unpaid)
    assert agent.target(batch()).tolist() == pytest.approx([1 + 0.99 * value, 1])


def test_udrl_cross_entropy():
    agent = agent_for("udrl", noise_for("udrl"))
    constant(agent.body, 0, math.log(2), math.log(5))
    sample = {"obs": OBS, "return_to_go": torch.ones(2), "horizon": torch.ones(2)}
    sample["action"] = torch.tensor([0, 1])
    assert agent.loss(sample).item() == pytest.approx((math.log(8) + math.log(4)) / 2)
    sample["mask"] = torch.tensor([[True, True, False]] * 2)
    assert agent.loss(sample).item() == pytest.approx((math.log(3) + math.log(1.5)) / 2)


def test_udrl_commands_come_from_the_best_episodes_and_count_down():
    agent = agent_for("udrl", noise_for("udrl"), best_episodes=2, warmup_episodes=99, optimism=0)
    obs = OBS[0].numpy()
    for rewards in ([1], [5, 5], [5] * 4):
        for i, reward in enumerate(rewards):
            agent.act(obs)
            agent.observe(reward, obs, i == len(rewards) - 1, False)
    agent.act(obs)
    desired, horizon = agent.commands[0]
    assert 15 <= desired <= 20 and horizon == 3
    agent.observe(4, obs, False, False)
    assert agent.commands[0].tolist() == [desired - 4, 2]


def test_importance_weights_and_padding_enter_the_loss():
    losses, sample = torch.tensor([2.0, 8.0]), batch(weight=torch.tensor([1, 0.25]))
    env = noise_for("dqn")
    assert agent_for("dqn", env, prioritized=True).replay.mean(losses, sample) == 2
    padded = batch(weight=torch.tensor([1.0, 0]))
    assert agent_for("dqn", env, replace=False).replay.mean(losses * 3, padded) == 6
