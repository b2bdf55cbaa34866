"""`evaluate` sets a policy against random actions and rules, on the same episodes."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from scipy import stats

import rlctl
from rlctl import Evaluation, InputError, RunError
from rlctl.training._baselines import set_against
from tests.cli.in_process import shell  # noqa: F401
from tests.release.user_code import Pair
from tests.training import shops
from tests.training.shops import QUICK, Shop, never_open
from tests.training.short_runs import train
from tests.training.toys import Walk

SHOPS = shops.__file__


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return rlctl.train("dqn", f"{SHOPS}:Shop", out=tmp_path_factory.mktemp("shop"), **QUICK)


def evaluate(run, *arguments, **options):
    return rlctl.evaluate(run, *arguments, trust_code=True, **options)


def test_the_luck_of_an_episode_cancels_out(run):
    result = evaluate(run, 30, baseline=[never_open, f"{SHOPS}:always_open", "random"])
    shut, same, random = result.baselines
    assert result.return_std > 1 and result.info == {"opened": 1, "wear": 10}
    assert shut.difference_interval == pytest.approx((5, 5))
    assert (shut.info, shut.info_difference) == ({"opened": 0, "wear": 0}, result.info)
    assert shut.verdict == "The policy is better than never_open, by 5 an episode."
    assert same.returns == result.returns and "exactly as well" in same.verdict

    gaps = np.subtract(result.returns, random.returns)
    wanted = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert random.difference_interval == pytest.approx(tuple(wanted), rel=1e-4)
    assert random.info_difference_interval["wear"] == pytest.approx(2 * np.array(wanted), rel=1e-4)
    assert result.baselines["random"] is random
    assert evaluate(run, 30, baseline="random").baselines[0] == random


@pytest.mark.parametrize(
    ("episodes", "draw"),
    [(5, "normal"), (20, "exponential"), (100, "lognormal"), (30, "poisson")],
)
def test_for_equal_policies_the_interval_holds_0_in_95_trials_of_100(episodes, draw):
    random, held = np.random.default_rng(0), 0
    for _ in range(400):
        luck = 10 * random.normal(size=episodes)
        sides = ((luck + getattr(random, draw)(size=episodes)).tolist() for _ in range(2))
        ours, theirs = (Evaluation(0, returns, []) for returns in sides)
        result = set_against(ours, theirs, "twin")
        low, high = result.difference_interval
        assert ("cannot tell" in result.verdict) == (low <= 0 <= high)
        held += low <= 0 <= high
    assert 0.92 <= held / 400 <= 0.98


def test_a_rule_that_wins_is_said_to(run):
    result = evaluate(run, 5, baseline=never_open, env_args={"price": -2})
    assert result.baselines[0].verdict == "The policy is worse than never_open, by 10.0 an episode."
    assert "One episode cannot tell" in evaluate(run, 1, baseline=never_open).baselines[0].verdict


def test_a_deterministic_environment_has_no_interval(run):
    result = evaluate(run, baseline=[never_open, "random"], env_args={"luck": 0})
    assert (result.returns, result.return_interval, result.deterministic) == ([5], None, True)
    shut, random = result.baselines
    assert (shut.difference, shut.difference_interval) == (5, None) and "better" in shut.verdict
    assert len(random.returns) == 100 and 2 < random.difference_interval[0] < 2.5
    assert evaluate(run, 3, env_args={"luck": 0}).returns == [5] * 3


@pytest.mark.parametrize(
    "luck",
    [
        lambda env: env.np_random.random() < 0.02,
        lambda env: env.inner.random.random() < 0.02,
        lambda env: env.inner.days % 50 == 0,
    ],
)
def test_a_rare_event_is_not_taken_for_determinism(luck, run):
    class Rarely(Shop):
        def __init__(self):
            super().__init__(luck=0)
            self.inner = SimpleNamespace(random=np.random.default_rng(0), days=0)

        def step(self, action):
            obs, reward, *rest = super().step(action)
            self.inner.days += 1
            return obs, reward - luck(self), *rest

    result = evaluate(run, env=Rarely)
    assert result.episodes == 100 and result.return_interval[0] < 5


def test_a_rule_keeps_to_the_bounds_as_the_policy_does(tmp_path):
    run = train(tmp_path, "sac")
    with pytest.warns(rlctl.RlctlWarning, match=r"gave the action \[50.0\].*clipped"):
        beyond, at_most = evaluate(run, 3, baseline=[lambda _: 50, lambda _: [2]]).baselines
    assert beyond.returns == at_most.returns


def test_a_mask_reaches_a_rule_that_asks_and_binds_random_actions(tmp_path):
    run = train(tmp_path, env=Walk, env_args={"masked": True})  # which asserts what is legal
    result = evaluate(run, 9, baseline=["random", lambda obs, action_mask: action_mask.argmax()])
    assert [len(each.returns) for each in result.baselines] == [9, 9]


def test_teams_and_vectors_play_the_same_episodes_too(tmp_path):
    def shops():
        return SyncVectorEnv([Shop] * 4)

    run = rlctl.train("dqn", shops, out=tmp_path / "vector", **QUICK)
    result = evaluate(run, 10, env=shops, baseline=never_open, plot=tmp_path / "vector.svg")
    assert result.baselines[0].difference_interval == pytest.approx((5, 5))

    team = train(tmp_path / "team", env=Pair)
    policy = rlctl.load(team, trust_code=True)
    seen = []
    evaluate(team, 1, baseline=lambda obs: seen.append(obs) or policy["left"].act(obs))
    assert len(seen) > evaluate(team, 1).lengths[0] and seen[0].shape == (2,)


@pytest.mark.parametrize(
    ("baseline", "error", "message"),
    [
        ("randon", InputError, "Did you mean random"),
        (f"{SHOPS}:always", InputError, "Did you mean always_open"),
        (f"{SHOPS}:Shop", InputError, "must be a function"),
        (lambda: 1, InputError, "It is given an observation"),
        (lambda obs, level: 1, InputError, r"takes \(obs, level\)"),
        (lambda obs: 7, RunError, "With the baseline <lambda>: its action is 7, outside"),
        (lambda obs: None, RunError, "its action is None"),
    ],
)
def test_a_baseline_that_will_not_do(run, baseline, error, message):
    with pytest.raises(error, match=message):
        evaluate(run, 2, baseline=baseline)


def test_the_command(run, shell):  # noqa: F811
    line = f"rlctl eval {run.path} --trust-code --baseline random --baseline {SHOPS}:never_open"
    result = json.loads(shell(f"{line} --json --set info.wear=mean").out)
    shut = result["baselines"][f"{SHOPS}:never_open"]
    assert result["info"]["wear"] == shut["info_difference"]["wear"] == 2
    assert shut["difference"] == pytest.approx(result["return_mean"] - shut["return_mean"])
    assert shut["difference_interval"] == pytest.approx([5, 5])
    out = shell(line).out
    assert ["wear", "(sum)", "10.0", "0", "10.0"] in [line.split()[:5] for line in out.split("\n")]
    assert "better than random actions" in out


def test_the_plot_has_the_first_episode_of_each(run, tmp_path, monkeypatch):
    figure = pytest.importorskip("matplotlib.figure").Figure
    drawn = []
    monkeypatch.setattr(figure, "savefig", lambda self, *_, **__: drawn.append(self))
    show = ["day=obs[0]", "action", "wear", "return"]
    result = evaluate(run, 3, baseline=never_open, plot=tmp_path / "a.png", show=show)
    lines = {a.get_title("left"): [x.get_ydata().tolist() for x in a.lines] for a in drawn[0].axes}
    assert lines["day"] == [pytest.approx([0, 0.2, 0.4, 0.6, 0.8])] * 2
    assert (lines["action"], lines["wear"]) == ([[1] * 5, [0] * 5], [[2] * 5, [0] * 5])
    assert lines["return so far"][0][-1] == pytest.approx(result.returns[0])

    evaluate(run, 1, plot=tmp_path / "a.png")
    usual = ["obs[0]", "obs[1]", "action", "opened", "wear", "return so far"]
    assert [axes.get_title("left") for axes in drawn[1].axes] == usual
    for name, hint in (("obs[2]", r"obs\[0 to 1\]"), ("waer", "Did you mean wear")):
        with pytest.raises(InputError, match=hint):
            evaluate(run, 1, plot=tmp_path / "b.png", show=name)
    assert not (tmp_path / "b.png").exists()


def test_parts_of_a_nested_observation_are_shown_by_name():
    from rlctl.envs import Seat
    from rlctl.training._episode_plot import chosen_columns

    seen = spaces.Dict(grid=spaces.Box(0, 1, (2, 3)), level=spaces.Discrete(3))
    _, columns = chosen_columns({"": Seat(seen, seen)}, ["obs['grid'][1]", "obs.level"])
    assert [(each.label, each.index) for each in columns] == [
        *((f"obs.grid[1][{i}]", 3 + i) for i in range(3)),
        ("obs.level", 0),
    ]
