import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Text
from scipy.stats import chisquare

from rlctl.buffers import Batch, ReplayBuffer
from tests.buffers.counting import ACTION, NUMBER, everything, make, play
from tests.buffers.model import assert_same_batch


@pytest.mark.parametrize(("end", "discount"), [("truncated", 0.81), ("terminated", 0)])
def test_a_window_stops_at_the_episodes_end(end, discount):
    buffer = play(make(n_step=3, gamma=0.9), 0, [1, 1], end)
    batch = everything(play(buffer, 2, [100, 100]))
    assert (batch.reward[0], batch.discount[0]) == pytest.approx((1.9, discount))
    assert (batch.next_obs[0], batch.steps[0], batch.has_next_action[0]) == (2, 2, False)


def test_a_window_never_passes_the_write_cursor():
    batch = everything(play(make(4, n_step=3, gamma=0.9), 0, [1, 2, 3, 4, 5, 6]))
    assert batch.id.tolist() == [2, 3, 4, 5]
    assert (batch.reward[2], batch.discount[2]) == pytest.approx((10.4, 0.81))
    assert (batch.next_action[0], batch.has_next_action[0]) == (5, True)


def test_the_last_observation_survives_a_reset():
    buffer = play(play(make(), 8, [0], "truncated"), 0, [0])
    assert everything(buffer).next_obs.tolist() == [9, 1]


def test_shuffled_transitions_come_back_as_they_were_added():
    buffer = make(n_step=3, frame_stack=2)
    for obs in 5, 2, 8:
        play(buffer, obs, [obs])
    batch = everything(buffer)
    assert batch.obs.tolist() == [[5, 5], [2, 2], [8, 8]]
    assert batch.next_obs.tolist() == [[5, 6], [2, 3], [8, 9]]
    assert batch.reward.tolist() == [5, 2, 8]


def test_a_stack_repeats_the_first_observation():
    batch = everything(play(make(frame_stack=3), 7, [0, 0]))
    assert batch.obs.tolist() == [[7, 7, 7], [7, 7, 8]]


def test_a_stack_keeps_frames_whose_transitions_were_overwritten():
    assert play(make(1, frame_stack=3), 0, [0] * 9).sample(1).obs.tolist() == [[6, 7, 8]]


def test_one_environment_can_fill_the_whole_capacity():
    assert len(play(make(10, num_envs=3), 0, [0] * 25, env=2)) == 10


def test_without_a_capacity_everything_is_kept():
    buffer = play(make(None), 0, [0] * 300_000)
    np.testing.assert_array_equal(everything(buffer).obs, np.arange(300_000))


def test_discarding_leaves_other_environments_and_never_reuses_an_id():
    buffer = play(make(num_envs=2, n_step=2), 0, [1], "terminated", env=0)
    for step in range(3):
        play(buffer, 10 + step, [1], env=0)
        play(buffer, 20 + step, [1], env=1)
    assert buffer.discard_unfinished(0) == 3
    batch = everything(play(buffer, 13, [1], env=0))
    assert batch.id.tolist() == [0, 2, 4, 6, 7]
    assert batch.next_obs.tolist() == [1, 22, 23, 23, 14]


@pytest.mark.parametrize(("replace", "size"), [(True, 50), (False, 5), (False, 30)])
def test_transitions_are_equally_likely_in_every_row(replace, size):
    buffer = play(make(37), 0, [0] * 50)
    ids = np.array([buffer.sample(size, replace=replace).id for _ in range(4000)]) - 13
    for drawn in ids.ravel(), ids[:, 0], ids[:, -1]:
        assert chisquare(np.bincount(drawn, minlength=37)).pvalue > 1e-3


def test_episodes_are_equally_likely_whatever_their_length():
    buffer = make(13, num_envs=2)
    play(buffer, 0, [0], env=0).sample(1, by="episode")  # From here on it keeps an index.
    play(buffer, 1, [0] * 4, "terminated", env=0)
    for step in range(4):
        play(buffer, 10 + 2 * step, [0, 0], env=1)
        play(buffer, 30 + step, [0], "truncated" if step == 0 else None, env=0)
    counts = np.bincount(buffer.sample(100_000, by="episode").id)[4:]
    lengths = np.array([1, 8, 8, 1, 8, 8, 3, 8, 8, 3, 8, 8, 3])
    assert chisquare(counts, 100_000 / 4 / lengths).pvalue > 1e-3


def test_a_seed_gives_the_same_draws_on_every_platform():
    # xoshiro256++ seeded by SplitMix64, as their authors publish them.
    mask, seed, state = 2**64 - 1, int(np.random.SeedSequence(7).generate_state(1, "u8")[0]), []
    for _ in range(4):
        z = seed = seed + 0x9E3779B97F4A7C15 & mask
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & mask
        z = (z ^ z >> 27) * 0x94D049BB133111EB & mask
        state.append(z ^ z >> 31)
    a, b, c, d = state
    expected = []
    for _ in range(20):
        total = a + d & mask
        expected.append(((total << 23 | total >> 41) + a & mask) * 90 >> 64)
        a, b, c, d = a ^ d ^ b, b ^ c ^ a, c ^ a ^ b << 17 & mask, d ^ b
        d = (d << 45 | d >> 19) & mask
    assert play(make(seed=7), 0, [0] * 90).sample(20).id.tolist() == expected


def test_buffers_without_a_seed_differ():
    first, second = (play(make(seed=None), 0, [0] * 90).sample(30).id for _ in range(2))
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize("trajectory", [False, True])
def test_sampling_into_a_batch_equals_sampling_anew(trajectory):
    first, second = (play(make(n_step=2, frame_stack=2), 0, range(30)) for _ in range(2))
    out = first.empty_batch(8, trajectory=trajectory)
    obs = out.obs
    assert not obs.any()
    assert first.sample(8, out=out) is out
    assert out.obs is obs
    assert (out.steps is not None) == trajectory
    assert_same_batch(out, second.sample(8, trajectory=trajectory))


def test_sampling_sequences_into_a_batch_clears_what_it_held():
    first, second = (play(make(), 1, [1] * 5, "terminated") for _ in range(2))
    out = first.empty_sequences(8, 3)
    for _ in range(3):
        assert_same_batch(first.sample_sequences(8, 3, out=out), second.sample_sequences(8, 3))


def test_sampling_into_the_callers_own_arrays():
    floats, integers = np.zeros((5, 2), np.float32), np.zeros((2, 2), np.int64)
    out = Batch(floats[0], integers[0], *floats[1:], integers[1])
    play(make(gamma=0.5), 3, [7]).sample(2, out=out)
    assert floats[:, 0].tolist() == [3, 7, 4, 0.5, 1]


def test_a_large_batch_is_not_overwritten_while_any_view_of_it_lives():
    space = Box(0, 255, (100, 100), np.uint8)
    buffer = ReplayBuffer(1, space, ACTION)
    views = []
    for value in range(6):
        frame = np.full(space.shape, value, np.uint8)
        buffer.add(frame, 0, 0, frame, False, False)
        buffer.sample(10)
        views.append(buffer.sample(10).obs[3])
    del buffer
    assert [view.max() for view in views] == list(range(6))
    assert all(view.flags.writeable and view.flags.c_contiguous for view in views)


def test_to_torch_keeps_dtypes_and_shares_memory():
    import torch

    buffer = make(extras={"p": NUMBER})
    buffer.add(1, 2, 3, 4, False, False, p=0.5)
    batch = buffer.empty_batch(2)
    tensors = batch.to_torch()
    buffer.sample(2, out=batch)
    assert (tensors.action.dtype, tensors.steps) == (torch.int64, None)
    assert tensors.extras["p"].tolist() == [0.5, 0.5]
    assert batch.to_torch("meta").obs.device.type == "meta"


def test_the_buffers_do_not_import_torch():
    code = "import sys, rlctl.buffers; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_subclass_can_override_add():
    class Clipped(ReplayBuffer):
        def add(self, obs, action, reward, *rest, **extras):
            super().add(obs, action, min(reward, 1), *rest, **extras)

    assert play(make(kind=Clipped), 0, [5]).sample(1).reward == 1


def test_observations_are_stored_once():
    space = Box(0, 255, (84, 84), np.uint8)
    buffer, frame = ReplayBuffer(1000, space, Discrete(4), frame_stack=4), space.sample()
    for step in range(3000):
        buffer.add(frame, 0, 0, frame, step % 100 == 99, False)
    assert 7056 < buffer.nbytes / 1000 < 1.02 * 7056 + 24


def test_a_size_that_cannot_fit_is_refused_at_the_start():
    with pytest.raises(MemoryError, match=r"GB of memory .* 2000000000 transitions"):
        ReplayBuffer(2e9, Box(0, 255, (84, 84), np.uint8), ACTION)
    with pytest.raises(MemoryError, match="batch"):
        play(make(), 0, [0]).sample_sequences(2**31, 2**31)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("capacity", 0),
        ("capacity", 2**70),
        ("capacity", 1.5),
        ("n_step", 0),
        ("gamma", 1.01),
        ("gamma", float("nan")),
        ("gamma", "0.9"),
        ("frame_stack", -1),
        ("num_envs", 10**6),
        ("seed", -1),
        ("extras", ["p"]),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        make(**{name: value})


def test_spaces_and_extras_that_cannot_be_stored_are_refused():
    with pytest.raises(TypeError, match="fixed size"):
        ReplayBuffer(1, Text(5), ACTION)
    with pytest.raises(ValueError, match="cannot be called 'env'"):
        make(extras={"env": NUMBER})


def test_an_empty_buffer_cannot_be_sampled():
    with pytest.raises(ValueError, match="empty"):
        make().sample(1)


def test_rows_go_to_the_environments_that_env_lists():
    buffer = ReplayBuffer(9, Discrete(99), Discrete(2), 2, 1, num_envs=3, seed=0)
    for rows, obs in ([[0, 2], [10, 30]], [[2, 1], [31, 20]], [[], []]):
        obs, no = np.array(obs, int), np.zeros(len(rows), bool)
        buffer.add(obs, obs * 0, obs / 1, obs + 1, no, no, env=np.array(rows, int))
    batch = buffer.sample(4, replace=False)
    found = sorted(zip(batch.obs, batch.reward, batch.next_obs, strict=True))
    assert found == [(10, 10, 11), (20, 20, 21), (30, 61, 32), (31, 31, 32)]
    for wrong in (3, -1):
        with pytest.raises(ValueError, match="env is out of range"):
            buffer.add([1, 1], [0, 0], [0, 0], [2, 2], [0, 0], [0, 0], env=np.array([0, wrong]))
    assert len(buffer) == 4
