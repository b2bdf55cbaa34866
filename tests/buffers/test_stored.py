import copy
import errno
import json
import multiprocessing
import os
import pickle
import resource
import struct

import numpy as np
import pytest
import xxhash
from gymnasium.spaces import Box

from rlctl.buffers import EpisodeBuffer, FrameStack, PrioritizedReplayBuffer, ReplayBuffer, SumTree
from tests.buffers.counting import ACTION, NUMBER, everything, make, play
from tests.buffers.model import assert_same_batch


def container(payload):
    """A file as the manual specifies it."""
    parts, checksum = [b"RLCTLBUF", struct.pack("<I", 1)], 0
    for block in [*(payload[at : at + 2**18] for at in range(0, len(payload), 2**18)), b""]:
        checksum = xxhash.xxh64_intdigest(block, checksum)
        parts += [struct.pack("<I", len(block)), block, struct.pack("<Q", checksum)]
    return b"".join(parts)


def with_header(header, state=b""):
    text = json.dumps(header).encode()
    return container(struct.pack("<Q", len(text)) + text + state)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "replay [ü] 1.buffer"


@pytest.mark.parametrize("kind", [ReplayBuffer, PrioritizedReplayBuffer])
@pytest.mark.parametrize(
    ("capacity", "count"), [(9, 0), (9, 4), (9, 9), (9, 23), (None, 70), (30_000, 40_000)]
)
def test_a_loaded_buffer_goes_on_exactly_as_the_saved_one(path, kind, capacity, count):
    buffer = play(make(capacity, kind, n_step=3, frame_stack=3), 0, range(count))
    buffer.save(path)
    loaded = ReplayBuffer.load(str(path))
    assert (type(loaded), len(loaded), loaded.observation_space) == (kind, len(buffer), NUMBER)
    assert_same_batch(*(play(b, count, [1, 2]).sample(200) for b in (buffer, loaded)))


def test_the_other_classes_are_saved_too(path):
    tree, stack = SumTree(50, seed=0), FrameStack(NUMBER, 3)
    episodes = EpisodeBuffer(2, NUMBER, ACTION, seed=0)
    tree.update([3, 20], [1, 2]), stack.reset(1), stack.push(2)
    episodes.add([1, 2, 3], [0, 0, 0], [1, 1, 1])
    for saved, use in [
        (tree, lambda t: t.sample(40)),
        (stack, lambda s: s.push(3)),
        (episodes, lambda e: e.sample(40).obs),
    ]:
        saved.save(path)
        copies = type(saved).load(path), copy.deepcopy(saved), pickle.loads(pickle.dumps(saved))
        assert [use(each).tolist() for each in copies] == [use(saved).tolist()] * 3


def test_a_file_written_from_the_manual_is_read_and_written_back(path):
    number = {"type": "Box", "dtype": "float32", "shape": [], "low": "-inf", "high": "inf"}
    action = {"type": "Discrete", "dtype": "int64", "shape": [], "n": 100, "start": 0}
    settings = {"capacity": 2, "observation_space": number, "action_space": action, "n_step": 2}
    settings |= {"gamma": 0.5, "frame_stack": 2, "num_envs": 1, "extras": {}, "alpha": 1.0}
    state = (
        struct.pack("<4Q", 1, 2, 3, 4)
        + struct.pack("<QQ Qqq", 2, 1, 1, 0, 41)
        + struct.pack("<HHf fq", 0, 0, 1.0, 7.0, 3)
        + struct.pack("<HHf fq f", 0, 2, 4.0, 8.0, 5, 9.0)
        + struct.pack("<BI f", 1, 1, 6.0)
        + struct.pack("<3d", 3.0, 1.0, 3.0)
    )
    contents = with_header({"kind": "PrioritizedReplayBuffer", "settings": settings}, state)
    path.write_bytes(contents)
    buffer = PrioritizedReplayBuffer.load(path)
    buffer.save(path)
    assert path.read_bytes() == contents
    batch = everything(buffer)
    assert (batch.obs.tolist(), batch.next_obs.tolist()) == ([[6, 7], [7, 8]], [[8, 9], [8, 9]])
    assert (batch.reward.tolist(), batch.action.tolist()) == ([3, 4], [3, 5])
    assert sorted(buffer.sample(4).id) == [41, 42, 42, 42]


@pytest.mark.parametrize("size", [*range(33), 600_000])
def test_the_checksum_is_xxh64(path, size):
    frame = np.arange(size).astype(np.uint8)
    stack = FrameStack(Box(0, 255, (size,), np.uint8), 1)
    stack.reset(frame)
    path.write_bytes(with_header(json.loads(stack._header()), b"\1" + frame.tobytes()))
    contents = path.read_bytes()
    FrameStack.load(path).save(path)
    assert path.read_bytes() == contents


def test_every_cut_and_every_altered_byte_is_refused(path):
    play(make(3, PrioritizedReplayBuffer), 0, [1] * 5).save(path)
    good = path.read_bytes()
    cuts = [good[:at] for at in range(len(good))]
    flips = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
    for bad in *cuts, *flips, good + b"\n":
        path.write_bytes(bad)
        with pytest.raises(ValueError, match=r"cannot load .*1\.buffer: "):
            ReplayBuffer.load(path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (pickle.dumps(os.getpid), "not an rlctl buffer file"),
        (b"RLCTLBUF\2\0\0\0", "format version 2"),
        (with_header([]), "header"),
        (with_header({"kind": "os.system", "settings": {}}), "header"),
        (with_header({"kind": "SumTree", "settings": {"size": 1}}), "settings"),
        (with_header({"kind": "SumTree", "settings": {"capacity": -1}}), "capacity"),
        (with_header({"kind": "SumTree", "settings": {"capacity": 1}}), "end early"),
        (with_header({"kind": "FrameStack", "settings": {}}), "holds a FrameStack, not a SumTree"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_explained(path, contents, message):
    path.write_bytes(contents)
    with pytest.raises(ValueError, match=message):
        SumTree.load(path)


def test_a_failed_save_leaves_the_earlier_file(path):
    play(make(), 0, [1]).save(path)
    large, limits = play(make(None), 0, [1] * 50_000), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(OSError) as failure:
            large.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (failure.value.errno, failure.value.filename) == (errno.EFBIG, str(path))
    assert list(path.parent.iterdir()) == [path]
    assert len(ReplayBuffer.load(path)) == 1


def test_saving_never_replaces_what_is_not_a_file(path):
    os.mkfifo(path)
    with pytest.raises(ValueError, match="not a regular file"):
        make().save(path)
    assert path.is_fifo()


def test_a_file_holds_only_what_is_filled(path):
    play(make(10**7, PrioritizedReplayBuffer), 0, [1]).save(path)
    assert path.stat().st_size < 1000


class Tagged(ReplayBuffer):
    def __init__(self, tag):
        super().__init__(5, NUMBER, ACTION)
        self.tag = tag


def test_a_subclass_is_loaded_and_copied_as_itself(path):
    buffer = play(Tagged("x"), 0, [1])
    buffer.save(path)
    assert type(Tagged.load(path)) is Tagged
    duplicate = play(copy.deepcopy(buffer), 1, [1])
    assert (duplicate.tag, len(duplicate), len(buffer)) == ("x", 2, 1)


def test_a_buffer_can_be_sent_to_another_process():
    buffer = play(make(), 0, range(50))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same_batch(pool.apply(ReplayBuffer.sample, (buffer, 20)), buffer.sample(20))
