import json
import math
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import pytest

import rlctl
from rlctl.experiments._design import design
from rlctl.experiments._job import Job, Status
from rlctl.experiments._ranking import Candidate
from rlctl.experiments._search import Search
from rlctl.experiments._space import Range, Space
from rlctl.experiments._sweep import Sweeping
from rlctl.runs._result import Run
from tests.experiments.toys import PAYS, TINY

pytest.importorskip("optuna")
LR = Space({}, {"lr": Range(1e-6, 1.0, log=True)})
RANGES = {"lr": (1e-6, 1.0)}


def finished(folder, score, curve=()):
    folder.mkdir(exist_ok=True)
    rows = [{"event": "eval", "step": 10 * i, "return_mean": y} for i, y in enumerate(curve, 1)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    result = Run(Path(), 1, 1, 1.0, "eager", "cpu", score, 1, 1)
    return Status(Job("dqn", "env", 0, folder), "finished", result=result)


def test_proposals_close_in_on_the_best(tmp_path):
    search, trials, misses = Search(LR, 30, seed=0), [], []
    for _ in range(30):
        point = search.propose(trials)
        misses.append(abs(math.log10(point["lr"]) + 2))
        trials.append(Candidate("", point, [finished(tmp_path, -misses[-1])]))
    assert median(misses[15:]) < 1.1  # 1.5 for points drawn at random


def test_with_a_core_for_each_trial_half_wait_for_results(tmp_path):
    sweeping = Sweeping(
        design({}, {"agent": "dqn", "env": PAYS}, 1, {}, RANGES, 30), tmp_path, None
    )
    sweeping.begin(SimpleNamespace(cores=64))
    search = Search(LR, 30, seed=0)
    sweeping._add_trials(search)
    assert len(sweeping.candidates) == 15
    for trial in sweeping.candidates[:10]:
        assert len(sweeping.candidates) == 15
        trial.runs = [finished(tmp_path, -abs(math.log10(trial.point["lr"]) + 2))]
        sweeping._add_trials(search)
    assert len(sweeping.candidates) == 30


def test_no_point_is_proposed_twice():
    search, trials = Search(Space({"hidden": [[8], [8, 8]]}, {}), 5, seed=0), []
    while point := search.propose(trials):
        trials.append(Candidate("", point))
    assert sorted(trial.point["hidden"] for trial in trials) == [[8], [8, 8]]


@pytest.mark.parametrize(
    ("runs", "is_hopeless"),
    [
        ([(0.5, 0)], True),
        ([(0.25, -9)], False),  # too early to tell
        ([(0.5, 12)], False),  # below their final returns, but level with them at this step
        ([(0.5, 0), (0, None)], False),  # one seed of two
        ([(0.5, 0), (0.5, 20)], False),
        ([(0.5, 0), (0.75, 20)], True),
    ],
)
def test_what_counts_as_hopeless(tmp_path, runs, is_hopeless):
    curves = [[0, 10 + i, 50, 100] for i in range(4)]
    peers = [Candidate("", {}, [finished(tmp_path / str(c), 100, c)]) for c in curves]
    job = Job("dqn", "env", 0, tmp_path)
    trial = Candidate("", {}, [Status(job, "running", at, at, best) for at, best in runs])
    assert Search(LR, 9, seed=0).is_hopeless(trial, peers) is is_hopeless
    assert not Search(LR, 9, seed=0).is_hopeless(trial, peers[:3])


def test_a_search_stops_the_hopeless_and_goes_on_where_it_ended(tmp_path):
    ask = {"seeds": 1, "workers": 1, "out": tmp_path, "ranges": {"env_args.pay": (1.0, 2.0)}}
    ask |= TINY | {"env_args": {"pause": 0.002}}
    first = rlctl.sweep("dqn", PAYS, trials=4, **ask)
    stored = json.loads((tmp_path / "sweep.json").read_text())
    stored["trials"].append({"settings": {"env_args.pay": 1.0}, "stopped": False})
    (tmp_path / "sweep.json").write_text(json.dumps(stored))

    for _ in range(2):
        result = rlctl.sweep("dqn", PAYS, trials=5, **ask)
        assert result.ranking[:4] == first.ranking
        assert [(e["state"], e["score"]) for e in result.ranking[4:]] == [("stopped", None)]
    assert result.best["env_args"]["pay"] == max(e["score"] for e in first.ranking)
