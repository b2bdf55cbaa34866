"""An agent in a loop of the user's own."""

import copy
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rlctl import InputError, RunError
from rlctl.buffers import ReplayBuffer
from tests.agents.worlds import ALL, Corridor, agent_for, drive, noise_for, parameters


@pytest.mark.parametrize("name", ALL)
def test_learning_can_be_turned_off(name):
    agent = agent_for(name, noise_for(name), normalize_obs=True)
    drive(agent, noise_for(name), 30)
    agent.learning = False
    before = parameters(agent), agent.features.parts[0].mean.clone()
    drive(agent, noise_for(name), 100)
    torch.testing.assert_close(
        (parameters(agent), agent.features.parts[0].mean), before, rtol=0, atol=0
    )
    assert agent.steps == 30


@pytest.mark.parametrize("name", ALL)
def test_one_seed_gives_one_result(name):
    results = []
    for seed in (1, 1, 2):
        agent = agent_for(name, noise_for(name), seed=seed)
        drive(agent, noise_for(name), 30)
        results.append(parameters(agent))
    assert torch.equal(results[0], results[1])
    assert not torch.equal(results[0], results[2])


class WithDropout(nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(
            nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, outputs)
        )


@pytest.mark.parametrize("name", ALL)
def test_the_users_network_serves_any_agent(name):
    agent = agent_for(name, noise_for(name), network=WithDropout)
    drive(agent, noise_for(name), 30)
    assert any(isinstance(module, WithDropout) for module in agent.policy().modules())
    assert agent.task.engine.in_use == "native"


def test_an_observation_that_is_overwritten_is_stored_as_it_was():
    agent = agent_for("dqn", noise_for("dqn"), n_step=1)
    obs = np.zeros(4, np.float32)
    agent.act(obs)
    obs += 1
    agent.observe(0, obs, False, False)
    batch = agent.replay.buffer.sample(1)
    assert (batch.obs.sum(), batch.next_obs.sum()) == (0, 4)


def test_acting_sees_the_stack_that_replay_gives():
    env = noise_for("dqn", spaces.Box(0, 9, (1,)))
    agent = agent_for("dqn", env, frame_stack=3)
    agent.act([7])
    agent.observe(0, [8], False, False)
    assert (
        agent.inputs.obs.flatten().tolist()
        == agent.replay.buffer.sample(1).obs.ravel().tolist()
        == [7] * 3
    )


def test_the_schedule_of_updates():
    agent = agent_for("dqn", Corridor(), learning_starts=20, train_every=4, updates=3)
    drive(agent, Corridor(), 41)
    assert agent.updates == 15
    waiting = agent_for("expected-sarsa", Corridor(), buffer_size=30, wait_until_full=True)
    drive(waiting, Corridor(), 32)
    assert waiting.updates == 3


def test_expected_sarsa_freezes_its_copy_for_a_step_and_stores_probabilities():
    seen = []

    def objective(batch, network, frozen):
        seen.append(torch.equal(network(batch.obs), frozen(batch.obs)))
        assert ((batch.probability > 0) & (batch.probability < 1)).all()
        return network(batch.obs).sum(dim=1)

    settings = {"updates": 3, "target_every": 0, "tau": 1, "engine": "eager", "temperature": 1}
    drive(agent_for("expected-sarsa", Corridor(), objective=objective, **settings), Corridor(), 12)
    assert seen == [True, False, False] * 2


def test_priorities_are_the_root_of_the_objective():
    def objective(batch, network, frozen):
        return 0 * network(batch.obs).sum(dim=1) + (1 + 8 * batch.action)

    settings = {"prioritized": True, "priority_alpha": 1, "temperature": 100, "batch_size": 256}
    agent = agent_for("expected-sarsa", Corridor(), objective=objective, **settings)
    drive(agent, Corridor(), 30)
    batch = agent.replay.buffer.sample(500, beta=1)
    assert np.median(batch.weight[batch.action == 1]) == pytest.approx(1 / 3, rel=1e-3)


def test_an_objective_of_the_wrong_shape_is_explained():
    agent = agent_for("expected-sarsa", Corridor(), objective=lambda b, q, _: q(b.obs).mean())
    with pytest.raises(InputError, match="one loss for each transition"):
        drive(agent, Corridor(), 20)


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_loss_that_is_not_finite_stops_at_its_step(prioritized):
    agent = agent_for("dqn", Corridor(), prioritized=prioritized)
    drive(agent, Corridor(), 20)
    with torch.no_grad():
        next(agent.q.parameters()).fill_(torch.nan)
    with pytest.raises(RunError, match="At step 21, loss is nan"):
        drive(agent, Corridor(), 5)


def test_observing_needs_an_action():
    with pytest.raises(InputError, match=r"Call act\(\) first"):
        agent_for("dqn", Corridor()).observe(0, 0, False, False)


def test_a_command_counts_down_while_learning_is_off():
    agent = agent_for("udrl", noise_for("udrl"))
    agent.learning, agent.commands[0] = False, [10.0, 5.0]
    agent.act(np.zeros(4, np.float32))
    agent.observe(3.0, np.zeros(4, np.float32), False, False)
    assert agent.commands.tolist() == [[7.0, 4.0]]


@pytest.mark.parametrize("name", ["dqn", "udrl"])
def test_a_copy_of_the_state_makes_a_twin(name):
    first, second = (agent_for(name, noise_for(name), seed=seed) for seed in (0, 1))
    drive(first, noise_for(name), 30), drive(second, noise_for(name), 30)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert drive(first, noise_for(name), 30) == drive(second, noise_for(name), 30)
    assert torch.equal(parameters(first), parameters(second))


def test_a_policy_can_be_pickled():
    agent = agent_for("sac", noise_for("sac"))
    drive(agent, noise_for("sac"), 3)
    policy, obs = agent.policy(), torch.ones(1, 4)
    assert torch.equal(pickle.loads(pickle.dumps(policy))(obs), policy(obs))


def test_a_buffer_of_the_users_own_is_sampled_its_own_way():
    class Counting(ReplayBuffer):
        samples = 0

        def sample(self, *arguments, **keywords):
            self.samples += 1
            return super().sample(*arguments, **keywords)

    env = noise_for("dqn")
    agent = agent_for("dqn", env)
    agent.replay.buffer = Counting(100, env.observation_space, env.action_space)
    drive(agent, env, 15)
    assert agent.replay.buffer.samples == agent.updates == 5
    with pytest.raises(TypeError, match="Tape"):
        copy.deepcopy(agent)  # its tapes would train the original
