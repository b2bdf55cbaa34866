"""What an update minimises, what it moves and when, against values worked out on paper."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from tests.agents.test_targets import OBS, batch, constant, equal_to_the_action
from tests.agents.worlds import CONTINUOUS, DISCRETE, Corridor, Noise, agent_for, drive, noise_for

STILL = torch.zeros(2, 2)


def minimised(agent, sample, *methods):
    """The loss that `learn` gives each optimizer, and the priorities. No step is taken."""
    found = {}
    agent.replay.batch = lambda: sample
    agent.replay.prioritize = lambda errors: found.update(priorities=errors.abs().tolist())
    for name, optimizer in vars(agent).items():
        if name.endswith("optimizer"):
            optimizer.minimize = lambda loss, name=name: found.update({name: loss.item()})
    for method in (agent.learn, *methods):
        method()
    return found


def linear_agent(name, **settings):
    return agent_for(name, noise_for(name), hidden=[], batch_size=2, **settings)


def values_of(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


def test_dqn_counts_large_errors_linearly_and_replays_them_first():
    agent = linear_agent("dqn", double=False, dueling=False, huber_delta=3, prioritized=True)
    constant(agent.q, 2, 0, 0)
    constant(agent.q_target, 100, 0, 0)
    found = minimised(agent, batch())  # The targets are 100 and 1.
    assert found["optimizer"] == pytest.approx((3 * (98 - 1.5) + 0.5) / 2)
    assert found["priorities"] == pytest.approx([98, 1])


def test_ddpg_raises_the_value_and_pulls_its_tanh_back():
    agent = linear_agent("ddpg", saturation_penalty=0.1)
    constant(agent.actor, 1, -3)
    equal_to_the_action(agent.critics[0], 10)
    loss = minimised(agent, batch(action=STILL))["actor_optimizer"]
    assert loss == pytest.approx(-(10 + math.tanh(1)) + 0.1 * (1 + 9) / 2)


def test_td3_trains_both_critics_and_follows_the_first():
    agent = linear_agent("td3")
    constant(agent.actor, 1, 0)
    for critic, target, offset in zip(agent.critics, agent.critics_target, (8, 2), strict=True):
        equal_to_the_action(critic, offset)
        constant(target, 0)
    found = minimised(agent, batch(action=STILL), agent.learn_actor)  # The targets are 1.
    assert found["critic_optimizer"] == pytest.approx(7**2 + 1**2)
    assert found["priorities"] == pytest.approx([5, 5])  # the root of the mean square
    assert found["actor_optimizer"] == pytest.approx(-(8 + math.tanh(1)))


def test_sac_weighs_value_against_entropy():
    agent = linear_agent("sac", temperature=0.5, target_entropy=-1.5)
    constant(agent.actor, 0, 0, 0, 0)  # With no noise drawn, each action is the mode of N(0, 1).
    equal_to_the_action(agent.critics[0], 20)
    equal_to_the_action(agent.critics[1], 10)
    found, entropy = minimised(agent, batch(action=STILL)), math.log(2 * math.pi)
    assert found["actor_optimizer"] == pytest.approx(-(10 + 0.5 * entropy))
    assert found["temperature_optimizer"] == pytest.approx(math.log(0.5) * (entropy + 3))


@pytest.mark.parametrize(
    ("size", "given", "value"),
    [(1, "auto", 15), (3, "auto", 15), (6, "auto", 10), (17, "auto", 5), (1, None, 10)],
)
def test_sacs_actor_trusts_the_critics_less_with_more_action_dimensions(size, given, value):
    env = Noise(Box(-1, 1, (4,)), Box(-1, 1, (size,)))
    settings = {"pessimism": given} if given else {}
    agent = agent_for("sac", env, hidden=[], batch_size=2, temperature=1e-9, **settings)
    constant(agent.critics[0], 20)
    constant(agent.critics[1], 10)
    found = minimised(agent, batch(action=torch.zeros(2, size)))
    assert found["actor_optimizer"] == pytest.approx(-value)


@pytest.mark.parametrize("every", [1, 3])
def test_sacs_actor_and_temperature_move_at_every_so_many_updates(every):
    env = noise_for("sac")
    agent = agent_for("sac", env, actor_every=every)
    drive(agent, env, 10 + 12)
    optimizers = (agent.critic_optimizer, agent.actor_optimizer, agent.temperature_optimizer)
    steps = [int(optimizer.state_dict()["steps"][0]) for optimizer in optimizers]
    assert steps == [12, 12 // every, 12 // every]


@pytest.mark.parametrize(
    ("features", "given", "gain"), [(3, "auto", 1), (12, "auto", 3), (99, "auto", 8), (99, 2, 2)]
)
def test_sacs_critics_hear_the_action_beside_many_features(features, given, gain):
    env = noise_for("sac", Box(-1, 1, (features,)))
    agent = agent_for("sac", env, action_gain=given)
    obs, action = torch.ones(1, features), torch.ones(1, 2)
    for critics in (agent.critics, agent.critics_target):
        assert critics(obs, action)[1] == critics[1](obs, gain * action)


def test_sacs_first_policy_can_start_around_the_middle():
    usual, small = (agent_for("sac", noise_for("sac"), actor_init=x) for x in (1, 0.01))
    obs = torch.ones(1, 4)
    assert torch.allclose(small.actor.body(obs), 0.01 * usual.actor.body(obs), atol=1e-7)
    assert usual.actor.body(obs).abs().max() > 0.01


@pytest.mark.parametrize("min_log_std", [-2, -4])
def test_udrl_fits_a_gaussian_by_its_likelihood(min_log_std):
    agent = agent_for("udrl", noise_for("sac"), min_log_std=min_log_std)
    constant(agent.body, math.atanh(0.5), 0, 0, 0)
    action = torch.tensor([[0.4, 0.3], [0.9, -0.2]])
    sample = {"obs": OBS, "return_to_go": torch.ones(2), "horizon": torch.ones(2), "action": action}
    deviation = math.exp(min_log_std / 2)
    density = torch.distributions.Normal(torch.tensor([0.5, 0]), deviation).log_prob(action)
    wanted = -density.sum(dim=1).mean() - math.log(2 * math.pi)
    assert agent.loss(sample).item() == pytest.approx(wanted.item(), rel=1e-5)


@pytest.mark.parametrize("name", [*DISCRETE, *CONTINUOUS])
def test_every_target_moves_tau_of_the_way_to_its_network(name):
    agent = agent_for(name, noise_for(name), tau=0.25)
    pairs = [
        (getattr(agent, attribute.removesuffix("_target")), target)
        for attribute, target in vars(agent).items()
        if attribute.endswith("_target")
    ]
    for pair in pairs:
        for network, value in zip(pair, (9, 1), strict=True):
            for parameter in network.parameters():
                parameter.detach().fill_(value)
    agent.move_targets()
    found = [[values_of(network).unique().tolist() for network in pair] for pair in pairs]
    assert found == [[[9], [3]]] * (2 if name in ("ddpg", "td3") else 1)


def test_td3s_actor_and_targets_wait_their_turns():
    env = noise_for("td3")
    agent = agent_for("td3", env, learning_starts=0, actor_every=3, target_every=2)
    moved = {"critics": [], "actor": [], "critics_target": []}
    for _ in range(6):
        before = {name: values_of(getattr(agent, name)) for name in moved}
        agent.act(OBS[0].numpy())
        agent.observe(1, OBS[0].numpy(), True, False)
        agent.update()
        for name, updates in moved.items():
            if not torch.equal(before[name], values_of(getattr(agent, name))):
                updates.append(agent.updates)
    assert moved == {"critics": [1, 2, 3, 4, 5, 6], "actor": [3, 6], "critics_target": [2, 4, 6]}


def test_rewards_are_scaled_as_they_are_stored():
    agent = agent_for("dqn", Corridor(), reward_scale=0.25)
    agent.act(0)
    agent.observe(6, 1, True, False)
    assert agent.replay.buffer.sample(1).reward.tolist() == [1.5]


def test_the_rate_falls_and_the_importance_weights_power_rises():
    schedules = {"lr_end_share": 0.2, "lr_steps": 4, "priority_beta": 0.6, "beta_steps": 2}
    agent = agent_for("dqn", Corridor(), learning_starts=0, prioritized=True, lr=0.01, **schedules)
    rates, powers, sample = [], [], agent.replay.sample
    agent.optimizer.set_lr = rates.append
    agent.replay.sample = lambda beta: (powers.append(beta), sample(beta))
    drive(agent, Corridor(), 5)
    assert rates == pytest.approx([0.008, 0.006, 0.004, 0.002, 0.002])
    assert powers == pytest.approx([0.8, 1, 1, 1, 1])


def test_a_new_episodes_stack_has_no_frame_of_the_last():
    agent, stacks = agent_for("dqn", noise_for("dqn"), frame_stack=3), []
    for value, truncated in [(1, False), (2, True), (3, False), (4, False)]:
        agent.act(np.full(4, value))
        stacks.append(agent.inputs.obs[0, :, 0].tolist())
        agent.observe(0, np.full(4, value + 1), False, truncated)
    assert stacks == [[1, 1, 1], [1, 1, 2], [3, 3, 3], [3, 3, 4]]
