import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from rlctl.buffers import FrameStack, ReplayBuffer
from tests.buffers.counting import ACTION, NUMBER
from tests.buffers.model import assert_row, leaves


def test_a_stack_starts_as_the_first_observation_repeated():
    stack = FrameStack(NUMBER, 3)
    first, second = stack.reset(7), stack.push(8)
    assert (first.tolist(), second.tolist()) == ([7, 7, 7], [7, 7, 8])
    assert FrameStack(NUMBER, 1).reset(7).tolist() == [7]


def test_acting_sees_what_replay_gives():
    space = Dict(image=Box(0, 255, (5, 4), np.uint8), lives=Discrete(9), seed=0)
    stack, buffer, seen = FrameStack(space, 4), ReplayBuffer(9, space, ACTION, frame_stack=4), []
    for length in 2, 7, 1, 5:
        obs = space.sample()
        before = stack.reset(obs)
        for step in range(length):
            next_obs = space.sample()
            buffer.add(obs, 0, 0, next_obs, False, step == length - 1)
            seen.append((before, before := stack.push(next_obs)))
            obs = next_obs
    batch = buffer.sample(9, replace=False)
    for row, id_ in enumerate(batch.id):
        assert_row(batch.obs, row, leaves(seen[id_][0]))
        assert_row(batch.next_obs, row, leaves(seen[id_][1]))


def test_a_stack_can_fill_the_callers_array():
    stack, out = FrameStack(NUMBER, 2), np.zeros(2, np.float32)
    stack.reset(1)
    assert stack.push(2, out=out) is out
    with pytest.raises(ValueError, match="shape"):
        stack.push(3, out=out[:1])
    assert (out.tolist(), stack.push(4).tolist()) == ([1, 2], [2, 4])


def test_push_needs_a_reset_first():
    with pytest.raises(ValueError, match="reset"):
        FrameStack(NUMBER, 2).push(0)
