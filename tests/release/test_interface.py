"""Nothing that the release offers goes, or changes its meaning."""

import contextlib
import copy
import json

import pytest

from tests.envs import test_citylearn
from tests.release import interface
from tests.release.stored import INTERFACE, RELEASE


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("interface")):
        return interface.describe()


def test_the_released_interface_is_whole(today):
    assert interface.breaks(INTERFACE, today) == []


@test_citylearn.pytestmark
def test_so_is_what_it_gives_for_a_district(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released = json.loads((RELEASE / "district.json").read_bytes())
    assert interface.breaks(released, interface.describe_district()) == []


@pytest.mark.parametrize(
    ("part", "facts"),
    [
        ("rlctl.teach", {}),
        ("train().seconds", {}),
        ("rlctl train --epochs", {}),
        ("train --json .loss", {}),
        ("preset dqn Chess-v0", {}),
        ("setting dqn momentum", {}),
        ("rlctl.InputError", {"bases": ["KeyError"]}),
        ("rlctl.agents.ReplayAgent", {"needs": ["learn"]}),
        ("rlctl eval", {"needs": []}),
        ("rlctl eval --seed", {"default": 1}),
        ("rlctl benchmark speed --repeats", {"lowest": 0}),
        ("train --json .steps", {"type": "str"}),
        ("setting dqn gamma", {"accepts": [1.5]}),
        ("setting dqn gamma", {"accepts": [1]}),
        ("setting dqn activation", {"accepts": ["sine"]}),
        ("setting sac actor_lr", {"follows": "critic_lr"}),
    ],
)
def test_a_release_that_offered_something_else_would_be_broken(part, facts, today):
    released = copy.deepcopy(INTERFACE.get(part, {})) | facts
    (line,) = interface.breaks({part: released}, today)
    assert line.startswith(part)


@pytest.mark.parametrize(
    ("later", "is_kept"),
    [
        (lambda a, b=1, *, c=2, **more: 0, True),
        (lambda a=0, b=1, c=2, d=3, *, e=4, **others: 0, True),
        (lambda x, b=1, *, c=2, **more: 0, False),
        (lambda a, d=3, b=1, *, c=2, **more: 0, False),
        (lambda a, *, b=1, c=2, **more: 0, False),
        (lambda a, /, b=1, *, c=2, **more: 0, False),
        (lambda a, b=2, *, c=2, **more: 0, False),
        (lambda a, b, *, c=2, **more: 0, False),
        (lambda a, b=1, *, c=2, d, **more: 0, False),
        (lambda a, b=1, **more: 0, False),
        (lambda a, b=1, *, c=2: 0, False),
    ],
)
def test_arguments_may_only_be_added(later, is_kept):
    released = {"f": interface.arguments_of(lambda a, b=1, *, c=2, **more: 0)}
    assert (not interface.breaks(released, {"f": interface.arguments_of(later)})) == is_kept
