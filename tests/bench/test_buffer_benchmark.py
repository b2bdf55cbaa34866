import functools
import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from rlctl._errors import InputError
from rlctl.bench import _buffers
from rlctl.bench._buffer_contenders import numpy_buffer, rlctl_buffer
from rlctl.bench._buffer_numpy import NumpyReplay
from rlctl.bench._buffer_peers import PEERS
from rlctl.bench._buffer_workload import Workload
from rlctl_cli._benchmark import app

quickly = functools.partial(_buffers.benchmark_buffers, rounds=1, seconds_a_round=0)


@pytest.fixture(autouse=True)
def no_pauses_to_collect_garbage(monkeypatch):
    monkeypatch.setattr(_buffers.gc, "collect", lambda: 0)


def run(monkeypatch, *options):
    monkeypatch.setattr(_buffers, "benchmark_buffers", quickly)
    root = typer.Typer()
    root.add_typer(app, name="benchmark")
    small = "--no-peers", "--capacity", "400", "--batch-size", "8"
    result = CliRunner().invoke(root, ["benchmark", "buffers", *small, *options])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_json_is_one_object_with_every_operation(monkeypatch):
    report = json.loads(run(monkeypatch, "--json"))
    assert len({timing["operation"] for timing in report["timings"]}) == 9
    for timing in report["timings"]:
        assert list(timing["microseconds"]) == ["rlctl", "memory copy", "NumPy"]
        assert min(timing["microseconds"].values()) > 0


def test_the_tables_are_whole(monkeypatch):
    text = run(monkeypatch)
    assert "prioritized sample and update" in text
    assert "Bytes for each transition" in text
    assert "…" not in text


def test_a_broken_or_missing_peer_costs_only_a_note(monkeypatch):
    def broken(work):
        raise OSError("no extension")

    peers = {"A": ("numpy", numpy_buffer), "B": ("numpy", broken), "C": ("rlctl-absent", broken)}
    monkeypatch.setattr(_buffers, "PEERS", peers)
    report = quickly([200], [4])
    times = report.timings[0].microseconds
    assert report.timings[0].speedup == times["A"] / times["rlctl"]
    assert "B failed on uniform: OSError: no extension" in report.notes
    assert "pip install rlctl-absent" in report.notes[0]


@pytest.mark.parametrize("kind", ["uniform", "3-step", "images"])
def test_the_numpy_baseline_does_the_same_work(kind):
    work = Workload(kind, 400)
    baseline = NumpyReplay(work)
    for block in work.blocks(work.frames):
        baseline.extend(*block)
    batch = rlctl_buffer(work).sample(300, None)
    ours = batch.obs, batch.action, batch.reward, batch.next_obs, batch.discount
    for expected, actual in zip(baseline.gather(batch.id), ours, strict=True):
        assert np.allclose(actual, expected)


def test_a_peer_holds_the_same_transitions():
    pytest.importorskip("stable_baselines3")
    work = Workload("uniform", 400)
    batch = PEERS["SB3"][1](work).sample(50, None)
    steps = [work.rewards.tolist().index(reward) for reward in batch.rewards.ravel().tolist()]
    np.testing.assert_array_equal(batch.next_observations.numpy(), work.frames[1:][steps])


@pytest.mark.parametrize(("capacity", "batch_size"), [(0, 1), (10**12, 1), (200, 0), (200, 10**9)])
def test_sizes_out_of_range_are_refused(capacity, batch_size):
    with pytest.raises(InputError):
        quickly([capacity], [batch_size])
