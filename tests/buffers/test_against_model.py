"""Random sequences of operations, with all features combined, against the slow model."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings
from hypothesis import strategies as st

from rlctl.buffers import PrioritizedReplayBuffer, ReplayBuffer
from tests.buffers.model import ReplayModel, assert_row, assert_same_batch, leaves

SPACES = [
    Discrete(2, start=-1),
    Box(-1, 1, (3,)),
    Box(0, 255, (37, 30), np.uint8),
    Tuple([Box(-1, 1, (9,), np.float64), MultiBinary(3)]),
    Dict(b=MultiDiscrete([[2, 3], [4, 5]]), a=Tuple([Box(0, 1, (), np.bool_), Box(0, 9, (50,))])),
]
EXTRAS = {"probability": Box(0, 1, ()), "note": Dict(x=Box(-9, 9, (1,), np.int16))}
OPERATIONS = ["add"] * 6 + ["sample", "sample", "sequences", "update", "discard", "copy"]


class Trial:
    """Drives a buffer, a twin that is often saved and loaded, and the model."""

    def __init__(self, seed, obs_space, action_space, capacity, alpha, **options):
        self.random = np.random.default_rng(seed)
        spaces = Tuple(copy.deepcopy([obs_space, action_space, Dict(options["extras"])]), seed=seed)
        self.obs_space, self.action_space, self.extras_space = spaces
        self.alpha = alpha
        kind, own = (ReplayBuffer, ()) if alpha is None else (PrioritizedReplayBuffer, (alpha,))
        self.buffer, self.twin = (
            kind(capacity, obs_space, action_space, *own, seed=seed, **options) for _ in range(2)
        )
        self.model = ReplayModel(capacity, options["frame_stack"])
        self.current = [self.obs_space.sample() for _ in range(options["num_envs"])]
        self.shares = self.random.dirichlet(np.ones(options["num_envs"]))

    def both(self, method, *arguments, **options):
        return [getattr(b, method)(*arguments, **options) for b in (self.buffer, self.twin)]

    def some_env(self):
        return int(self.random.choice(len(self.shares), p=self.shares))

    def step(self, env):
        terminated, truncated, broken = (self.random.random(3) < 0.08).tolist()
        obs = self.obs_space.sample() if broken else self.current[env]
        # After an end the same observation follows, which only the flag tells from going on.
        self.current[env] = next_obs = self.obs_space.sample()
        reward = float(self.random.integers(-8, 8)) / 4
        values = obs, self.action_space.sample(), reward, next_obs, terminated, truncated
        extras = self.extras_space.sample()
        self.model.add(env, *values, extras)
        return *values, extras

    def add(self):
        count = len(self.current)
        if count == 1 or self.random.random() < 0.7:
            env = self.some_env()
            *values, extras = self.step(env)
            self.both("add", *values, env=env, **extras)
            return
        flag = Box(0, 1, (), np.bool_)
        parts = self.obs_space, self.action_space, Box(-9, 9, ()), self.obs_space, flag, flag
        space = Tuple([*parts, self.extras_space])
        steps = [self.step(env) for env in range(count)]
        *values, extras = concatenate(space, steps, create_empty_array(space, count))
        self.both("add", *values, **extras)

    def draw(self, method, *arguments, **options):
        ways = ["transition", "episode"] + ["priority"] * 2 * (self.alpha is not None)
        by, replace = str(self.random.choice(ways)), bool(self.random.integers(2))
        size = int(self.random.integers(1, 40))
        if by == "priority":
            options["beta"] = self.random.random()
        batch, again = self.both(method, size, *arguments, by=by, replace=replace, **options)
        assert_same_batch(batch, again)

        population = self.model.episodes() if by == "episode" else len(self.model.stored)
        real = size if replace else min(size, population)
        steps = [self.model.stored[id_] for id_ in batch.id.reshape(size, -1)[:real, 0]]
        if not replace:
            assert len({id(step.episode if by == "episode" else step) for step in steps}) == real
        weights = np.ones(real)
        if by == "priority":
            weights = np.array([step.priority for step in steps]) ** (-self.alpha * options["beta"])
        np.testing.assert_allclose(batch.weight[:real], weights / weights.max(), rtol=1e-6)
        assert not batch.weight[real:].any()
        return batch

    def check_window(self, batch, index, window):
        first, last, gamma = window[0], window[-1], self.buffer.gamma
        assert batch.id[index] == first.id
        assert_row(batch.obs, index, self.model.seen(first, after=False))
        assert_row(batch.next_obs, index, self.model.seen(last, after=True))
        assert_row(batch.action, index, leaves(first.action))
        assert_row(batch.extras, index, leaves(first.extras))
        reward = sum(gamma**age * step.reward for age, step in enumerate(window))
        assert batch.reward[index] == pytest.approx(reward, abs=1e-6)
        assert batch.discount[index] == pytest.approx(gamma ** len(window) * (not last.terminated))

    def sample(self):
        if not self.model.stored:
            return
        batch = self.draw("sample", trajectory=True)
        for row in {0, len(batch.id) - 1, *self.random.integers(len(batch.id), size=3)}:
            window = self.model.following(batch.id[row], self.buffer.n_step)
            self.check_window(batch, row, window)
            onward = self.model.following(window[-1].id, 2)
            assert batch.steps[row] == len(window)
            assert batch.has_next_action[row] == (len(onward) == 2)
            assert_row(batch.next_action, row, leaves(onward[-1].action))

    def sequences(self):
        if not self.model.stored:
            return
        length = int(self.random.integers(1, 6))
        batch = self.draw("sample_sequences", length)
        row = self.random.integers(len(batch.id))
        steps = self.model.following(batch.id[row, 0], length)
        assert batch.mask[row].tolist() == [time < len(steps) for time in range(length)]
        for time, step in enumerate(steps):
            self.check_window(batch, (row, time), [step])
        padded = batch.obs, batch.action, batch.reward, batch.next_obs, batch.discount, batch.extras
        assert not any(leaf[~batch.mask].any() for leaf in leaves(padded))
        assert (batch.id[~batch.mask] == -1).all()

    def update(self):
        if self.alpha is not None and self.model.issued:
            ids = self.random.integers(self.model.issued, size=20)
            priorities = 10 ** self.random.uniform(-3, 3, 20) * (self.random.random(20) < 0.9)
            self.both("update_priorities", ids, priorities)
            self.model.update_priorities(ids, priorities)

    def discard(self):
        env = self.some_env() if self.random.random() < 0.8 else None
        count = sum(map(self.model.discard, range(len(self.current)) if env is None else [env]))
        assert self.both("discard_unfinished", env) == [count, count]

    def copy(self):
        self.twin = pickle.loads(pickle.dumps(self.twin))


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**31),
    obs_space=st.sampled_from(SPACES),
    action_space=st.sampled_from(SPACES),
    capacity=st.sampled_from([1, 2, 3, 7, 8, 9, 20, 70, None]),
    alpha=st.sampled_from([None, 0.6, 1.0, 0.0]),
    n_step=st.integers(1, 5),
    gamma=st.sampled_from([0.9, 1.0, 0.0]),
    frame_stack=st.integers(1, 4),
    num_envs=st.integers(1, 4),
    extras=st.sampled_from([{}, EXTRAS]),
)
def test_buffer_agrees_with_the_model(**options):
    trial = Trial(**options)
    for operation in trial.random.choice(OPERATIONS, 100):
        getattr(trial, operation)()
        assert len(trial.buffer) == len(trial.twin) == len(trial.model.stored)
