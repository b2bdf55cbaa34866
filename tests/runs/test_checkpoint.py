import errno
import json
import os
import pickle
import stat

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlctl import InputError, RunError
from rlctl.buffers import ReplayBuffer
from rlctl.runs._checkpoint import read_checkpoint, write_checkpoint

FILES = ["1-0.buffer", "1.safetensors", "checkpoint.json"]


def state(step):
    buffer = ReplayBuffer(4, spaces.Discrete(9), spaces.Discrete(2))
    buffer.add(step, 1, 0.5, 2, False, False)
    return {"step": step, "weight": torch.full((2, 3), step).t(), "buffer": buffer}


@pytest.fixture
def folder(tmp_path):
    write_checkpoint(tmp_path / "last", state(1))
    return tmp_path / "last"


def test_every_kind_of_value_comes_back(tmp_path):
    values = {"big": 2**127, "pair": (1, [None]), "keys": {3: "a", "$tensor": "b"}, "low": -np.inf}
    arrays = {"empty": np.zeros((0, 2)), "a/b": np.arange(3, dtype=np.uint32)[::-1]}
    arrays["a"] = {"b": np.array(True)}
    write_checkpoint(tmp_path, values | arrays | state(7))
    found = read_checkpoint(tmp_path)
    assert {key: found[key] for key in values} == values
    np.testing.assert_equal({key: found[key] for key in arrays}, arrays)
    assert found["a/b"].dtype == np.uint32
    assert found["weight"].tolist() == [[7, 7]] * 3
    assert found["buffer"].sample(1).obs == [7]


def test_a_save_clears_away_the_last_one_and_any_that_was_cut_short(folder):
    for stray in ("2.safetensors", "2-1.buffer", ".0123abcd.partial", "notes.txt"):
        (folder / stray).write_text("x")
    write_checkpoint(folder, state(2))
    assert sorted(os.listdir(folder)) == ["2-0.buffer", "2.safetensors", FILES[2], "notes.txt"]
    assert read_checkpoint(folder)["step"] == 2


@pytest.mark.parametrize("failing", range(4))
def test_a_save_that_fails_at_any_point_leaves_the_earlier_one(failing, folder, monkeypatch):
    calls = iter(range(99))

    def fsync(_):
        if next(calls) == failing:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(RunError, match=r"Cannot write .*last: No space left"):
        write_checkpoint(folder, state(2))
    assert read_checkpoint(folder)["buffer"].sample(1).obs == [1]
    assert sorted(os.listdir(folder)) == FILES


def test_buffers_that_have_not_changed_are_not_written_again(folder):
    write_checkpoint(folder, state(1) | {"step": 2}, same_buffers=True)
    assert sorted(os.listdir(folder)) == ["1-0.buffer", "2.safetensors", "checkpoint.json"]
    found = read_checkpoint(folder)
    assert (found["step"], found["buffer"].sample(1).obs) == (2, [1])


def test_a_file_system_that_cannot_sync_a_folder_is_no_obstacle(folder, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    write_checkpoint(folder, state(2))
    assert read_checkpoint(folder)["step"] == 2


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("damage", ["cut", "altered", "pickled", "emptied", "deleted"])
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_refused(name, damage, folder):
    file, content = folder / name, (folder / name).read_bytes()
    altered = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
    pickled = pickle.dumps(Trap(folder / "ran"))
    file.write_bytes({"cut": content[:-5], "altered": altered, "pickled": pickled}.get(damage, b""))
    if damage == "deleted":
        file.unlink()
    with pytest.raises(InputError, match="is damaged"):
        read_checkpoint(folder)
    assert not (folder / "ran").exists()


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "checkpoint.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer rlctl"):
        read_checkpoint(folder)
