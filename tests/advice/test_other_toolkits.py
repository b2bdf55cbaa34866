"""Stable-Baselines3's keys get their real counterparts, all at once, in a form that trains."""

import inspect
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch

import rlctl
from rlctl.settings._config import resolve
from rlctl.settings._literals import parse_assignments
from tests.advice.following import QUICK, flags_in, refusal, succeeds

ZOO = """
atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: 'CnnPolicy'
  n_timesteps: !!float 1e7

CartPole-v1: &pole
  n_timesteps: !!float 5e4
  policy: 'MlpPolicy'
  learning_rate: !!float 2.3e-3
  buffer_size: 1000
  gamma: 0.98
  target_update_interval: 10
  train_freq: 256
  gradient_steps: 128
  exploration_fraction: 0.16
  exploration_final_eps: 0.04
  policy_kwargs: "dict(net_arch=[8, 8], activation_fn=nn.LeakyReLU)"

Pendulum-v1:
  n_timesteps: 20000
  policy: 'MlpPolicy'
  learning_rate: lin_7.3e-4
  ent_coef: 'auto'
  target_entropy: -3
  train_freq: [1, "episode"]
  gradient_steps: -1
  use_sde: True
  noise_type: 'normal'
  noise_std: 0.1
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  env_wrapper:
    - gymnasium.wrappers.TimeLimit:
        max_episode_steps: 3
  policy_kwargs: "dict(log_std_init=-3, net_arch=dict(pi=[4], qf=[8]))"
"""


def settings_in(message):
    return parse_assignments(shlex.split(flags_in(message))[1::2], "--set")


def message_for(agent, **settings):
    with pytest.raises(rlctl.InputError) as refused:
        resolve([{"agent": agent, **settings}])
    return str(refused.value)


def test_a_zoo_file_is_translated_for_the_environment(shell):
    Path("dqn.yml").write_text(ZOO)
    message = refusal(shell, "rlctl train dqn --env CartPole-v1 --config dqn.yml")
    assert settings_in(message) == {
        "steps": 50_000,
        "lr": 0.0023,
        "lr_end_share": 1,
        "buffer_size": 1000,
        "gamma": 0.98,
        # SB3's target is copied many times between rounds, and so is new for each of 128 updates.
        "train_every": 256,
        "updates": 128,
        "target_every": 128,
        "tau": 1,
        "epsilon_steps": 8000,
        "epsilon_end": 0.04,
        "hidden": [8, 8],
        "activation": "leaky_relu",
    }
    assert "policy: no counterpart" in message
    succeeds(shell, f"rlctl train dqn --env CartPole-v1 {flags_in(message)} {QUICK}")


@pytest.mark.parametrize(("agent", "lacking"), [("sac", "noise_std"), ("td3", "ent_coef")])
def test_what_an_agent_lacks_is_said_and_the_rest_trains(shell, agent, lacking):
    Path("zoo.yml").write_text(ZOO)
    message = refusal(shell, f"rlctl train {agent} --env Pendulum-v1 --config zoo.yml")
    for key in (lacking, "use_sde", "policy_kwargs.log_std_init", "target_entropy"):
        assert f"  {key}: no counterpart" in message
    assert settings_in(message)["wrappers"] == [{"name": "TimeLimit", "max_episode_steps": 3}]
    succeeds(shell, f"rlctl train {agent} --env Pendulum-v1 {flags_in(message)} {QUICK}")


def test_a_zoo_file_for_other_environments_lists_them(shell):
    Path("zoo.yml").write_text(ZOO)
    message = refusal(shell, "rlctl train dqn --env Acrobot-v1 --config zoo.yml")
    assert "atari, CartPole-v1, Pendulum-v1" in message


def test_a_file_and_flags_are_answered_together(shell):
    Path("mine.toml").write_text("exploration_fraction = 0.25\ngamma = 0.9\ngama = 1")
    flags = "--steps 400 --set 'policy_kwargs=dict(net_arch=[8, 4])' --set lr=lin_1e-3"
    message = refusal(shell, f"rlctl train dqn --env CartPole-v1 --config mine.toml {flags}")
    wanted = {"epsilon_steps": 100, "gamma": 0.9, "hidden": [8, 4], "lr": 0.001, "lr_end_share": 0}
    assert settings_in(message) == wanted
    assert "gama: no such setting. Did you mean gamma?" in message


@pytest.mark.parametrize(
    ("agent", "theirs", "ours"),
    [
        ("sac", {"ent_coef": "auto_0.1"}, {"temperature": 0.1, "learn_temperature": True}),
        ("sac", {"ent_coef": 0.2}, {"temperature": 0.2, "learn_temperature": False}),
        ("sac", {"target_entropy": "auto"}, {"target_entropy": -1}),
        ("sac", {"target_update_interval": 2}, {"target_every": 2}),
        ("sac", {"n_envs": 4, "train_freq": 8, "gradient_steps": -1}, {"updates": 32}),
        ("sac", {"learning_rate": lambda left: 0.01 * left}, {"lr": 0.01, "lr_end_share": 0}),
        ("ppo", {"n_steps": 128, "n_envs": 4}, {"rollout_steps": 512, "num_envs": 4}),
        ("ppo", {"n_steps": 128, "n_epochs": 3}, {"rollout_steps": 128, "epochs": 3}),
        ("ppo", {"ent_coef": 0.02, "vf_coef": 1}, {"entropy_weight": 0.02, "value_weight": 1}),
        ("ppo", {"clip_range": "lin_0.1"}, {"clip_range": 0.1, "clip_end_share": 0}),
        ("ppo", {"clip_range": lambda left: 0.1 + 0.1 * left}, {"clip_end_share": 0.5}),
        ("ppo", {"target_kl": 0.02}, {"max_kl": 0.03}),
        ("ppo", {"policy_kwargs": {"log_std_init": -2}}, {"log_std_init": -2}),
        ("ppo", {"policy_kwargs": {"net_arch": {"pi": [4], "vf": [8]}}}, {"critic_hidden": [8]}),
        ("td3", {"policy_delay": 3}, {"actor_every": 3, "target_every": 3}),
        ("td3", {"noise_std": 0.3}, {"noise_sigma": 0.3}),
        (
            "dqn",
            {"train_freq": 4, "gradient_steps": 1, "target_update_interval": 1000},
            {"target_every": 250},
        ),
        ("dqn", {"target_update_interval": 1}, {"tau": 1}),
        ("dqn", {"policy_kwargs": {"activation_fn": torch.nn.Tanh}}, {"activation": "tanh"}),
        ("dqn", {"policy_kwargs": {"optimizer_kwargs": {"eps": 1e-5}}}, {"adam_eps": 1e-5}),
        ("dqn", {"normalize": False}, {"normalize_obs": False, "reward_scale": 1}),
        (
            "dqn",
            {"env_kwargs": {"a": "b c"}, "n_steps": 3},
            {"env_args": {"a": "b c"}, "n_step": 3},
        ),
    ],
)
def test_values_are_converted_for_the_shell_and_for_python(agent, theirs, ours):
    message = message_for(agent, **theirs)
    keywords = eval(f"dict({message.splitlines()[-3]})")
    assert keywords == settings_in(message)
    assert keywords.items() >= ours.items()
    resolve([{"agent": agent, **keywords}])


def test_ornstein_uhlenbeck_noise_is_as_wide_and_as_slow_as_theirs():
    noise = pytest.importorskip("stable_baselines3.common.noise")
    theirs = noise.OrnsteinUhlenbeckActionNoise(np.zeros(20_000), 0.5 * np.ones(20_000))
    ours = settings_in(message_for("ddpg", action_noise=theirs))
    assert ours == settings_in(message_for("ddpg", noise_type="ornstein-uhlenbeck", noise_std=0.5))
    assert theirs().std() == pytest.approx(ours["noise_sigma"], rel=0.05)
    theirs.noise_prev = np.full(20_000, 1e4)
    assert theirs().mean() / 1e4 == pytest.approx(1 - ours["noise_theta"], abs=1e-5)


@pytest.mark.parametrize(
    ("agent", "theirs"),
    [
        ("sac", {"exploration_fraction": 0.1}),
        ("dqn", {"noise_std": 0.1}),
        ("expected-sarsa", {"ent_coef": 0.1}),
        ("udrl", {"buffer_size": 10}),
        ("dqn", {"n_steps": 2048, "gae_lambda": 0.9}),
        ("dqn", {"policy_kwargs": "__import__('os').abort()", "train_freq": "often"}),
        ("dqn", {"env_wrapper": "absent_package.Wrapper"}),
    ],
)
def test_no_nearest_spelling_stands_in_for_a_counterpart(agent, theirs):
    message = message_for(agent, **theirs)
    assert all(f"{key}: no counterpart" in message for key in theirs)
    assert "Did you mean" not in message
    assert message.endswith("Leave them out.")


def test_a_slip_in_one_of_their_keys_leads_to_that_key():
    assert "exploration_fraction" in message_for("dqn", exploration_fracton=0.1)
    assert "Did you mean steps?" in message_for("dqn", total_timestep=10)


def test_what_the_user_has_set_in_our_terms_stays():
    assert "tau" not in settings_in(message_for("dqn", target_update_interval=1, tau=0.5))


def test_every_argument_of_their_ppo_is_ours_too_or_is_answered_and_in_the_manual():
    theirs = inspect.signature(pytest.importorskip("stable_baselines3").PPO).parameters
    defaults = {n: x.default for n, x in theirs.items() if n[0] != "_" and n not in ("env", "seed")}
    message = message_for("ppo", **defaults | {"policy": "MlpPolicy"})
    assert "no such setting" not in message
    ours = resolve([{"agent": "ppo"}, settings_in(message)]).values
    assert (ours["rollout_steps"], ours["lr"], ours["max_kl"]) == (2048, 3e-4, 0)
    manual = (Path(__file__).parents[2] / "docs/from-sb3.md").read_text("utf-8")
    assert [n for n in defaults if f"`{n}" not in manual and n != "policy"] == []
