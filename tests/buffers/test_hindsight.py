"""Relabelled batches and their histories, with all features combined, against the slow model."""

import pickle
from collections import Counter
from itertools import count

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

from rlctl._values import zeros
from rlctl.buffers import Hindsight, PrioritizedReplayBuffer, ReplayBuffer
from rlctl.buffers._hindsight import Questions
from rlctl.memories._histories import HistoryArrays
from tests.buffers.model import ReplayModel, assert_row, assert_same_batch, leaves

# A goal is a place, and the number of the observation that showed it; a real goal's is -1.
FLAT = Box(-1, 10**6, (2,), np.int32)
NESTED = Tuple([Discrete(3), Box(-1, 10**6, (), np.float64)])
COST = {"cost": Box(0, 9, ())}


def space_with(goal):
    return Dict(observation=Box(0, 9, (3,), np.uint8), achieved_goal=goal, desired_goal=goal)


def place(goal):
    return goal[0] if isinstance(goal, tuple) else goal[..., 0]


def ends(achieved, desired, info):
    return place(achieved) == place(desired)


def pays(achieved, desired, info):
    return ends(achieved, desired, info) - 1.0 - info.get("cost", 0)


def one_bool(achieved, desired, info):
    return bool(np.all(ends(achieved, desired, info)))


def one_row(achieved, desired, info):
    return (0.0 if ends(achieved, desired, info) else -1.0) - float(info.get("cost", 0))


class Trial:
    """Plays into a buffer, a twin that is often saved and loaded, and the model."""

    def __init__(self, seed, goal, capacity, alpha, functions, strategy, share, **options):
        self.random, self.numbers, self.goal = np.random.default_rng(seed), count(), goal
        self.keeps_rest, self.length = options.pop("keeps_rest"), options.pop("length")
        kind, own = (ReplayBuffer, ()) if alpha is None else (PrioritizedReplayBuffer, (alpha,))
        self.buffer, self.twin = (
            kind(capacity, space_with(goal), Discrete(4), *own, seed=seed, **options)
            for _ in range(2)
        )
        self.model, self.alpha = ReplayModel(capacity, options["frame_stack"]), alpha
        self.hindsight = Hindsight(*functions, strategy=strategy, share=share)
        self.hindsight._keeps_rest = self.keeps_rest
        self.has_endings, self.strategy, self.share = len(functions) > 1, strategy, share
        self.has_cost = bool(options["extras"])
        self.current = [self.start() for _ in range(options["num_envs"])]

    def some_goal(self, number):
        pair = (int(self.random.integers(3)), number)
        return np.array(pair, np.int32) if self.goal is FLAT else pair

    def start(self):
        return self.observation(self.some_goal(-1))

    def observation(self, desired):
        achieved, rest = self.some_goal(next(self.numbers)), self.random.integers(9, size=3)
        return {"observation": rest, "achieved_goal": achieved, "desired_goal": desired}

    def add(self):
        env = int(self.random.integers(len(self.current)))
        obs = self.current[env]
        next_obs = self.observation(obs["desired_goal"])
        terminated, truncated = (self.random.random(2) < 0.08).tolist()
        self.current[env] = self.start() if terminated or truncated else next_obs
        values = obs, 1, float(self.random.integers(-8, 8)), next_obs, terminated, truncated
        extras = {"cost": float(self.random.integers(9))} if self.has_cost else {}
        self.model.add(env, *values, extras)
        for buffer in (self.buffer, self.twin):
            buffer.add(*values, env=env, **extras)

    def update(self):
        if self.alpha is not None and self.model.issued:
            ids, priorities = self.random.integers(self.model.issued, size=9), self.random.random(9)
            self.model.update_priorities(ids, priorities)
            for buffer in (self.buffer, self.twin):
                buffer.update_priorities(ids, priorities)

    def discard(self):
        assert self.buffer.discard_unfinished(0) == self.model.discard(0)
        self.twin.discard_unfinished(0)

    def copy(self):
        self.twin = pickle.loads(pickle.dumps(self.twin))

    def sample(self):
        if self.model.stored:
            by = "episode" if self.random.random() < 0.3 else None
            options = {"hindsight": self.hindsight, "replace": self.random.random() < 0.7}
            options |= {"by": by} if by else {}
            batch, again = (each.sample(10, **options) for each in (self.buffer, self.twin))
            assert_same_batch(batch, again)
            self.check(batch)

    def sample_histories(self):
        if not self.model.stored:
            return
        (batch, rows), (again, _) = map(self.with_histories, (self.buffer, self.twin))
        assert_same_batch(batch, again)
        self.check(batch)
        for id_, first, last in zip(batch.id, rows.place, rows.next_place, strict=True):
            window = self.model.following(id_, self.buffer.n_step)
            stored = [step for step in window[0].episode if step.id in self.model.stored]
            position, start = stored.index(window[0]), np.flatnonzero(rows.starts[: first + 1])[-1]
            assert last - first == len(window) and not rows.starts[first + 1 : last + 1].any()
            least = position if len(stored) <= self.length else min(position, self.length // 2)
            assert least <= first - start <= min(position, self.length - 1)
            for row, step in enumerate(stored[position - first + start : position + 1], start):
                assert_row(rows.obs, row, self.model.seen(step, after=False))
            assert_row(rows.obs, last, self.model.seen(window[-1], after=True))
        if self.alpha is not None:
            priorities = np.array([self.model.stored[id_].priority for id_ in batch.id])
            weights = priorities ** (-self.alpha * 0.5)
            np.testing.assert_allclose(batch.weight, weights / weights.max(), rtol=1e-5)

    def with_histories(self, buffer):
        batch, rows = buffer.empty_batch(10), histories_for(buffer, 10, self.length)
        goals = Questions(self.hindsight, buffer, 10, buffer.n_step)
        by = "transition" if self.alpha is None else "priority"
        buffer._sampler(batch, by, True, buffer.n_step, goals, rows)(0.5)
        return batch, rows

    def check(self, batch):
        numbers = leaves(batch.obs["desired_goal"])[-1].reshape(10, -1)[:, -1]
        assert abs(np.count_nonzero(numbers >= 0) - 10 * self.share) < 1
        for row, number in enumerate(numbers):
            window = self.model.following(batch.id[row], self.buffer.n_step)
            goal = None if number < 0 else self.goal_numbered(window[0], number)
            for obs, step, after in ((batch.obs, window[0], 0), (batch.next_obs, window[-1], 1)):
                expected = self.model.seen(step, after=after)
                if goal is not None:  # The leaves are in the order achieved, desired, observation.
                    size = len(leaves(goal))
                    parts = zip(leaves(goal), expected[size : 2 * size], strict=True)
                    expected[size : 2 * size] = [np.broadcast_to(x, y.shape) for x, y in parts]
                assert_row(obs, row, expected)
            found = batch.reward[row], batch.discount[row]
            assert found == pytest.approx(self.outcome(window, goal), abs=1e-5)

    def goal_numbered(self, step, number):
        stored = [each for each in step.episode if each.id in self.model.stored]
        allowed = {"future": stored[stored.index(step) :], "final": stored[-1:], "episode": stored}
        goals = [each.next_obs["achieved_goal"] for each in allowed[self.strategy]]
        (goal,) = (each for each in goals if each[1] == number)
        return goal

    def outcome(self, window, goal):
        total, discount = 0.0, 1.0
        for step in window:
            reward, has_ended = step.reward, step.terminated
            if goal is not None:
                achieved, real = step.next_obs["achieved_goal"], step.obs["desired_goal"]
                rest = reward - pays(achieved, real, step.extras)
                reward = pays(achieved, goal, step.extras) + rest * self.keeps_rest
                if self.has_endings:
                    is_crash = step.terminated and not ends(achieved, real, {})
                    has_ended = ends(achieved, goal, {}) or is_crash
            total += discount * reward
            discount *= 0 if has_ended else self.buffer.gamma
        return total, discount


def histories_for(buffer, size, length, sequences=3):
    rows, frames = sequences * (length + buffer.n_step), buffer.frame_stack
    obs = zeros(buffer.observation_space, rows, *[frames] * (frames > 1))
    return HistoryArrays(length, obs, np.ones(rows, bool), *np.zeros((2, size), np.int64))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**31),
    goal=st.sampled_from([FLAT, NESTED]),
    capacity=st.sampled_from([1, 3, 8, 30, None]),
    alpha=st.sampled_from([None, 0.6]),
    functions=st.sampled_from([(pays, ends), (one_row, one_bool), (pays, one_bool), (pays,)]),
    strategy=st.sampled_from(["future", "final", "episode"]),
    share=st.sampled_from([0.8, 1.0, 0.25, 0.0]),
    keeps_rest=st.booleans(),
    length=st.sampled_from([1, 2, 5, 40]),
    n_step=st.integers(1, 4),
    gamma=st.sampled_from([0.9, 1.0, 0.0]),
    frame_stack=st.integers(1, 3),
    num_envs=st.integers(1, 3),
    extras=st.sampled_from([{}, COST]),
)
def test_relabelled_batches_agree_with_the_model(**options):
    trial = Trial(**options)
    operations = ["add"] * 24 + ["sample", "sample_histories", "update", "discard", "copy"]
    for operation in [*trial.random.choice(operations, 90), "add", "sample", "sample_histories"]:
        getattr(trial, operation)()


def filled(*lengths, kind=ReplayBuffer, **options):
    buffer, numbers = kind(None, space_with(FLAT), Discrete(2), seed=0, **options), count()
    for length in lengths:
        seen = [
            {"observation": [0] * 3, "achieved_goal": [n % 3, n], "desired_goal": [0, -1]}
            for n, _ in zip(numbers, range(length + 1), strict=False)
        ]
        extras = {"cost": 2} if options.get("extras") else {}
        for time in range(length):
            buffer.add(seen[time], 0, -1, seen[time + 1], False, time + 1 == length, **extras)
    return buffer


@pytest.mark.parametrize(("strategy", "goals"), [("future", 3), ("episode", 5), ("final", 1)])
def test_each_allowed_goal_is_equally_likely(strategy, goals):
    batch = filled(5).sample(30_000, hindsight=Hindsight(pays, strategy=strategy, share=1))
    drawn = Counter(batch.obs["desired_goal"][batch.id == 2, 1].tolist())
    assert sorted(drawn) == [*range(6 - goals, 6)]
    assert [*drawn.values()] == pytest.approx([6000 / goals] * goals, rel=0.1)


@pytest.mark.parametrize("by", ["transition", "priority"])
def test_transitions_that_share_histories_keep_their_chances(by):
    buffer, chances = filled(2, 30, 7, 3, kind=PrioritizedReplayBuffer, alpha=1), np.ones(42)
    if by == "priority":
        buffer.update_priorities(range(42), chances := 1.0 + np.arange(42) % 3)
    batch, counts = buffer.empty_batch(64), np.zeros(42)
    sample = buffer._sampler(batch, by, True, 1, None, histories_for(buffer, 64, 8, sequences=16))
    for _ in range(3000):
        sample(0.4)
        counts += np.bincount(batch.id, minlength=42)
    np.testing.assert_allclose(counts / counts.sum(), chances / chances.sum(), rtol=0.12)


def wrong_for_batches(achieved, desired, info):
    return np.full(achieved.shape[:-1], one_bool(achieved, desired, info) - 3.0)


def batches_only(achieved, desired, info):
    return (achieved[:, 0] == desired[:, 0]) - 3.0


def array_of_infos(achieved, desired, info):
    costs = info["cost"] if isinstance(info, dict) else [each["cost"] for each in info]
    assert np.ndim(costs) == 0 or not isinstance(info, dict)
    return ends(achieved, desired, {}) - 1.0 - costs


def careless(achieved, desired, info):
    achieved -= desired
    return (achieved[..., :1] == 0) - 3.0


def forgiving(achieved, desired, info):
    try:
        cost = info["cost"]
    except LookupError:
        cost = 0
    return ends(achieved, desired, {}) - 1.0 - cost


@pytest.mark.parametrize(
    ("function", "takes_batches"),
    [
        *[(each, True) for each in (pays, batches_only, array_of_infos, careless, forgiving)],
        *[(each, False) for each in (one_row, wrong_for_batches)],
    ],
)
def test_any_function_is_right_for_every_row_and_gets_batches_if_it_can(function, takes_batches):
    calls = []
    hindsight = Hindsight(lambda *given: calls.append(0) or function(*given), share=1)
    buffer = filled(9, 9, extras=COST)
    for _ in range(12):
        calls.clear()
        batch = buffer.sample(20, hindsight=hindsight)
        reached = ends(batch.next_obs["achieved_goal"], batch.obs["desired_goal"], {})
        assert batch.reward.tolist() == (reached - 3).tolist()
    assert len(calls) == (1 if takes_batches else 20)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda *_: None, "returned None, or"),
        (lambda *_: np.nan, "not finite"),
        (lambda *_: [1, 2], "reshape"),
        (lambda a, d, info: info["speed"], "KeyError: 'speed'"),
    ],
)
def test_a_function_that_gives_no_number_is_named(function, cause):
    with pytest.raises(ValueError, match=f"compute_reward fails on one step.*{cause}"):
        filled(4).sample(8, hindsight=Hindsight(function))


def test_what_cannot_be_relabelled_is_refused():
    unequal = Dict(achieved_goal=Box(0, 1, (2,)), desired_goal=Box(0, 1, (2,), np.int32))
    for space, cause in ((FLAT, "needs a Dict"), (unequal, "one shape and dtype")):
        with pytest.raises(ValueError, match=cause):
            ReplayBuffer(9, space, Discrete(2)).sample(1, hindsight=Hindsight(pays))
    with pytest.raises(ValueError, match="strategy must be one of 'future'"):
        Hindsight(pays, strategy="last")
    with pytest.raises(ValueError, match="share must be from 0 to 1"):
        Hindsight(pays, share=4)
    with pytest.raises(TypeError, match=r"must be a rlctl\.buffers\.Hindsight"):
        filled(2).sample(1, hindsight=True)
