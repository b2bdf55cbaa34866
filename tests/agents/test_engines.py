"""Whole updates agree between the engines, for every agent and every kind of input."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlctl
from rlctl.networks._network import ACTIVATIONS
from tests.agents.worlds import ALL, REPLAYING, Noise, agent_for, drive, noise_for, parameters

NESTED = spaces.Dict(
    screen=spaces.Box(0, 255, (7, 7, 3), np.uint8),
    parts=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 3])]),
    dials=spaces.MultiDiscrete([[2, 3], [4, 5]]),
    far=spaces.Box(999, 1001, (2,), np.float64),
)


def assert_engines_agree(name, make_env, device="cpu", **settings):
    moves = []
    for engine in ("eager", "auto"):
        # A large epsilon keeps Adam from magnifying the rounding in gradients near 0.
        agent = agent_for(name, make_env(), engine=engine, device=device, adam_eps=1e-3, **settings)
        before = parameters(agent)
        drive(agent, make_env(), 30)
        moves.append(parameters(agent) - before)
    assert moves[0].norm() > 0
    assert (moves[0] - moves[1]).norm() < 0.01 * moves[0].norm()
    assert_all_recorded(agent)


def assert_all_recorded(agent):
    assert agent.updates > 0
    for function in agent.task.engine.recorded:
        assert function.engine != "eager"
        # Runs trace our own agents only once, so not even a first call may differ from the rest.
        assert len(set(function._tapes)) <= 1
        assert function.engine == "cuda-graph" or function.torch_calls == []


@pytest.mark.parametrize("name", ALL)
def test_plain(name, instruction_set):
    assert_engines_agree(name, lambda: noise_for(name))


@pytest.mark.parametrize("name", ALL)
def test_everything_at_once(name):
    replay = {"prioritized": True, "n_step": 3, "max_grad_norm": 0.5} if name in REPLAYING else {}
    settings = {"frame_stack": 2, "normalize_obs": True, "layer_norm": True, "masked": True}
    assert_engines_agree(name, lambda: noise_for(name, NESTED), **replay, **settings)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(activation):
    settings = {"activation": activation, "action_layer": 2, "replace": False}
    assert_engines_agree("ddpg", lambda: noise_for("ddpg"), **settings)


@pytest.mark.parametrize("name", ALL)
def test_defaults_run_natively_with_no_call_to_torch(name):
    env = noise_for(name)
    agent = rlctl.make_agent(name, env.observation_space, env.action_space, device="cpu")
    waits = getattr(
        agent.settings, "learning_starts", getattr(agent.settings, "rollout_steps", 200)
    )
    drive(agent, env, waits + 20)
    assert_all_recorded(agent)


def test_udrl_with_continuous_actions():
    assert_engines_agree("udrl", lambda: Noise(spaces.Box(-1, 1, (3,)), spaces.Box(0, 1, (2, 2))))


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("space", [None, NESTED], ids=["plain", "nested"])
def test_cuda_graphs(name, space):
    replay = {"prioritized": True} if space and name in REPLAYING else {}
    assert_engines_agree(name, lambda: noise_for(name, space), device="cuda", **replay)


on_a_gpu = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_a_gpu)])
@pytest.mark.parametrize("name", ["dqn", "sac", "ppo"])
def test_recurrent(name, device):
    settings = {"recurrent": True, "memory_size": 5, "sequence_length": 3, "device": device}
    assert_engines_agree(name, lambda: noise_for(name, NESTED), **settings)
