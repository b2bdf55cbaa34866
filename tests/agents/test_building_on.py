"""A subclass of one of rlctl's agents that changes one loss."""

from dataclasses import dataclass

import pytest
import torch

import rlctl
from rlctl.agents import DDPG, DQN, SAC, TD3, select
from rlctl.settings._config import resolve
from tests.training.short_runs import assert_same, checkpoint, rows, stopped, train
from tests.training.toys import Walk

pytestmark = pytest.mark.filterwarnings("error::rlctl.RlctlWarning")


class Conservative(DQN):
    def loss(self, batch):
        values = self.q(batch.obs)
        return super().loss(batch) + values.logsumexp(dim=1) - select(values, batch.action)


class Absolute(DDPG):
    def critic_loss(self, batch):
        return (self.critics(batch.obs, batch.action)[0] - self.target(batch)).abs()


class Imitating(TD3):
    def actor_loss(self, batch):
        return super().actor_loss(batch) + (self.actor(batch.obs) - batch.action).square().sum(1)


class Calm(SAC):
    def actor_loss(self, batch, action, log_density):
        return super().actor_loss(batch, action, log_density) + action.square().sum(1)

    def temperature_loss(self, entropy):
        return self.log_temperature * (entropy + 5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", [Conservative, Absolute, Imitating, Calm])
def test_it_trains_natively_resumes_and_exports(kind, tmp_path):
    settings = {"env": Walk, "env_args": {"box": kind is not Conservative}, "num_envs": 2}
    settings |= {"prioritized": True}
    run = train(tmp_path / "whole", kind, **settings)
    assert run.engine == "native"
    stopped(tmp_path / "parts", 70, kind, **settings)
    assert_same(rlctl.resume(tmp_path / "parts", trust_code=True).path, run.path)
    assert rlctl.export(run, agent=kind).is_file()

    parent = train(tmp_path / "parent", kind.__base__.__name__.lower(), **settings)
    assert rows(parent.path, "train") != rows(run.path, "train")


@pytest.mark.parametrize("parent", [DQN, SAC, TD3, DDPG])
def test_one_that_changes_nothing_learns_as_its_parent(parent, tmp_path):
    settings = {"env": Walk, "env_args": {"box": parent is not DQN}}
    ours = train(tmp_path / "ours", parent.__name__.lower(), **settings)
    theirs = train(tmp_path / "theirs", type("Same", (parent,), {}), **settings)
    assert checkpoint(ours.path / "best")["agents"] == checkpoint(theirs.path / "best")["agents"]


def test_it_gets_its_parents_preset_beneath_its_own_defaults():
    class Slower(DQN):
        @dataclass(frozen=True)
        class Settings(DQN.Settings):
            lr: float = 1e-5

    ours, theirs = (resolve([{"agent": a, "env": "CartPole-v1"}]) for a in ("dqn", Slower))
    assert theirs.preset_name == "CartPole-v1"
    assert theirs.values == ours.values | {"agent": Slower, "lr": 1e-5}


def test_a_later_setting_that_it_declares_again_takes_effect(tmp_path):
    class Rarely(SAC):
        @dataclass(frozen=True)
        class Settings(SAC.Settings):
            actor_every: int = 1000

    run = train(tmp_path, Rarely, env=Walk, env_args={"box": True})
    assert run.updates > 0 and all("actor_loss" not in row for row in rows(tmp_path, "train"))


@pytest.mark.parametrize("reshape", [torch.mean, lambda losses: losses[:, None]])
def test_a_loss_of_another_shape_is_refused(reshape, tmp_path):
    class Misshapen(DQN):
        def loss(self, batch):
            return reshape(super().loss(batch))

    with pytest.raises(rlctl.InputError, match="loss must return one loss for each transition"):
        train(tmp_path, Misshapen)
