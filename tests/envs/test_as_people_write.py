"""Values of other types, an older interface, and a mask in the observation."""

from decimal import Decimal
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import rlctl
from rlctl._values import BadValueError, read_flag, read_mask, read_reward, reader
from rlctl.envs import EnvRecipe, open_source
from rlctl.settings._config_text import read_config, settings_text
from tests.advice.worlds import QUICK, Pair, World

pd = pytest.importorskip("pandas")

TWO = spaces.Box(-9, 9, (2,))
TABLE = pd.DataFrame({"day": pd.date_range("2001", periods=1), "a": [1.5], "b": [True]})
LEARNED = torch.tensor([1.5, 1], requires_grad=True) * 1


@pytest.mark.parametrize(
    ("space", "value", "wanted"),
    [
        (TWO, TABLE.iloc[0][["a", "b"]], [1.5, 1]),
        (TWO, TABLE[["a", "b"]], [1.5, 1]),
        (TWO, pd.array([1.5, 1], "Float64"), [1.5, 1]),
        (TWO, [Decimal("1.5"), Fraction(2, 2)], [1.5, 1]),
        (TWO, LEARNED, [1.5, 1]),
        (TWO, [*LEARNED], [1.5, 1]),
        (TWO, LEARNED.bfloat16(), [1.5, 1]),
        (TWO, [[1.5], [1]], [1.5, 1]),
        (spaces.Box(-9, 9, (1,)), 1.5, [1.5]),
        (spaces.Box(0, 2**62, (), np.int64), Decimal(2**60 + 1), 2**60 + 1),
        (spaces.Discrete(3), Decimal(2), 2),
        (spaces.Discrete(3), np.array([2], object), 2),
        (spaces.MultiDiscrete([3, 3]), [[Fraction(2), 0]], [2, 0]),
        (spaces.Dict(a=spaces.Box(0, 9, (1,))), TABLE.iloc[0], {"a": [1.5]}),
    ],
)
def test_a_value_that_loses_nothing_is_converted(space, value, wanted):
    found = reader(space, "it")(value)
    assert space.contains(found)
    np.testing.assert_equal(found, wanted)


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (TWO, np.array(["1.5", 1], object), "holds '1.5', where numbers"),
        (TWO, [1, None], "holds None"),
        (TWO, pd.Series([1, pd.NA], dtype=object), "holds <NA>"),
        (TWO, TABLE.iloc[0][["day", "a"]], "holds Timestamp"),
        (TWO, np.array([1, 2], "datetime64[ns]"), "where numbers"),
        (TWO, [Decimal("NaN"), 1], "NaN"),
        (TWO, [10**400, 1], "too large"),
        (TWO, [Decimal(1), [1, 2]], "where numbers"),
        (TWO, Decimal(1), r"shape \(\)"),
        (spaces.Box(0, 1, (2, 3)), np.zeros((3, 2)), r"shape \(3, 2\)"),
        (spaces.Box(0, 1, (6,)), np.zeros((3, 2)), r"shape \(3, 2\)"),
        (spaces.Discrete(3), Fraction(3, 2), "cannot hold"),
    ],
)
def test_any_other_is_refused(space, value, message):
    with pytest.raises(BadValueError, match=f"^it .*{message}"):
        reader(space, "it")(value)


def test_rewards_flags_and_masks_are_converted_too():
    assert [read_reward(x, "it") for x in (Decimal("1.5"), Fraction(3, 2), LEARNED[0])] == [1.5] * 3
    assert [read_flag(x, "it") for x in ([False], np.array([True], object))] == [False, True]
    assert read_mask(pd.DataFrame({"a": [1], "b": [False]}), 2, "it").tolist() == [True, False]
    with pytest.raises(BadValueError, match="too large"):
        read_reward(10**400, "it")


def first_step(env, **options):
    with open_source(EnvRecipe(env, **options.pop("recipe", {})), seed=0, **options) as source:
        actions = {name: np.zeros(len(s.rows), int) for name, s in source.observe().items()}
        return next(iter(source.step(actions).values()))


def returning(*outcome):
    return type("Odd", (World,), {"step": lambda self, action: outcome})


def team_of(kind):
    team = Pair()
    team.worlds = {"a": kind(), "b": kind()}
    team.step = lambda _: tuple(dict.fromkeys("ab", each) for each in kind().step(0))
    return team


@pytest.mark.parametrize("how", ["plain", "workers", "team"])
def test_a_step_of_other_types(how):
    kind = returning(LEARNED[1], Decimal("1.5"), [False], np.array([False]), None)
    step = first_step((lambda: team_of(kind)) if how == "team" else kind, workers=how == "workers")
    assert (step.next_obs.tolist(), step.reward.tolist(), step.last) == ([[1]], [1.5], [])


@pytest.mark.parametrize("is_team", [False, True])
@pytest.mark.parametrize(
    ("outcome", "field"),
    [
        (("0", 1, False, False, {}), "observation"),
        ((0, None, False, False, {}), "reward"),
        ((0, 1, np.array([True, False]), False, {}), "terminated flag"),
        ((0, 1, False, "no", {}), "truncated flag"),
        ((0, 1, False, False, 0.5), "info"),
    ],
)
def test_an_error_names_the_step_and_the_field(outcome, field, is_team):
    kind = returning(*outcome)
    with pytest.raises(rlctl.RunError, match=f"At step 1, (the|a's) {field}"):
        first_step((lambda: team_of(kind)) if is_team else kind)


class NoOptions(World):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class NoSeed(World):
    def reset(self):
        return super().reset()


class NoInfo(World):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0]


class FourValues(World):
    def step(self, action):
        return *super().step(action)[:3], {}


class Doubled(gymnasium.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward * self.env.length / 3, terminated, truncated, info


@pytest.mark.parametrize("kind", [NoOptions, NoSeed, NoInfo, FourValues])
def test_an_older_interface_fares_the_same_inside_wrappers(kind, monkeypatch):
    def outcome(env, workers=False, **recipe):
        try:
            return first_step(env, recipe=recipe, workers=workers).reward.tolist()
        except (rlctl.InputError, rlctl.RunError) as error:
            return str(error).split(" takes no")[-1]

    alone = outcome(kind)
    assert (alone == [1]) == (kind is NoOptions)
    for name, limit in (("Limited-v0", 5), ("Free-v0", None)):
        spec = gymnasium.envs.registration.EnvSpec(name, kind, max_episode_steps=limit)
        monkeypatch.setitem(gymnasium.registry, name, spec)
        assert outcome(name) == alone
    assert outcome(kind, args={"max_episode_steps": 5}, workers=True) == alone
    assert outcome(kind, wrappers=["FlattenObservation"]) == alone
    assert outcome(kind, wrappers=[Doubled]) == alone
    assert outcome(lambda: gymnasium.wrappers.TimeLimit(kind(), 5)) == alone
    assert outcome(lambda: SyncVectorEnv([kind])) == alone


def test_a_wrapper_may_bring_an_old_step_up_to_date():
    class Converted(gymnasium.Wrapper):
        def step(self, action):
            obs, reward, done, info = self.env.step(action)
            return obs, reward, done, False, info

    assert first_step(FourValues, recipe={"wrappers": [Converted]}).reward == 1
    with pytest.raises(ValueError, match="too many values"):  # the wrapper's own fault
        first_step(World, recipe={"wrappers": [Converted]})


class Cards(gymnasium.Env):
    """Each card can be played once. A card played again costs 100."""

    observation_space = spaces.Dict(observation=TWO, action_mask=spaces.MultiBinary(5))
    action_space = spaces.Discrete(5)

    def __init__(self, strict=True):
        self.strict = strict

    def look(self):
        return {"observation": np.zeros(2, np.float32), "action_mask": self.hand.copy()}

    def reset(self, *, seed=None, options=None):
        self.hand, self.time = np.ones(5, np.int8), 0
        return self.look(), {}

    def step(self, action):
        is_legal, self.hand[action] = self.hand[action], 0
        assert is_legal or not self.strict
        self.time += 1
        return self.look(), 1 if is_legal else -100, self.time == 5, False, {}


def cards(mode):
    return SyncVectorEnv([Cards] * 2, autoreset_mode=mode)


@pytest.mark.parametrize(
    "given",
    [
        {"env": Cards, "num_envs": 2, "workers": True},
        *({"env": cards, "env_args": {"mode": m}} for m in ("NextStep", "SameStep", "Disabled")),
    ],
)
def test_a_mask_in_the_observation_is_honoured(given, tmp_path):
    rlctl.train("dqn", out=tmp_path, learning_starts=8, **given, **QUICK | {"steps": 30})
    assert rlctl.evaluate(tmp_path, 3, trust_code=True).returns == [5] * 3


def test_a_loaded_or_exported_policy_honours_it(tmp_path):
    rlctl.train("dqn", Cards, out=tmp_path, **QUICK)
    policy, file = rlctl.load(tmp_path), rlctl.export(tmp_path)
    for card, mask in enumerate(np.eye(5, dtype=np.int8)):
        assert policy.act({"observation": LEARNED, "action_mask": mask}) == card
    assert rlctl.evaluate(tmp_path, 1, policy=file, env=Cards).returns == [5]


def test_a_run_of_the_first_release_stays_unmasked(tmp_path, recwarn):
    given = QUICK | {"env_args": {"strict": False}, "mask_in_obs": False}
    rlctl.train("dqn", Cards, out=tmp_path, **given)
    stored = read_config(tmp_path / "config.toml")
    del stored["mask_in_obs"]
    (tmp_path / "config.toml").write_text(settings_text(stored))
    rlctl.resume(tmp_path, 20, env=Cards)
    assert not rlctl.load(tmp_path).module.masked
    assert not [each for each in recwarn if "mask" in str(each) or "restored" in str(each)]
