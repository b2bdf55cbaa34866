"""Tables, codes and wild readings in whole runs."""

import json
import warnings

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import rlctl
from rlctl import RlctlWarning
from rlctl.runs._treatments import treatment_lines
from rlctl.settings._config_text import read_config
from rlctl.training._starting import started
from tests.cli.in_process import SHORT, shell  # noqa: F401 (a fixture)
from tests.release.user_code import Plain
from tests.training.short_runs import assert_same, short, stopped, train
from tests.training.toys import Dropping

pytestmark = pytest.mark.filterwarnings("error::rlctl.RlctlWarning")


def numbers(*shape):
    return Box(-np.inf, np.inf, shape)


def table(random, sign, time):
    values = random.normal(100, 1, (5, 6, 5))
    values[:, -2:, :4] += 3 * sign
    values[..., 4] = random.uniform(1e5, 1e6, (5, 6))
    return values


def codes(random, sign, time):
    grid = random.integers(1, 3, (5, 5, 3))
    grid[2, 2, 0] = 5 + sign
    return grid


def wild_at(step, value):
    return lambda random, sign, time: [value if time == step else sign + random.normal(1, 0.2)]


def uneven(random, sign, time):
    return {"tiny": [sign * 1e-7], "huge": random.normal(1e9, 1e8, 20), "constant": [3e7, 0]}


KINDS = {
    "table": (numbers(5, 6, 5), table),
    "codes": (Box(0, 255, (5, 5, 3), np.uint8), codes),
    "bright": (Box(0, 255, (5, 5, 3), np.uint8), lambda *arguments: codes(*arguments) * 40),
    "wild first": (numbers(1), wild_at(1, 1e30)),
    "wild later": (numbers(1), wild_at(150, 1e4)),
    "uneven": (Dict(tiny=numbers(1), huge=numbers(20), constant=numbers(2)), uneven),
    "drift": (numbers(2), lambda random, sign, time: [1.01**time, sign + time / 1000]),
}


class Signs(gymnasium.Env):
    """Pays 1, twenty times an episode, for telling the sign that the observation hides."""

    action_space = Discrete(2)

    def __init__(self, kind="codes"):
        (self.observation_space, self.show), self.time = KINDS[kind], 0

    def look(self):
        self.up, self.time = self.np_random.integers(2), self.time + 1
        return self.show(self.np_random, 2 * self.up - 1, self.time)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 20
        return self.look(), {}

    def step(self, action):
        reward, self.left = float(action == self.up), self.left - 1
        return self.look(), reward, not self.left, False, {}


class Latecomer:
    """B joins A for the second of an episode's two steps."""

    possible_agents = ("A", "B")

    def observation_space(self, agent):
        return KINDS["codes"][0]

    def action_space(self, agent):
        return Discrete(2)

    def look(self, agents):
        return dict.fromkeys(agents, np.arange(75).reshape(5, 5, 3) % 9)

    def reset(self, seed=None, options=None):
        self.agents = ["A"]
        return self.look(self.agents), {}

    def step(self, actions):
        self.agents = [] if "B" in actions else ["A", "B"]
        ended = dict.fromkeys("AB", not self.agents)
        return self.look("AB"), dict.fromkeys("AB", 1), ended, ended, {}


def on(kind, **changes):
    return {"env": Signs, "env_args": {"kind": kind}, **changes}


def summaries(run, **options):
    return rlctl.load(run, **options).module.features.summaries


LEARNING = {"steps": 1200, "learning_starts": 200, "buffer_size": 1200, "gamma": 0, "n_step": 1}
LEARNING |= {"hidden": [32], "batch_size": 32, "eval_every": 0, "final_episodes": 10}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "bright"])
def test_it_learns_natively_and_warns_only_of_a_wild_reading(kind, tmp_path):
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always", RlctlWarning)
        with started([short(**on(kind, **LEARNING))], tmp_path) as training:
            assert training.run().return_mean >= 19
            for function in training.roster.engine.recorded:
                assert (function.fallback_reason, list(function.torch_calls)) == (None, [])
    assert ["had a reading" in str(each.message) for each in told] == [True] * ("wild" in kind)


@pytest.mark.parametrize("kind", ["codes", "wild first"])
def test_it_resumes_exactly(kind, tmp_path):
    settings = on(kind, steps=150, frame_stack=2)
    train(tmp_path / "straight", **settings)
    rlctl.resume(stopped(tmp_path / "broken", 53, **settings), trust_code=True)
    assert_same(tmp_path / "broken", tmp_path / "straight")


def test_the_treatment_is_decided_once(tmp_path):
    first = train(tmp_path / "first", **on("codes"))
    second = train(tmp_path / "second", **on("bright"), init_from=first)
    with pytest.warns(RlctlWarning, match="episode under way"):
        rlctl.resume(first, 130, env_args={"kind": "bright"}, trust_code=True)
    assert summaries(first) == summaries(second) == ["codes from 0 to 15, one-hot"]
    assert "pixels" in summaries(train(tmp_path / "third", **on("bright")))[0]


def test_a_run_that_starts_from_a_plain_one_is_plain(tmp_path):
    plain = train(tmp_path / "plain", **on("table", observations="plain"))
    later = train(tmp_path / "later", **on("table"), init_from=plain)
    with pytest.warns(RlctlWarning, match="need observations=plain"):
        asked = train(tmp_path / "asked", **on("table", observations="auto"), init_from=plain)
    for run in (plain, later, asked):
        assert read_config(run.path / "config.toml")["observations"] == "plain"
        assert summaries(run) == ["pixels, as they are, through convolutions"]


@pytest.mark.parametrize("own", [{"agent": Plain}, {"agent": "action-q", "network": Dropping}])
def test_the_users_code_gets_what_it_got_before(own, tmp_path):
    for place, (given, shape) in enumerate([({}, (5, 5, 6)), ({"observations": "auto"}, (150,))]):
        with started([short(**on("table"), **own, **given)], tmp_path / str(place)) as training:
            assert training.roster.agents[""].features.shapes == [shape]


def test_so_does_the_users_loop():
    for given, shape in [({}, (5, 5, 6)), ({"observations": "auto"}, (150,))]:
        agent = rlctl.make_agent("dqn", numbers(5, 6, 5), Discrete(2), buffer_size=8, **given)
        assert agent.features.shapes == [shape]


def test_a_team_is_treated_alike_though_some_join_later(tmp_path):
    with started([short(env=Latecomer)], tmp_path) as training:
        training.run()
        said = treatment_lines(training.roster)
    assert said == ["obs (5 x 5 x 3): codes from 0 to 15, one-hot"]


@pytest.mark.parametrize("saving", ["state_dict", "weights"])
def test_an_agent_takes_what_a_plain_one_saved(saving):
    plain, guarded = (
        rlctl.make_agent("dqn", numbers(2), Discrete(2), observations=how, buffer_size=8)
        for how in ("plain", "auto")
    )
    readings = np.random.default_rng(0).normal(5, 2, (256, 2))
    readings[200, 0] = 1e30
    for obs in readings[:100]:
        plain.act(obs)
    guarded.load_state_dict(getattr(plain, saving)())
    for obs in readings[100:]:
        guarded.act(obs)
    wanted = [np.delete(readings[:, 0], 200).mean(), readings[:, 1].mean()]
    torch.testing.assert_close(guarded.features.parts[0].mean, torch.tensor(wanted).float())


def test_a_damaged_treatment_is_refused(tmp_path):
    file = train(tmp_path, **on("codes", steps=30)).path / "rlctl.json"
    description = json.loads(file.read_text())
    description["seats"][""]["treatments"][0][0] = "sounds"
    file.write_text(json.dumps(description))
    with pytest.raises(rlctl.InputError, match=r"damaged.*sounds"):
        rlctl.load(tmp_path)


def test_the_first_lines_say_how_each_part_is_treated(shell):  # noqa: F811
    env = f"rlctl train dqn --env {__name__}:Signs {SHORT}"
    assert "obs (5 x 5 x 3): codes from 0 to 15, one-hot\n" in shell(env).err
    said = shell(f"{env} --env-arg kind=uneven").err
    assert "obs['tiny'] (1), obs['huge'] (20), obs['constant'] (2): numbers, normalised" in said
