import random
import tomllib
from dataclasses import dataclass, field

import pytest

from rlctl import InputError
from rlctl.agents import setting
from rlctl.agents._ddpg import DDPG
from rlctl.experiments._design import design
from rlctl.settings import _presets
from rlctl.settings._catalogue import AGENTS
from rlctl.settings._config import resolve
from rlctl.settings._config_text import config_text, read_config
from rlctl_cli._options import given_settings

PRESETS = {
    "Pendulum-v1": {"steps": 7, "gamma": 0.5, "actor_lr": 0.25, "env_args": {"g": 3.0, "x": 1}},
    "slow": {"lr": 1e-6},
}


@pytest.fixture
def values(monkeypatch):
    monkeypatch.setattr(_presets, "presets_of", lambda _: PRESETS)
    return lambda *layers: resolve([{"agent": "ddpg", "env": "Pendulum-v1"}, *layers]).values


def test_later_layers_win_and_tables_merge(values):
    found = values({"steps": 8, "tau": 0.1, "env_args": {"x": 2}}, {"tau": 0.2})
    assert (found["gamma"], found["steps"], found["tau"]) == (0.5, 8, 0.2)
    assert found["env_args"] == {"g": 3.0, "x": 2}


def test_a_preset_is_skipped_or_named(values):
    assert values({"preset": False})["env_args"] == {}
    named = values({"preset": "slow"})
    assert (named["lr"], named["actor_lr"], named["env_args"]) == (1e-6, 1e-6, {})
    with pytest.raises(InputError, match="Did you mean slow"):
        values({"preset": "slwo"})


@pytest.mark.parametrize(
    ("agent", "preset"), [(agent, name) for agent in AGENTS for name in _presets.presets_of(agent)]
)
def test_every_preset_is_valid(agent, preset):
    assert resolve([{"agent": agent, "preset": preset}]).preset_name == preset


@dataclass(frozen=True)
class OwnSettings(DDPG.Settings):
    actor_lr: float = 0.125
    lr_steps: int = 5
    limit: int | None = setting(None, "A limit, or none")
    names: list[str] = field(default_factory=lambda: ["a"])


class Own(DDPG):
    Settings = OwnSettings


@pytest.mark.parametrize(
    ("layers", "actor_lr"),
    [
        ([], 0.25),
        ([{"lr": 0.5}], 0.5),
        ([{"agent": Own}], 0.125),
        ([{"agent": Own, "lr": 0.5}], 0.5),
        ([{"lr": 0.5, "actor_lr": 0.75}], 0.75),
        ([{"actor_lr": 0.75}, {"lr": 0.5}], 0.75),
        ([{"lr": 0.75, "actor_lr": 0.75}, {"lr": 0.5}], 0.5),
    ],
)
def test_lr_sets_the_actors_unless_the_user_gave_it_its_own(layers, actor_lr, values):
    assert values(*layers)["actor_lr"] == actor_lr


def test_schedules_follow_steps_unless_given(values):
    assert values({"steps": 900})["lr_steps"] == 900
    assert values({"steps": 900, "agent": Own})["lr_steps"] == 5


def test_an_agents_own_settings_are_checked(values):
    assert [values({"agent": Own})[name] for name in ("limit", "names")] == [None, ("a",)]
    assert values({"agent": Own, "limit": 1e3})["limit"] == 1000


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("steps", 1e6, 1_000_000),
        ("steps", "50_000", 50_000),
        ("lr", "1e-4", 1e-4),
        ("hidden", 32, (32,)),
        ("hidden", "64,64", (64, 64)),
        ("hidden", ["8", "8"], (8, 8)),
        ("agent", " DDPG", "ddpg"),
        ("activation", "ReLU", "relu"),
        ("workers", "True", True),
        ("checkpoint_every", "500", 500),
        ("checkpoint_every", "auto", "auto"),
    ],
)
def test_a_value_takes_its_settings_type(name, given, expected, values):
    found = values({name: given})[name]
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"learning_rat": 0.1}, "no setting learning_rat. Did you mean lr"),
        ({"agent": "dpg"}, "Did you mean ddpg"),
        ({"env": "Pendlum-v1"}, "Did you mean Pendulum-v1"),
        ({"activation": "rel"}, "Did you mean relu"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"steps": True}, "steps must be a whole number"),
        ({"gamma": 1.5}, "gamma must be at most 1"),
        ({"gamma": "0,99"}, "gamma: .*comma"),
        ({"lr": float("nan")}, "lr must be a number"),
        ({"lr": [1, 5]}, "A comma makes a list"),
        ({"hidden": [64, 0]}, "hidden must be at least 1"),
        ({"hidden": [1] * 5000}, "the limit is 4,096"),
        ({"adam_betas": [0.9]}, "a list of 2"),
        ({"env_args": 3}, "env_args must be a table"),
        ({"workers": "maybe"}, "workers must be true or false"),
    ],
)
def test_a_bad_setting_is_named(layer, message, values):
    with pytest.raises(InputError, match=message):
        values(layer)


@pytest.mark.parametrize("template", [False, True])
@pytest.mark.parametrize("agent", AGENTS)
def test_a_config_reads_back(agent, template, tmp_path):
    arguments = {"a b": 'x"\n\\é', "none": None, "deep": {"list": [1.5, [None]]}}
    config = resolve([{"agent": agent, "env": "CartPole-v1", "env_args": arguments}])
    (tmp_path / "c.toml").write_text(config_text(config, template), "utf-8")
    assert resolve([read_config(tmp_path / "c.toml")]) == config


def test_a_template_leaves_derived_settings_derived(values):
    template = tomllib.loads(config_text(resolve([{"agent": "ddpg"}]), template=True))
    found = values(template | {"steps": 900, "hidden": [3], "preset": False})
    assert (found["eval_every"], found["critic_hidden"]) == (90, (3,))


@pytest.mark.parametrize(
    "given",
    [
        {"eval_every": 5000, "steps": 50_000},
        {"lr_steps": 700, "steps": 700},
        {"actor_lr": 0.5, "lr": 0.5},
        {"critic_hidden": (4,), "hidden": (4,)},
    ],
)
@pytest.mark.parametrize("env", [{}, {"env": "Pendulum-v1"}])
def test_a_template_keeps_what_was_given_though_it_equals_what_was_derived(given, env):
    template = tomllib.loads(config_text(resolve([{"agent": "sac", **env, **given}]), True))
    (own, value), changes = next(iter(given.items())), {"steps": 90, "lr": 0.125, "hidden": [3]}
    found = resolve([template, changes]).values
    assert found[own] == value
    assert (found["beta_steps"], found["critic_lr"], found["actor_hidden"]) == (90, 0.125, (3,))
    grid = {name: [value] for name, value in changes.items()}
    (swept,) = design(template, {"env": "Pendulum-v1"}, 1, grid, {}, None).configs()
    assert swept.values[own] == value


def test_a_template_keeps_a_none_that_was_given(tmp_path):
    @dataclass(frozen=True)
    class Limited(DDPG.Settings):
        limit: int | None = 3

    agent = {"agent": type("Agent", (DDPG,), {"Settings": Limited})}
    (tmp_path / "c.toml").write_text(config_text(resolve([agent, {"limit": None}]), True))
    assert resolve([read_config(tmp_path / "c.toml"), agent]).agent.limit is None


def test_in_a_runs_config_a_repeated_lr_follows_a_new_one():
    stored = tomllib.loads(config_text(resolve([{"agent": "sac", "lr": 0.5, "critic_lr": 0.25}])))
    found = resolve([stored, {"lr": 0.125}]).values
    assert (found["actor_lr"], found["critic_lr"]) == (0.125, 0.25)


@pytest.mark.parametrize(
    ("assignments", "env_args"),
    [
        (["env_args.a.x=1"], ["a.y=2"]),
        (["env_args={a={x=1,y=0}}"], ["a={y=2}"]),
        (["env_args.a.x=1", "env_args={a={y=2}}"], []),
        ([], ["a.x=1", "a={y=2}"]),
    ],
)
def test_tables_on_the_command_line_merge_at_any_depth(assignments, env_args):
    assert given_settings(assignments, env_args) == {"env_args": {"a": {"x": 1, "y": 2}}}


@pytest.mark.parametrize(
    "grid", [{"env_args.a.y": [2]}, {"env_args.a": [{"y": 2}]}, {"env_args": [{"a": {"y": 2}}]}]
)
def test_so_do_those_of_a_sweeps_grid(grid):
    file = {"agent": "dqn", "env": "CartPole-v1", "env_args": {"a": {"x": 1}}}
    (config,) = design(file, {}, 1, grid, {}, None).configs()
    assert config.run.env_args == {"a": {"x": 1, "y": 2}}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_template_gives_what_it_was_made_from_whatever_the_preset_says(agent):
    draw = random.Random(0)
    for preset in [False, *_presets.presets_of(agent)]:
        named = {"agent": agent, "preset": preset}
        general = resolve([named | {"preset": False, "steps": resolve([named]).run.steps}]).values
        for _ in range(3):
            given = named | {n: v for n, v in general.items() if draw.random() < 0.3} | named
            config = resolve([given])
            assert resolve([tomllib.loads(config_text(config, template=True))]) == config


@pytest.mark.parametrize("value", [object(), {1: 2}])
def test_an_argument_that_cannot_be_stored_is_refused(value):
    with pytest.raises(InputError, match=r"env_args\.x is a .* cannot hold"):
        config_text(resolve([{"agent": "dqn", "env_args": {"x": value}}]))


@pytest.mark.parametrize("value", [[0.5] * 50_000, "x" * 2**20], ids=["values", "bytes"])
def test_a_config_that_could_not_be_read_again_is_refused(value):
    with pytest.raises(InputError, match=r"(?s)could not be opened again.*as a function"):
        config_text(resolve([{"agent": "dqn", "env_args": {"prices": value}}]))
