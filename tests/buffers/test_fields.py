"""What callers pass in: converted where nothing is lost, or else refused by name."""

import contextlib
import inspect
from types import MappingProxyType

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from rlctl.buffers import EpisodeBuffer, FrameStack, PrioritizedReplayBuffer, ReplayBuffer, SumTree
from tests.buffers.counting import ACTION, NUMBER, everything, make, play

VECTOR = Box(-9, 9, (3,))
GOOD = {"obs": [1, 2, 3], "action": 1, "reward": 0.5, "next_obs": [4, 5, 6]}
GOOD |= {"terminated": False, "truncated": False}


@pytest.mark.parametrize(
    "obs",
    [
        [1, 2, 3],
        (1.0, 2.0, 3.0),
        np.array([1.0, 2.0, 3.0]),
        np.array([1, 2, 3], ">f4"),
        np.array([[1, 2, 3]], np.uint8),
        np.array([3, 0, 2, 0, 1], np.float32)[::-2],
        np.frombuffer(b"x" + np.array([1, 2, 3], np.float32).tobytes(), np.float32, offset=1),
        torch.tensor([1.0, 2.0, 3.0], requires_grad=True),
    ],
)
def test_observations_are_converted(obs):
    buffer = ReplayBuffer(1, VECTOR, ACTION)
    buffer.add(**GOOD | {"obs": obs})
    assert buffer.sample(1).obs.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    "one",
    [1, 1.0, True, np.True_, np.int64(1), np.float32(1), np.float64(1), np.ones(1), torch.ones(())],
)
def test_scalars_are_converted(one):
    buffer = make()
    buffer.add(one, one, one, one, one, one)
    batch = buffer.sample(1)
    assert (batch.obs, batch.action, batch.reward, batch.discount) == (1, 1, 1, 0)


@pytest.mark.parametrize(
    "dtype",
    ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "longdouble"],
)
def test_every_dtype_and_size_is_kept(dtype):
    for size in [*range(20), 31, 33, 63, 65, 97, 128, 129]:
        obs = (np.arange(size) * 7 % 11).astype(dtype)
        buffer = ReplayBuffer(2, Box(0, 1, (size,), dtype), Box(0, 1, (), dtype))
        buffer.add(obs, np.dtype(dtype).type(1), 0, obs[::-1], False, False)
        batch = buffer.sample(3)
        np.testing.assert_array_equal(batch.obs[2], obs, strict=True)
        np.testing.assert_array_equal(batch.next_obs[2], obs[::-1], strict=True)
        assert batch.action.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("obs", [1, 2]),
        ("obs", 1.0),
        ("obs", [1, [2, 3], 4]),
        ("obs", None),
        ("obs", np.array([1e300, 0, 0])),
        ("next_obs", np.ones(3, complex)),
        ("next_obs", np.ones((2, 3), np.float32)),
        ("action", 1.5),
        ("action", 2**63),
        ("action", "1"),
        ("reward", np.nan),
        ("reward", -np.inf),
        ("reward", 1e300),
        ("terminated", 2),
        ("truncated", {}),
        ("env", 1),
        ("env", -1),
        ("surprise", 1),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(name, value):
    buffer = ReplayBuffer(1, VECTOR, ACTION)
    buffer.add(**GOOD)
    with pytest.raises((ValueError, TypeError), match=name):
        buffer.add(**GOOD | {name: value})
    assert buffer.sample(1).id == 0


def test_integers_do_not_wrap():
    buffer = ReplayBuffer(1, Box(0, 255, (1,), np.uint8), ACTION)
    for value in 256, -1, 0.5:
        with pytest.raises(ValueError, match=f"obs holds {value}"):
            buffer.add([value], 0, 0, [0], False, False)


def test_one_bad_environment_stops_the_whole_add():
    buffer = make(num_envs=2)
    with pytest.raises(ValueError, match="reward"):
        buffer.add([0, 0], [0, 0], [0, np.nan], [1, 1], [0, 0], [0, 0])
    with pytest.raises(ValueError, match=r"obs must have shape \(2,\)"):
        buffer.add(0, 0, 0, 1, False, False)
    assert len(buffer) == 0


def test_add_checks_its_arguments_as_python_would():
    buffer = make(extras={"p": NUMBER})
    assert list(inspect.signature(buffer.add).parameters) == [*GOOD, "env", "extras"]
    with pytest.raises(TypeError, match="missing 'p'"):
        buffer.add(0, 0, 0, 0, False, False)
    with pytest.raises(TypeError, match="'obs' twice"):
        buffer.add(0, 0, 0, 0, False, False, obs=0)
    with pytest.raises(TypeError, match="keyword"):
        buffer.add(0, 0, 0, 0, False, False, 0)


def test_nested_values_are_matched_by_key():
    buffer = ReplayBuffer(1, Dict(z=NUMBER, a=Tuple([Discrete(3), MultiBinary(2)])), ACTION)
    good = MappingProxyType({"a": [2, [0, 1]], "z": 5})
    buffer.add(good, 0, 0, good, False, False)
    assert buffer.sample(1).obs["a"][1].tolist() == [[0, 1]]
    for bad, message in [
        ({"z": 5}, "keys"),
        ({**good, "b": 0}, "keys"),
        (5, "must be a dict"),
        ({"z": 5, "a": (2,)}, r"obs\['a'\] must have 2 parts"),
        ({"z": 5, "a": (2, [1])}, r"obs\['a'\]\[1\] must have shape"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            buffer.add(bad, 0, 0, good, False, False)


def test_an_array_that_the_environment_reuses_is_copied():
    buffer, obs = make(), np.zeros((), np.float32)
    for _ in range(3):
        buffer.add(obs, 0, 0, obs + 1, False, False)
        obs += 1
    assert everything(buffer).obs.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "reward",
    [
        np.zeros(3, np.float32),
        np.zeros(4),
        np.zeros(8, np.float32)[::2],
        np.frombuffer(bytes(16), np.float32),
        np.frombuffer(bytearray(17), np.float32, offset=1),
        [0.0] * 4,
        None,
    ],
)
def test_an_unfit_output_is_named_and_nothing_is_written(reward):
    buffer = play(make(), 1, [1])
    out = buffer.empty_batch(4)
    out.reward = reward
    with pytest.raises((ValueError, TypeError), match="reward in out"):
        buffer.sample(4, out=out)
    assert not out.obs.any()


def test_no_argument_crashes_any_call():
    junk = [None, -1, 0, 1, 3, 2**64, 0.5, np.nan, "episode", b"x", [], [0], [[1, 2]], {}, (0, 0)]
    junk += [object(), np.zeros(0), np.zeros((1, 1), int), np.array([None]), torch.zeros(1)]
    replay = play(make(4, PrioritizedReplayBuffer, frame_stack=2), 0, [0, 0])
    episodes, tree, stack = EpisodeBuffer(2, NUMBER, ACTION), SumTree(4), FrameStack(NUMBER, 2)
    calls = [
        (replay.add, GOOD | {"obs": 0, "next_obs": 0, "env": 0}),
        (replay.sample, {"batch_size": 1, "beta": 1, "by": "priority", "replace": 1, "out": None}),
        (replay.sample_sequences, {"batch_size": 1, "length": 2, "out": None}),
        (replay.update_priorities, {"ids": [0], "priorities": [1]}),
        (replay.empty_batch, {"batch_size": 1, "trajectory": True}),
        (replay.discard_unfinished, {"env": 0}),
        (episodes.add, {"observations": [0], "actions": [0], "rewards": [0]}),
        (episodes.sample, {"batch_size": 1, "by": "return", "temperature": 1, "out": None}),
        (episodes.best, {"k": 1}),
        (tree.update, {"indices": [0], "values": [1]}),
        (tree.__getitem__, {"indices": 0}),
        (stack.reset, {"obs": 0, "out": None}),
    ]
    for call, good in calls:
        for name in good:
            for value in junk:
                with contextlib.suppress(ValueError, TypeError, IndexError):
                    call(**good | {name: value})
        call(**good)
    assert len(episodes) == 2
