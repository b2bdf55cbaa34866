import errno
import os
import resource
import signal
from contextlib import contextmanager

import pytest

import rlctl
from rlctl import InputError, RunError
from rlctl.runs import _memory
from rlctl.runs._checkpoint import read_checkpoint
from rlctl.training._starting import reopened, started
from tests.envs.toys import Relay
from tests.training.short_runs import assert_same, short, signal_at, stopped, train
from tests.training.toys import Breaking, Overflowing, Walk


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env_args": {"fault": "reward"}}, "At step 70, the reward"),
        ({"env_args": {"fault": "observation"}}, "At step 70, the observation"),
        ({"env_args": {"fault": "huge"}}, "At step 70, the reward is 1e.300, too large"),
        ({"agent": Overflowing}, r"At step 80, q\..*weight is not finite"),
    ],
)
def test_a_value_that_is_not_finite_stops_the_run_and_spares_the_checkpoint(
    changes, message, tmp_path
):
    with pytest.raises(RunError, match=message):
        train(tmp_path, env=Breaking, checkpoint_every=20, **changes)
    last = read_checkpoint(tmp_path / "last")
    assert last["step"] == 60
    assert all(weight.isfinite().all() for weight in last["agents"][""]["q"].values())


def test_a_loss_that_diverges_is_named(tmp_path):
    with pytest.raises(RunError, match=r"At step \d+, (loss|q) is (nan|-?inf)"):
        train(tmp_path, lr=1e30)


@pytest.mark.parametrize("workers", [False, True])
def test_after_an_error_in_the_environment_the_run_goes_on_as_if_there_were_none(workers, tmp_path):
    settings = {"env": Breaking, "checkpoint_every": 20, "workers": workers}
    with pytest.raises(KeyError, match="lost the valve"):
        train(tmp_path / "broken", env_args={"fault": "error"}, **settings)
    rlctl.resume(tmp_path / "broken", env=Breaking, env_args={"fault": ""})
    train(tmp_path / "straight", **settings)
    assert_same(tmp_path / "broken", tmp_path / "straight")


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return train(tmp_path_factory.mktemp("straight")).path


@contextmanager
def no_file_beyond(size):
    """Writes fail partway, as on a full disk. Python ignores the signal that comes with that."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("place", ["metrics.jsonl", "best", "last"])
def test_a_full_disk_is_named_and_loses_nothing(place, straight, tmp_path):
    run = stopped(tmp_path, 24)
    rows = (run / "metrics.jsonl").stat().st_size
    best = max(file.stat().st_size for file in (straight / "best").iterdir())
    room = {"metrics.jsonl": rows + 10, "best": rows + 1000, "last": 2 * best}[place]
    with (
        reopened(run, {}, trust_code=True) as training,
        pytest.raises(RunError, match=f"Cannot write .*{place}: {os.strerror(errno.EFBIG)}"),
        no_file_beyond(room),
    ):
        training.run()
    assert read_checkpoint(run / "last")["step"] == 24
    rlctl.resume(run, env=Walk)
    assert_same(run, straight)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_save_lets_it_finish(number, straight, tmp_path, monkeypatch):
    fsync, handler = os.fsync, signal.getsignal(number)

    def signalling(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        signal.raise_signal(number)

    with started([short(checkpoint_every=30)], tmp_path) as training:
        monkeypatch.setattr(os, "fsync", signalling)
        with pytest.raises(KeyboardInterrupt) as stop:
            training.run()
    assert (stop.value.step, stop.value.signal) == (30, number)
    assert signal.getsignal(number) == handler
    rlctl.resume(tmp_path, env=Walk)
    assert_same(tmp_path, straight)


def test_a_second_ctrl_c_during_a_save_leaves_the_earlier_checkpoint(tmp_path, monkeypatch):
    stopped(tmp_path, 30)
    with reopened(tmp_path, {}, trust_code=True) as training:
        signal_at(training, 35)
        monkeypatch.setattr(os, "replace", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            training.run()
    assert read_checkpoint(tmp_path / "last")["step"] == 30


def test_a_folder_that_holds_a_run_is_not_overwritten(straight):
    before = {file: file.read_bytes() for file in straight.rglob("*") if file.is_file()}
    with pytest.raises(InputError, match="already holds a run"):
        train(straight, seed=1)
    assert {file: file.read_bytes() for file in before} == before


def test_a_run_has_one_writer(tmp_path):
    with started([short()], tmp_path), pytest.raises(InputError, match="Another process"):
        rlctl.resume(tmp_path, env=Walk)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden": [10**6, 10**6]}, "Choose smaller hidden layers"),
        ({"hidden": [8000] * 3}, "Networks of 128,016,000 weights need"),
        ({"hidden": [512, 512], "batch_size": 10**6}, "Lower batch_size"),
        ({"batch_size": 10**9}, "batch_size must be at most"),
        ({"buffer_size": 10**13}, "buffer_size"),
        ({"env": Relay, "action_bins": 3, "buffer_size": 10**7}, "The buffers of 4 agents"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_at_once(changes, message, tmp_path, monkeypatch):
    monkeypatch.setattr(_memory, "memory_limit", lambda: 500e6)
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", **changes)
    assert not (tmp_path / "run").exists()
