"""Each agent learns what is known to be right in a tiny environment."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tests.agents.worlds import CONTINUOUS, DISCRETE, Aim, Corridor, Forbidden, agent_for, drive

EXAMPLES = Path(__file__).parents[2] / "examples"
EXACT = {"gamma": 0.9, "n_step": 1, "steps": 5000, "lr": 3e-3, "lr_end_share": 0, "batch_size": 32}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("dqn", {"double": False, "dueling": False, "target_every": 50, "tau": 1}),
        ("dqn", {"prioritized": True}),
        ("dqn", {"engine": "eager", "steps": 1500, "tau": 0.1}),
        ("action-q", {}),
        ("expected-sarsa", {"objective": "q", "temperature": 1}),
        ("expected-sarsa", {"temperature": 0.001, "learning_starts": 1000}),
    ],
)
def test_true_values_are_learned_through_time_limits(name, settings):
    exploring = {} if name == "expected-sarsa" else {"epsilon_end": 0.5}
    settings = EXACT | exploring | settings
    agent = agent_for(name, Corridor(), **settings)
    drive(agent, Corridor(), settings["steps"])
    values = agent.replay._in_users_units(agent.q(agent.features(torch.arange(3))))
    torch.testing.assert_close(values, torch.tensor(Corridor.VALUES), rtol=0, atol=0.01)


@pytest.mark.parametrize("name", DISCRETE)
def test_an_illegal_action_is_neither_taken_nor_valued(name):
    settings = EXACT | {"gamma": 0.5, "steps": 2000, "learning_starts": 300}
    agent = agent_for(name, Forbidden(), masked=True, **settings)
    for network in (agent.q, agent.q_target):  # as if the illegal action looked best
        network.register_forward_hook(lambda _, __, out: out + torch.tensor([0, 0, 100.0]))
    drive(agent, Forbidden(), 2000)
    obs, mask = torch.ones(1, 1), torch.tensor([[True, True, False]])
    values = agent.replay._in_users_units(agent.q(agent.features(obs)))
    assert values[0, :2].tolist() == pytest.approx([1, 2], abs=0.05)
    assert agent.policy()(obs, mask).item() == 1


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("bounds", [((0, -0.1), (10, 0.1)), ((-0.1, -100), (0.1, 100), np.float64)])
def test_actions_are_scaled_once_in_each_dimension(name, bounds):
    env = Aim(*bounds)
    agent = agent_for(name, env, learning_starts=300, lr=3e-3, hidden=[32, 32], batch_size=32)
    drive(agent, env, 3000)
    action = agent.policy()(torch.tensor([[0.3], [0.7]])).detach().numpy()
    share = (action - env.action_space.low) / (env.action_space.high - env.action_space.low)
    assert action.dtype == env.action_space.dtype
    np.testing.assert_allclose(share, [[0.3, 0.3], [0.7, 0.7]], atol=0.1)


@pytest.mark.parametrize("command_input", ["gate", "concat"])
def test_udrl_obeys_its_command(command_input):
    settings = {
        "command_input": command_input,
        "keep_share": 1,
        "return_scale": 1,
        "horizon_scale": 1,
        "normalize_obs": False,
        "lr": 3e-3,
        "batch_size": 64,
    }
    agent = agent_for(
        "udrl", Forbidden(), masked=True, warmup_episodes=100, updates=2000, **settings
    )
    drive(agent, Forbidden(), 1000)
    obs, mask = torch.ones(4, 1), torch.tensor([[True, True, False]] * 4)
    desired, horizon = torch.tensor([0.0, 1, 0, 3]), torch.tensor([1.0, 1, 3, 3])
    assert agent.policy()(obs, desired, horizon, mask).tolist() == [0, 1, 0, 1]


def test_udrl_learns_continuous_actions():
    env = Aim((0,), (10,))
    settings = {"warmup_episodes": 500, "round_episodes": 100, "updates": 100, "return_scale": 1}
    agent = agent_for("udrl", env, max_episodes=100, batch_size=64, lr=3e-3, **settings)
    drive(agent, env, 2000)
    action = agent.policy()(torch.tensor([[0.3], [0.7]]), torch.zeros(2), torch.ones(2))
    assert action.flatten().tolist() == pytest.approx([3, 7], abs=0.7)


def test_the_example_agent_learns_natively():
    agent = agent_for(f"{EXAMPLES}/my_agent.py:MyAgent", Corridor(), **EXACT, epsilon=0.5)
    drive(agent, Corridor(), 5000)
    assert agent.policy()(torch.arange(3)).tolist() == [1, 1, 1]
    assert [(f.engine, f.torch_calls) for f in agent.task.engine.recorded] == [("native", [])] * 3
    assert len((EXAMPLES / "my_agent.py").read_text().splitlines()) < 60


def test_the_example_objective_learns_natively():
    code = {
        name: f"{EXAMPLES}/actor_critic.py:{n}"
        for name, n in [("network", "ActorCritic"), ("objective", "objective")]
    }
    agent = agent_for(
        "expected-sarsa", Corridor(), **EXACT, **code, temperature=1, prioritized=True
    )
    drive(agent, Corridor(), 5000)
    assert agent.policy()(torch.arange(3)).tolist() == [1, 1, 1]
    assert [(f.engine, f.torch_calls) for f in agent.task.engine.recorded] == [("native", [])] * 3
