"""A setting that came after the release leaves what was written for the release as it was."""

from dataclasses import make_dataclass

import pytest

import rlctl
from rlctl._declaring import Added, Changed, share_of_steps
from rlctl.agents import setting
from tests.release import interface, readings
from tests.release.stored import DEFAULTS, INTERFACE, differences, expected
from tests.release.user_code import Drift, Plain
from tests.settings.later_version import change_dqn, upgrade

ADVICE = "Declare these as docs/architecture.md says, under Adding a setting."
RELEASED = {tuple(name.split()[1:]) for name in INTERFACE if name.startswith("setting ")}


def misdeclared():
    """An agent that is itself new has no stored runs, and needs no such values."""
    agents = {agent for agent, _ in RELEASED}
    return [
        f"{agent}: {name}"
        for agent, schema in interface.schemas().items()
        for name, each in schema.items()
        if agent in agents and isinstance(each.rule.as_before, Added) == ((agent, name) in RELEASED)
    ]


def test_just_the_settings_that_the_release_lacked_are_declared_as_added():
    assert misdeclared() == [], ADVICE


def test_one_that_is_added_without_a_value_is_found(monkeypatch):
    upgrade(monkeypatch)
    change_dqn(monkeypatch, ("momentum", float, setting(0.9, "New")), ("memory", str, "none"))
    assert misdeclared() == ["dqn: momentum"]


def changed_defaults():
    """Those that a sweep of the release, which kept none, would not get back."""
    before = interface.defaults(defaults={})
    return [
        f"{agent}: {name}"
        for agent, values in DEFAULTS.items()
        for name, value in values.items()
        if before[agent][name] != value
    ]


def test_a_default_that_changed_has_the_releases_as_its_value():
    assert changed_defaults() == [], ADVICE


@pytest.mark.parametrize(
    ("gamma", "found"),
    [
        (0.9, ["dqn: gamma"]),
        (setting(0.9, "Wrong", as_before=Changed(0.98)), ["dqn: gamma"]),
        (setting(0.9, "Right", as_before=Changed(0.99)), []),
    ],
)
def test_one_that_changes_without_it_is_found(gamma, found, monkeypatch):
    upgrade(monkeypatch)
    change_dqn(monkeypatch, ("gamma", float, gamma))
    assert changed_defaults() == found


def test_so_is_a_schedule_that_takes_another_share(monkeypatch):
    for before, found in ((None, ["dqn: lr_steps"]), (Changed(share_of_steps(1)), [])):
        halved = setting(1, "Shorter", derive=share_of_steps(0.5), as_before=before)
        change_dqn(monkeypatch, ("lr_steps", int, halved))
        assert changed_defaults() == found


def test_each_value_is_one_that_its_setting_takes_and_is_kept_for_code(monkeypatch):
    upgrade(monkeypatch)
    settings = [each for schema in interface.schemas().values() for each in schema.values()]
    code = {"agent", "make_agent", *(each.name for each in settings if each.rule.code)}
    for each in settings:
        if before := each.rule.as_before:
            if isinstance(before, Added):
                each.checked(before.value)
            assert set(before.kept_for) <= code


@pytest.mark.usefixtures("among_stored_files")
def test_an_agent_that_has_every_added_name_for_its_own_learns_as_in_the_release(monkeypatch):
    """This fails where rlctl's base classes read one of them other than with `our_value`."""
    upgrade(monkeypatch)
    added = [
        name for name in interface.schemas()["ReplayAgent"] if ("ReplayAgent", name) not in RELEASED
    ]
    fields = [(name, str, "the user's") for name in added]
    settings = make_dataclass("Settings", fields, bases=(Plain.Settings,), frozen=True)
    monkeypatch.setattr(Plain, "Settings", settings)
    wanted = expected("runs/own-agent")["resumed"]
    run = rlctl.train(Plain, Drift, **readings.REPLAY | {"steps": 110, "lr_steps": 100})
    assert {readings.settings(run)[name] for name in added} == {"the user's"}
    assert differences(readings.metrics(run), wanted["metrics"]) == []
