"""Turns dqn into that of a later version, with settings of each kind that one can bring."""

from dataclasses import dataclass, make_dataclass, replace

from rlctl._declaring import Added, Changed
from rlctl.agents import setting
from rlctl.agents._dqn import DQN, DQNSettings
from rlctl.settings import _config
from rlctl.settings._run import RunSettings

BEFORE = {"patience": 0, "memory": "none", "adam_eps": 1e-8}
TODAY = {"patience": 5, "memory": "long", "adam_eps": "auto"}


@dataclass(frozen=True)
class LaterRunSettings(RunSettings):
    __module__ = RunSettings.__module__
    patience: int = setting(5, "Of the run", low=0, as_before=Added(0, release=3))


@dataclass(frozen=True)
class LaterSettings(DQNSettings):
    __module__ = DQNSettings.__module__
    memory: str = setting(
        "long", "New", choices=("none", "long"), as_before=Added("none", ("agent", "network"), 3)
    )
    adam_eps: float | str = setting(
        "auto", "Released", above=0, choices=("auto",), as_before=Changed(1e-8, ("agent",), 3)
    )


def upgrade(monkeypatch):
    monkeypatch.setattr(_config, "RunSettings", LaterRunSettings)
    monkeypatch.setattr(DQN, "Settings", LaterSettings)
    build = DQN.__init__

    def build_with_a_number(agent, task, settings):
        is_auto = settings.adam_eps == "auto"
        build(agent, task, replace(settings, adam_eps=3.0) if is_auto else settings)

    monkeypatch.setattr(DQN, "__init__", build_with_a_number)


def change_dqn(monkeypatch, *fields):
    """A version later still, in which dqn declares these fields."""
    later = make_dataclass("Later", fields, bases=(DQN.Settings,), frozen=True)
    later.__module__ = DQN.Settings.__module__
    monkeypatch.setattr(DQN, "Settings", later)


def later_values(values):
    return {name: values[name] for name in TODAY}
