import copy

import numpy as np
import pytest
from gymnasium.spaces import Dict, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import chisquare

from rlctl.buffers import EpisodeBuffer
from tests.buffers.counting import ACTION, NUMBER
from tests.buffers.model import assert_same_batch


def add(buffer, number, rewards):
    """An episode whose actions are its number, and whose observations count its steps."""
    return buffer.add(np.arange(len(rewards)), [number] * len(rewards), rewards)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    episodes=st.lists(st.lists(st.integers(-2, 2), min_size=1, max_size=6), max_size=40),
    limit=st.integers(1, 12),
    evict=st.sampled_from(["worst", "oldest"]),
    stack=st.integers(1, 3),
    by=st.sampled_from(["uniform", "length", "return"]),
)
def test_buffer_agrees_with_a_list(episodes, limit, evict, stack, by):
    buffer, kept = EpisodeBuffer(limit, NUMBER, ACTION, evict, seed=0, frame_stack=stack), []

    def rank(number):
        return sum(episodes[number]), number

    for number, rewards in enumerate(episodes):
        twin = copy.deepcopy(buffer)
        kept.append(number)
        if len(kept) > limit:
            kept.remove(min(kept, key=rank if evict == "worst" else None))
        assert add(buffer, number, rewards) == add(twin, number, rewards) == (number in kept)

        best = [episodes[n] for n in sorted(kept, key=rank, reverse=True)]
        assert (len(buffer), buffer.returns.tolist()) == (len(best), list(map(sum, best)))
        assert buffer.best(3)[1].tolist() == list(map(len, best[:3]))
        batch = buffer.sample(70, by=by)
        assert_same_batch(batch, twin.sample(70, by=by, out=twin.empty_batch(70)))
        for row in 0, 1, 69:
            frames, drawn = batch.obs[row].reshape(stack), episodes[batch.action[row]]
            step = int(frames[-1])
            assert batch.action[row] in kept
            assert frames.tolist() == [max(step - age, 0) for age in reversed(range(stack))]
            assert batch.horizon[row] == len(drawn) - step
            assert batch.return_to_go[row] == sum(drawn[step:])


@pytest.mark.parametrize("offset", [0, 1e6, -1e6])
@pytest.mark.parametrize("by", ["uniform", "length", "return"])
def test_frequencies(by, offset):
    buffer = EpisodeBuffer(4, NUMBER, ACTION, "oldest", seed=0)
    lengths, returns = np.array([1, 5, 2, 3]), np.array([0, 3, -1, 2]) + offset
    for number, (length, total) in enumerate([(9, 2e6), *zip(lengths, returns, strict=True)]):
        add(buffer, number, [total] + [0] * (length - 1))
        buffer.sample(1, by=by, temperature=2 if number else 7)
    shares = {"uniform": [0.25] * 4, "length": lengths / 11, "return": softmax(returns / 2)}[by]
    batch = buffer.sample(100_000, by=by, temperature=2)
    counts = np.unique(batch.action * 10 + batch.obs, return_counts=True)[1]
    assert chisquare(counts, np.repeat(shares / lengths, lengths) * 100_000).pvalue > 1e-3


def test_a_new_temperature_takes_effect_and_none_overflows():
    buffer = EpisodeBuffer(4, NUMBER, ACTION, seed=0)
    add(buffer, 0, [-1e6]), add(buffer, 1, [1e6])
    for temperature, drawn in (1, {1}), (np.inf, {0, 1}), (5e-324, {1}):
        assert set(buffer.sample(99, by="return", temperature=temperature).action) == drawn


def test_nested_observations_come_as_a_list_of_steps_or_as_arrays():
    space = Dict(a=Tuple([NUMBER, ACTION]))
    first, second = (EpisodeBuffer(1, space, ACTION, seed=0) for _ in range(2))
    first.add([{"a": (0.5, 1)}, {"a": (2.5, 3)}], [0, 1], [1, 1])
    second.add({"a": ([0.5, 2.5], [1, 3])}, [0, 1], [1, 1])
    batch = first.sample(20)
    assert_same_batch(batch, second.sample(20))
    assert set(batch.obs["a"][1]) == {1, 3}


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        (([], [], []), "at least one step"),
        (([0, 1, 2], [0, 0], [1, 1]), r"observations must have shape \(2,\)"),
        (([0, 1], [0], [1, 1]), "actions"),
        (([0, 1], [0, 0], [1, np.nan]), "rewards"),
        (([0, 1], [0, 0], [3e38, 3e38]), "rewards"),
    ],
)
def test_a_bad_episode_changes_nothing(episode, message):
    buffer = EpisodeBuffer(1, NUMBER, ACTION)
    add(buffer, 0, [-5])
    with pytest.raises(ValueError, match=message):
        buffer.add(*episode)
    assert buffer.returns.tolist() == [-5]


def test_bad_choices_are_refused():
    with pytest.raises(ValueError, match="'worst', 'oldest'"):
        EpisodeBuffer(1, NUMBER, ACTION, "best")
    buffer = EpisodeBuffer(1, NUMBER, ACTION)
    for options, message in ({}, "empty"), ({"by": "x"}, "'length'"), ({"temperature": 0}, "temp"):
        with pytest.raises(ValueError, match=message):
            buffer.sample(1, **options)
