import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import rlctl
from rlctl.experiments._dask import DaskPool
from rlctl.experiments._job import Job
from rlctl.experiments._scheduler import Scheduler
from tests.experiments import cluster, toys
from tests.experiments.toys import PAYS, TINY

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """The scheduler's address, the first worker, and a function that starts another."""
    with ExitStack() as stack:

        def start(*address):
            folder = tmp_path_factory.mktemp("dask")
            command = [sys.executable, cluster.__file__, folder, *address]
            node = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder)
            stack.enter_context(node)
            stack.callback(node.kill)
            return node

        address = start().stdout.readline().strip()
        worker = start(address)
        assert worker.stdout.readline().startswith("tcp://127.0.0.1:")
        yield address, worker, lambda: start(address)


def weights(run):
    (file,) = Path(run, "best").glob("*.safetensors")
    return file.read_bytes()


def test_runs_come_back_whole_and_equal_single_runs(nodes, tmp_path):
    result = rlctl.sweep("dqn", "CartPole-v1", seeds=2, scheduler=nodes[0], out=tmp_path, **TINY)
    for run in result.ranking[0]["runs"]:
        out = tmp_path / str(run["seed"])
        single = rlctl.train("dqn", "CartPole-v1", seed=run["seed"], out=out, **TINY)
        assert run["return_mean"] == single.return_mean
        assert weights(run["run"]) == weights(single)
        assert rlctl.evaluate(run["run"], 2).returns == rlctl.evaluate(single, 2).returns


def test_a_cancelled_job_frees_its_worker_and_a_users_file_travels(nodes, tmp_path):
    file = Path(shutil.copy(toys.__file__, tmp_path / "only_here.py"))
    endless = Job("dqn", PAYS, 0, tmp_path / "a", TINY | {"steps": 10**9})
    with closing(DaskPool(nodes[0], None)) as pool:
        scheduler = Scheduler(pool)
        (first,) = scheduler.add([endless])
        deadline = time.monotonic() + 60
        while first.state == "waiting" and time.monotonic() < deadline:
            scheduler.advance()
        (second,) = scheduler.add([Job("dqn", f"{file}:Debt", 0, tmp_path / "b", TINY)])
        scheduler.advance()
        file.write_text("raise SystemExit('the worker read the original')")
        scheduler.cancel(first)
        while scheduler.unfinished and time.monotonic() < deadline:
            scheduler.advance()
    assert (first.state, second.state) == ("cancelled", "finished")
    assert second.result.return_mean == -4000
    assert str(file) in (tmp_path / "b/config.toml").read_text()


def test_a_failure_comes_back_with_its_traceback(nodes, tmp_path):
    (tmp_path / "fuse").touch()
    ask = TINY | {"env_args": {"fault": "raise", "fuse": tmp_path / "fuse"}, "out": tmp_path}
    with pytest.warns(rlctl.RlctlWarning, match="fuse blew"):
        result = rlctl.sweep("dqn", PAYS, seeds=1, scheduler=nodes[0], **ask)
    assert "Traceback" in Path(result.failures[0]["run"], "output.log").read_text()
    assert rlctl.sweep("dqn", PAYS, seeds=1, **ask).ranking[0]["score"] == 1


@pytest.mark.parametrize("victim", ["job", "worker"])
def test_a_lost_job_runs_again(nodes, tmp_path, victim):
    address, worker, start_another = nodes
    fuse = tmp_path / "fuse"
    fuse.write_text(str(worker.pid) if victim == "worker" else "")
    settings = TINY | {"env_args": {"fault": "kill", "fuse": str(fuse), "pause": 0.002}}
    with closing(DaskPool(address, None)) as pool:
        scheduler = Scheduler(pool)
        (status,) = scheduler.add([Job("dqn", PAYS, 0, tmp_path / "run", settings)])
        scheduler.advance()
        if victim == "worker":
            assert worker.wait(60) == -9
            start_another()
        deadline = time.monotonic() + 60
        while scheduler.unfinished and time.monotonic() < deadline:
            scheduler.advance()
    assert status.result.return_mean == 1 and not fuse.exists()
