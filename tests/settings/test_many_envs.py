"""Many environments spread a usual run's learning over more steps."""

import tomllib
from dataclasses import dataclass

import pytest
from gymnasium.spaces import Discrete
from gymnasium.vector import SyncVectorEnv

import rlctl
from examples.my_agent import MyAgent
from rlctl.agents import DQN
from rlctl.settings._config import resolve
from rlctl.settings._config_text import config_text, parse_config
from tests.experiments.toys import Pays


def pace(agent="dqn", **settings):
    values = resolve([{"agent": agent, **settings}]).values
    return values["steps"], values["train_every"], values["batch_size"]


class Often(DQN):
    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        train_every: int = 2


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"num_envs": 127}, (100_000, 4, 64)),
        ({"num_envs": 256}, (400_000, 16, 64)),
        ({"num_envs": 1024}, (1_600_000, 128, 128)),
        ({"num_envs": 256, "env": "CartPole-v1"}, (200_000, 16, 64)),
        ({"num_envs": 256, "agent": "sac"}, (400_000, 4, 128)),
        ({"num_envs": 256, "agent": type("Same", (DQN,), {})}, (400_000, 16, 64)),
        ({"num_envs": 256, "steps": 5_000_000}, (5_000_000, 16, 64)),
        ({"num_envs": 256, "steps": 200_000}, (200_000, 8, 64)),
        ({"num_envs": 256, "steps": 5000}, (5000, 4, 64)),
        ({"num_envs": 256, "batch_size": 32}, (100_000, 4, 32)),
        ({"num_envs": 256, "agent": Often}, (100_000, 2, 64)),
        ({"num_envs": 256, "agent": MyAgent}, (100_000, 1, 64)),
    ],
)
def test_the_pace(settings, wanted):
    assert pace(**settings) == wanted


def test_a_stored_config_and_a_users_loop_stay_as_they_are():
    stored = parse_config(config_text(resolve([{"agent": "dqn"}]))) | {"num_envs": 256}
    assert resolve([stored]).agent.train_every == 4
    assert rlctl.make_agent("dqn", Discrete(2), Discrete(2), num_envs=256).settings.train_every == 4


def vector(size):
    return SyncVectorEnv([Pays] * size)


def test_a_sweep_over_vectors_of_two_sizes_goes_on(tmp_path):
    quick = {"steps": 8, "eval_every": 0, "eval_episodes": 1, "final_episodes": 1, "workers": 1}
    for seeds in (1, 2):
        swept = rlctl.sweep(
            "dqn", vector, seeds=seeds, grid={"env_args.size": [2, 4]}, out=tmp_path, **quick
        )
        assert not swept.failures
    configs = [tomllib.loads(file.read_text()) for file in tmp_path.rglob("config.toml")]
    assert sorted(config["num_envs"] for config in configs) == [2, 2, 4, 4]


@pytest.mark.parametrize("count", [16, 256, 4096])
def test_ppos_rollouts_keep_some_dozens_of_steps_of_each_environment(count):
    values = resolve([{"agent": "ppo", "num_envs": count}]).values
    assert values["rollout_steps"] >= 32 * count
    assert values["steps"] // values["rollout_steps"] > 70
