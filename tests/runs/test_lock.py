import errno
import fcntl
import multiprocessing
import os
import time

import pytest

import rlctl
from rlctl.runs._folder import RunFolder
from tests.training.short_runs import train


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP])
def test_a_file_system_without_locks_gets_a_warning(number, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    (tmp_path / ".lock").write_text("4711\nanother-host\n")  # a marker, left by a kill
    with pytest.warns(rlctl.RlctlWarning, match="no locks"):
        assert train(tmp_path).steps == 120


def test_a_child_of_a_killed_writer_does_not_hold_the_lock(tmp_path):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def child():
        theirs.send(os.getpid())
        time.sleep(60)

    def writer():
        with RunFolder(tmp_path).locked():
            context.Process(target=child).start()
            time.sleep(60)

    process = context.Process(target=writer)
    process.start()
    orphan = ours.recv()
    try:
        with pytest.raises(rlctl.InputError, match="Another"), RunFolder(tmp_path).locked():
            pass
        process.kill()
        process.join()
        with RunFolder(tmp_path).locked():
            pass
    finally:
        process.kill()
        os.kill(orphan, 9)


def test_a_lock_that_is_a_link_makes_no_file_elsewhere(tmp_path):
    (tmp_path / ".lock").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(rlctl.InputError, match="Cannot write"), RunFolder(tmp_path).locked():
        pass
    assert not (tmp_path / "elsewhere").exists()
