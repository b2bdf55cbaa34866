"""Runs in goal environments, as people write them."""

import warnings

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlctl
from rlctl._errors import InputError, RlctlWarning
from rlctl.bench._tasks import BitFlipping
from rlctl.training._starting import started
from tests.training.games import Roles
from tests.training.short_runs import assert_same, rows, short, stopped, train

GOALS = ("achieved_goal", "desired_goal")


class Ladder(gymnasium.Env):
    """Climb to a rung. Hurrying costs, a slip ends the episode, and both are told only in info."""

    def __init__(self, box=False, masked=False, ends=True, goal_type=np.float32):
        rung = spaces.Box(-20, 20, (1,))
        wanted = spaces.Box(-20, 20, (1,), goal_type)
        self.observation_space = spaces.Dict(achieved_goal=rung, desired_goal=wanted)
        self.action_space = spaces.Box(0, 2, (1,)) if box else spaces.Discrete(3)
        self.masked, self.ends = masked, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung, self.goal, self.time = 0, int(self.np_random.integers(3, 6)), 0
        return self.seen(), self.mask()

    def step(self, action):
        move = round(float(np.ravel(action)[0]))
        self.rung, self.time = self.rung + move, self.time + 1
        info = {"effort": {"arms": np.array([move / 8, 0])}, "note": "text", **self.mask()}
        if self.np_random.random() < 0.1:
            info["slipped"] = True
        obs = self.seen()
        goals = obs["achieved_goal"], obs["desired_goal"]
        has_ended = (self.ends and self.rung == self.goal) or "slipped" in info
        return obs, Ladder.compute_reward(self, *goals, info), has_ended, self.time == 6, info

    def compute_reward(self, achieved, desired, info):
        costs = float(info["effort"]["arms"].sum()) + 4 * info.get("slipped", False)
        return (0 if achieved[0] == desired[0] else -1) - costs

    def compute_terminated(self, achieved, desired, info):
        return self.ends and bool((achieved == desired).all())

    def seen(self):
        return {"achieved_goal": np.float32([self.rung]), "desired_goal": np.float32([self.goal])}

    def mask(self):
        return {"action_mask": np.arange(3) != self.time % 3} if self.masked else {}


def ladders(mode):
    return gymnasium.vector.SyncVectorEnv([Ladder] * 2, autoreset_mode=mode)


def batches(out, agent="dqn", env=Ladder, **changes):
    """A large batch from a finished run's memory, and that memory."""
    settings = short(agent, env=env, batch_size=200, reward_scale=1, n_step=1) | changes
    with started([settings | {"engine": "eager", "learning_starts": 110}], out) as training:
        training.run()
        memory = training.roster.agents[""].replay
        memory.sample(0.4)
        return memory._sampled.arrays, memory


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"num_envs": 2, "workers": True},
        {"env": ladders, "env_args": {"mode": "SameStep"}},
        {"env": ladders, "env_args": {"mode": "NextStep"}},
        {"env_args": {"goal_type": "float64"}, "prioritized": True},
        {"agent": "expected-sarsa", "reward_scale": 2},
    ],
)
def test_rewards_and_endings_come_from_the_functions_and_the_stored_info(tmp_path, changes):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RlctlWarning)
        batch, _ = batches(tmp_path, **changes)
    goals = batch.obs["desired_goal"][:, 0]
    assert (goals == batch.next_obs["desired_goal"][:, 0]).all() and goals.min() < 3
    reached = batch.next_obs["achieved_goal"][:, 0] == goals
    costs = reached - 1 - batch.action / 8 - batch.reward / changes.get("reward_scale", 1)
    assert set(costs) == {0, 4}
    assert ((batch.discount == 0) == (reached | (costs == 4))).all()


class Unsaid(BitFlipping):
    """Has no compute_terminated, and no success in its info."""

    compute_terminated = None

    def __init__(self, ends=True):
        super().__init__(2)
        self.ends = ends

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(axis=-1) - 1.0

    def step(self, action):
        obs, reward, terminated, truncated, _ = super().step(action)
        return obs, reward, terminated and self.ends, truncated, {}


@pytest.mark.parametrize("ends", [True, False])
def test_real_steps_show_whether_a_goal_ends_the_episode(tmp_path, ends):
    batch, _ = batches(tmp_path, env=Unsaid, env_args={"ends": ends})
    assert ((batch.discount == 0) == ((batch.reward == 0) & ends)).all()


def test_success_is_shown_where_the_environment_does_not_tell(tmp_path):
    train(tmp_path, env=Unsaid)
    played = rlctl.evaluate(tmp_path, episodes=20, env=Unsaid)
    solved = [total > -length for total, length in zip(played.returns, played.lengths, strict=True)]
    assert 0 < played.info["goal_reached"] == np.mean(solved)


class Taxed(Ladder):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward - 16 * action, *rest


def test_what_a_step_pays_beyond_compute_reward_is_kept(tmp_path):
    with pytest.warns(RlctlWarning, match="where compute_reward gives"):
        batch, _ = batches(tmp_path, env=Taxed)
    reached = (batch.next_obs["achieved_goal"] == batch.obs["desired_goal"])[:, 0]
    assert set(reached - 1 - 16.125 * batch.action - batch.reward) == {0, 4}


class Line(gymnasium.Env):
    """Walk to a place. It has no compute_terminated, and its reward comes in several styles."""

    observation_space = spaces.Dict(dict.fromkeys(GOALS, spaces.Box(0, 9, (1,))))
    action_space = spaces.Discrete(2)

    def __init__(self, style=""):
        self.style = style

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal, self.time, self.last = 3, self.np_random.choice([1, 5]), 0, 2
        return self.seen(), {}

    def step(self, action):
        self.place, self.time = np.clip(self.place + 2 * action - 1, 0, 9), self.time + 1
        if self.style == "moving" and self.time % 2:
            self.goal = self.place + self.np_random.choice([0, 2])
        obs, info = self.seen(), {"crash": self.style == "crash" and self.time == 3, "toll": 0.5}
        cost = action / 8 * (self.style in ("cost", "moving"))
        reward = self.compute_reward(*(obs[key] for key in GOALS), info) - cost
        return obs, reward, self.place == self.goal or info["crash"], self.time == 6, info

    def compute_reward(self, achieved, desired, info):
        gap = float(abs(achieved - desired).sum())
        if self.style == "blind":
            return float(self.place == self.goal)
        if self.style == "stateful":
            progress, self.last = self.last - gap, gap
            return progress
        if self.style == "late" and gap == 4:
            return -info["toll"]
        if self.style == "crash" and info["crash"]:
            return -1.0
        return (gap == 0) - gap * (self.style == "dense")

    def seen(self):
        return dict(zip(GOALS, np.float32([[self.place], [self.goal]]), strict=True))


@pytest.mark.filterwarnings("ignore:A step paid")
@pytest.mark.parametrize("style", ["cost", "crash", "dense", "late", "moving"])
def test_a_goal_ends_the_episode_whatever_else_is_paid(tmp_path, style):
    batch, _ = batches(tmp_path, env=Line, env_args={"style": style}, hindsight_share=1)
    gaps = abs(batch.next_obs["achieved_goal"] - batch.obs["desired_goal"])[:, 0]
    crashed = (batch.reward == -1) & (style == "crash")
    assert ((batch.discount == 0) == ((gaps == 0) | crashed)).all()
    rest = {"dense": gaps, "late": (gaps == 4) / 2, "crash": 0}.get(style, batch.action / 8)
    assert (batch.reward == (gaps == 0) - rest)[~crashed].all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"env_args": {"style": "blind"}}, "does not go by the goals"),
        ({"env_args": {"style": "stateful"}}, "different answers to one question"),
        ({"wrappers": [{"name": "ClipReward", "max_reward": 0.5}]}, "ClipReward needs a compute"),
    ],
)
def test_a_function_that_cannot_judge_is_not_believed(tmp_path, changes, cause):
    with pytest.warns(RlctlWarning, match=f"does without hindsight, because .*{cause}"):
        batch, _ = batches(tmp_path, env=Line, **changes)
    assert set(batch.obs["desired_goal"][:, 0]) == {1, 5}
    assert not rlctl.evaluate(tmp_path, episodes=3, env=Line).info.get("goal_reached")


@pytest.mark.parametrize("hindsight", [True, False])
def test_a_memory_sees_the_goal_only_if_it_is_never_swapped(tmp_path, hindsight):
    train(tmp_path, env=Line, recurrent=True, hindsight=hindsight, steps=30, engine="eager")
    policy, (place, goal) = rlctl.load(tmp_path).module, torch.ones(2, 1, 1)
    seen = [dict(zip(GOALS, (place, goal * n), strict=True)) for n in (1, 5)]
    memories = [policy(obs, torch.zeros(1, 67))[1][:, :64] for obs in seen]
    assert torch.equal(*memories) == hindsight


def test_both_goals_are_normalised_alike(tmp_path):
    parts = batches(tmp_path)[1]._spec.features.parts
    assert float(parts[0].mean) == pytest.approx(float(parts[1].mean))
    assert float(parts[0].inverse_std) == pytest.approx(float(parts[1].inverse_std))


@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        ("dqn", {"env_args": {"masked": True}, "n_step": 3, "prioritized": True, "num_envs": 3}),
        ("sac", {"env_args": {"box": True}, "recurrent": True, "memory_size": 4, "frame_stack": 2}),
        ("dqn", {"env": Unsaid, "env_args": {"ends": False}, "hindsight_goal": "episode"}),
    ],
)
def test_a_resumed_run_is_the_same(tmp_path, agent, changes):
    changes = {"env": Ladder} | changes
    train(tmp_path / "whole", agent, **changes)
    rlctl.resume(stopped(tmp_path / "parts", 57, agent, **changes), env=changes["env"])
    assert_same(tmp_path / "parts", tmp_path / "whole")


def test_it_learns_what_plain_replay_cannot(tmp_path):
    task = {"env_args": {"bits": 12}, "steps": 12_000, "eval_every": 0, "final_episodes": 0}
    for hindsight in ("auto", False):
        out = tmp_path / str(hindsight)
        rlctl.train("dqn", BitFlipping, out=out, eval_episodes=20, hindsight=hindsight, **task)
        success = rows(out, "eval")[-1]["info"]["is_success"]
        assert success > 0.8 if hindsight else success < 0.3


class Wordy(Ladder):
    def compute_reward(self, achieved, desired, info):
        return len(info["note"])


@pytest.mark.parametrize(
    ("changes", "cause", "warns"),
    [
        ({"env": "CartPole-v1"}, "no Dict with achieved_goal", False),
        ({"env": Roles}, "a team", False),
        ({"env": type("Mute", (Unsaid,), {"compute_reward": None})}, "no method", False),
        ({"env": Ladder, "delay_reward": True}, "delay_reward", True),
        ({"env": Wordy}, "compute_reward fails on one step, with KeyError: 'note'", True),
    ],
)
def test_where_it_cannot_work_true_is_refused_and_auto_goes_on(tmp_path, changes, cause, warns):
    with pytest.raises(InputError, match=f"hindsight cannot be used, because .*{cause}"):
        train(tmp_path / "true", hindsight=True, **changes)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        assert train(tmp_path / "auto", steps=30, engine="eager", **changes).updates
    assert sum("does without hindsight" in str(each.message) for each in shown) == warns


def test_a_sweep_tries_it_on_and_off(tmp_path):
    settings = short(env="rlctl.bench._tasks:BitFlipping", steps=30, engine="eager")
    rlctl.sweep(**settings, grid={"hindsight": [True, False]}, seeds=1, workers=1, out=tmp_path)
    configs = [path.read_text() for path in tmp_path.glob("*/*/*/config.toml")]
    assert sorted('task_kind = "goal"' in text for text in configs) == [False, True]
