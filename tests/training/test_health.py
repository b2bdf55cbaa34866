"""A run says when it has not worked, and what it advises helps."""

import json
import re
import warnings
from itertools import count

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rlctl
from rlctl.settings._literals import parse_assignments
from tests.cli.in_process import shell  # noqa: F401
from tests.release.user_code import Plain
from tests.training import shops
from tests.training.shops import QUICK, Shop

pytestmark = pytest.mark.usefixtures("judged")


@pytest.fixture
def warned(tmp_path):
    numbers = count()

    def train(env, agent="dqn", **settings):
        out = tmp_path / str(next(numbers))
        with warnings.catch_warnings(action="ignore"):
            return rlctl.train(agent, env, out=out, **QUICK | settings).warnings

    return train


def advised(texts, words):
    """The settings that the one warning with these words gives."""
    (text,) = [text for text in texts if words in text]
    flags = re.findall(r"--(?:set )?(\w+)[= ](\S+)\.$", text)
    return parse_assignments(["=".join(flag) for flag in flags], "--set")


@pytest.mark.parametrize("more", [{}, {"single_env": True}, {"eval_episodes": 0}])
def test_a_healthy_run_has_none(more, warned):
    assert warned(Shop, **more) == []


def test_they_are_warnings_in_python_and_at_the_end_of_the_command(shell, tmp_path):  # noqa: F811
    with pytest.warns(rlctl.RlctlWarning, match="learned nothing") as told:
        run = rlctl.train("dqn", Shop, steps=20, out=tmp_path / "run")
    assert run.warnings == [str(each.message) for each in told]
    _, out, err = shell("rlctl train --resume run --trust-code --json")
    assert json.loads(out)["warnings"] == run.warnings and "Warning: The run ended" in err


@pytest.mark.parametrize(
    ("agent", "settings"), [("dqn", {}), ("dqn", {"wait_until_full": True, "buffer_size": 200})]
)
def test_no_update(agent, settings, warned):
    advice = advised(warned(Shop, agent, steps=20, **settings), "before its first update")
    assert not any("first update" in text for text in warned(Shop, agent, **settings, **advice))


class Guess(gymnasium.Env):
    """Ten signs to name, which takes a while to learn."""

    observation_space = action_space = spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.sign = 0, self.np_random.integers(10)
        return self.sign, {}

    def step(self, action):
        reward, self.sign = float(action == self.sign), self.np_random.integers(10)
        self.time += 1
        return self.sign, reward, self.time == 5, False, {}


def test_no_better_than_random(warned):
    settings = {"hidden": [32], "learning_starts": 290}
    advice = advised(warned(Guess, steps=300, **settings), "than random actions")
    assert not any("random" in text for text in warned(Guess, **settings, **advice))


@pytest.mark.parametrize("more", [{}, {"single_env": True}, {"eval_episodes": 0}, {"agent": Plain}])
def test_where_actions_make_no_difference_it_always_warns(more, warned):
    for seed in range(3):
        texts = warned(Shop, env_args={"price": 0}, seed=seed, steps=300, **more)
        assert any("than random actions" in text for text in texts)


@pytest.mark.filterwarnings("ignore")
def test_where_episodes_are_too_few_an_evaluation_tells(shell):  # noqa: F811
    settings = QUICK | {"env_args": {"days": 400}, "steps": 600}
    run = rlctl.train("dqn", f"{shops.__file__}:Shop", **settings)
    command = re.search(r"So few episodes .* with (rlctl eval .*)\.", run.warnings[0])[1]
    assert "is better than random" in shell(f"{command} {run.path} --trust-code --episodes 5").out


class Corridor(gymnasium.Env):
    """The prize is 20 steps to the right, which single random steps never reach."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return [0.0], {}

    def step(self, action):
        self.place, self.time = self.place + 1 if action == 1 else 0, self.time + 1
        return [self.place / 20], float(self.place == 20), self.place == 20, self.time == 40, {}


def test_a_reward_that_never_varied(warned):
    settings = {"learning_starts": 1000, "steps": 1050, "lr": 1e-9, "seed": 1}
    advice = advised(warned(Corridor, **settings), "never varied")
    assert not any("never varied" in text for text in warned(Corridor, **settings, **advice))


def test_still_improving(warned):
    settings = {"hidden": [32], "learning_starts": 700, "epsilon_steps": 1, "lr": 0.005}
    advice = advised(warned(Guess, steps=1000, **settings), "still improving")
    assert warned(Guess, **settings, **advice) == []


class Throttle(Shop):
    """Pays most for an action of 2."""

    def __init__(self, top=1):
        super().__init__()
        self.action_space = spaces.Box(-top, top, (1,))

    def step(self, action):
        obs, _, *rest = super().step(0)
        return obs, -abs(action[0] - 2), *rest


def test_actions_stuck_at_a_bound(warned):
    (text,) = warned(Throttle, "td3")
    assert "stuck at its upper bound" in text and "widen the environment's action_space" in text
    assert warned(Throttle, "td3", env_args={"top": 4}, lr=0.003, steps=1500) == []


class Endless(Shop):
    def step(self, action):
        obs, reward, ended, _, info = super().step(action)
        return obs * 0, reward, False, ended, info


def test_values_diverging(warned):
    settings = {"gamma": 1, "tau": 1, "layer_norm": False, "reward_scale": 1, "lr": 0.1}
    settings |= {"env_args": {"luck": 0}, "log_every": 100, "steps": 1500, "n_step": 3}
    advice = advised(warned(Endless, **settings), "diverging")
    assert advice == {"gamma": 0.99} and warned(Endless, **settings | advice) == []


class Forgetful(Plain):
    """Past its best, it unlearns at a pace that follows its learning rate."""

    def update(self):
        super().update()
        if self.steps > 400 and self.settings.lr > 0.005:
            self.q[-1].bias.data[0] += 10


def test_collapsed_after_its_best(warned):
    settings = {"agent": Forgetful, "env_args": {"luck": 0.1}, "epsilon": 0.05, "steps": 700}
    advice = advised(warned(Shop, **settings), "collapsed after its best")
    assert warned(Shop, **settings, **advice) == []


def test_a_sweep_warns_once_and_only_of_its_leading_runs(tmp_path):
    env, grid = f"{shops.__file__}:Shop", {"steps": [20, 600]}
    settings = {name: value for name, value in QUICK.items() if name != "steps"}
    with pytest.warns(rlctl.RlctlWarning, match="2 of the 2 leading runs warned") as told:
        rlctl.sweep("dqn", env, seeds=2, steps=20, out=tmp_path / "short", **settings)
        swept = rlctl.sweep("dqn", env, seeds=1, grid=grid, out=tmp_path / "both", **settings)
    assert len(told) == 1
    assert [np.size(entry["runs"][0]["warnings"]) for entry in swept.ranking] == [0, 1]


class Trade(Shop):
    """Each day's loan is paid back on the next, so the returns are far smaller than the values."""

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + 300 * (-1) ** self.day, *rest


def test_rewards_that_cancel_out_are_no_divergence(warned):
    settings = {"env_args": {"days": 2, "luck": 0}, "gamma": 0.5, "log_every": 100}
    assert not any("diverging" in text for text in warned(Trade, **settings))


def test_no_episode_ended(warned):
    settings = {"eval_episodes": 0, "env_args": {"days": 10**6}}
    (text,) = warned(Shop, **settings)
    assert "No episode has ended" in text and "max_episode_steps=200" in text
    settings["env_args"]["max_episode_steps"] = 200
    assert not any("No episode" in text for text in warned(Shop, **settings))
