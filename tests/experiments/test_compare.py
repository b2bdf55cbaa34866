# ruff: noqa: F811 (the fixture is imported)
import json
import math
import re
import subprocess
import sys

import numpy as np
import pytest
import tomli_w

import rlctl
from rlctl.experiments import _improvement as improvement
from rlctl.experiments._compare import _pair
from rlctl.experiments._statistics import interquartile_mean
from rlctl.runs._result import Run, write_result
from tests.cli.in_process import shell  # noqa: F401
from tests.release.stored import RELEASE, unpack


def write(folder, score=None, result=None, evaluations=(), **settings):
    """A run of 100 steps. With no score, it has no result."""
    folder.mkdir(parents=True)
    settings = {"agent": "dqn", "env": "Toy-v0", "steps": 100, "seed": 0} | settings
    (folder / "rlctl.json").write_text('{"format": 1}')
    (folder / "config.toml").write_text(tomli_w.dumps(settings))
    rows = [json.dumps({"event": "eval", "seconds": 1, **row}) + "\n" for row in evaluations]
    (folder / "metrics.jsonl").write_text("".join(rows))
    if score is not None:
        fields = {"episodes": 20, "best_by": settings.get("best_by", "return")} | (result or {})
        write_result(Run(folder, 100, 9, 2.0, "native", "cpu", score, best_step=50, **fields))
    return folder


def seeds(folder, scores, **settings):
    for seed, score in enumerate(scores):
        write(folder / str(seed), score, seed=seed, **settings)


def contest(*runs, **options):
    (found,) = rlctl.compare(*runs, **options).environments
    return found


def test_groups_are_ranked_by_their_interquartile_mean(tmp_path):
    seeds(tmp_path / "a", [1, 2, 4, 1000], lr=0.1, gamma=0.9)
    seeds(tmp_path / "b", [2, 5, 7, 8], lr=0.2, gamma=0.9)
    found = contest(tmp_path / "a", [tmp_path / "b"])
    best, other = found.groups
    assert (best.settings, best.score, best.seeds, best.seconds) == (
        {"lr": 0.2},
        6,
        [0, 1, 2, 3],
        2,
    )
    assert (other.label, other.score) == ("lr=0.1", 3) and best.interval[0] < 6 < best.interval[1]
    (pair,) = found.pairs  # 2 wins once and ties once, and the others win three times each
    assert (pair.probability, pair.verdict) == (10.5 / 16, "unclear")


def test_as_many_seeds_as_it_asks_for_can_tell(tmp_path):
    for groups in (2, 5):
        for lr in range(groups):
            seeds(tmp_path / f"few{groups}/{lr}", [100 * lr + n for n in range(3)], lr=lr)
        verdict = contest(tmp_path / f"few{groups}").verdict
        assert verdict.startswith("Too few seeds")
        needed = int(re.search(r"--seeds (\d+)", verdict)[1])
        for lr in range(groups):
            seeds(tmp_path / f"more{groups}/{lr}", [100 * lr + n for n in range(needed)], lr=lr)
        assert contest(tmp_path / f"more{groups}").verdict.startswith("A is better than B")


DRAWS = {
    "normal": lambda generator, size: generator.normal(size=size),
    "solved or not": lambda generator, size: 500.0 * (generator.random(size) < 0.7),
    "heavy tails": lambda generator, size: generator.standard_cauchy(size),
}


def share_declared(sizes, draw, shift=0.0, trials=400):
    generator, level, declared = np.random.default_rng(0), improvement.level_among(len(sizes)), 0
    for _ in range(trials):
        groups = [draw(generator, n) + shift * place for place, n in enumerate(sizes)]
        first, *others = sorted(groups, key=lambda scores: -interquartile_mean(scores))
        declared += any(_pair("B", first, other, level).verdict == "better" for other in others)
    return declared / trials


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(
    "sizes", [(1, 60), (2, 2), (3, 3), (4, 4), (3, 12), (5, 5), (10, 10), (60, 60), (7,) * 6]
)
def test_equal_settings_are_rarely_declared_different(sizes, draw):
    assert share_declared(sizes, DRAWS[draw]) < 0.05 + 2 * math.sqrt(0.05 * 0.95 / 400)


def test_a_large_difference_is_usually_found():
    assert share_declared((5, 5), DRAWS["normal"], shift=2.5) > 0.8


@pytest.mark.parametrize("sizes", [(4, 7), (20, 20), (70, 80)])
def test_p_values_are_scipys(sizes):
    stats = pytest.importorskip("scipy.stats")
    ours, theirs = (np.random.default_rng(n).normal(n / 30, size=n) for n in sizes)
    expected = stats.mannwhitneyu(ours, theirs, method="exact" if sizes[0] < 50 else "asymptotic")
    assert improvement.p_value(ours, theirs) == pytest.approx(expected.pvalue, rel=1e-3)


def test_a_seed_counts_once(tmp_path):
    write(tmp_path / "a", evaluations=[{"step": 50, "return_mean": 9}])
    for name in "bcde":
        write(tmp_path / name, 5, log_every=ord(name))
    found = contest(tmp_path, tmp_path / "b")
    assert found.groups[0].scores == [5] and found.groups[0].interval is None
    assert "not two seeds" in found.notes[0]


def test_a_shared_best_by_decides_and_by_overrides(tmp_path):
    for name, total, cost in (("a", 9, 5), ("b", 1, 2)):
        write(tmp_path / name, total, {"info": {"cost": cost}}, best_by="-cost", lr=total)
    assert [group.score for group in contest(tmp_path).groups] == [2, 5]
    assert "by cost (lower is better)" in str(rlctl.compare(tmp_path))
    assert [group.score for group in contest(tmp_path, by="cost").groups] == [5, 2]
    write(tmp_path / "c", 4)
    assert [group.score for group in contest(tmp_path).groups] == [9, 4, 1]
    assert "with no cost" in contest(tmp_path, by="-cost").notes[-1]


def test_runs_with_no_result_use_the_evaluation_that_chose_best(tmp_path):
    rows = [{"step": s, "return_mean": s, "info": {"cost": c}} for s, c in ((50, 1), (100, 3))]
    write(tmp_path / "old", evaluations=rows, lr=1)
    write(tmp_path / "going", evaluations=rows, lr=2, steps=500, best_by="-cost")
    write(tmp_path / "extended", 7, evaluations=[{"step": 150, "return_mean": 8}], steps=900)
    write(tmp_path / "early", 6, steps=900, lr=3)
    found = contest(tmp_path)
    assert [(group.score, *group.bases) for group in found.groups] == [
        *((100, "optimistic"), (50, "unfinished"), (8, "unfinished"), (6, "fresh"))
    ]
    assert "optimistic: 1 run of A" in found.notes[0] and "Unfinished" in found.notes[1]


def test_runs_with_no_score_are_left_out(tmp_path, shell):
    write(tmp_path / "nan", math.nan, seed=1)
    write(tmp_path / "new", seed=2)
    assert shell("rlctl compare .").status == 2
    write(tmp_path / "fine", 3.0)
    status, out, _ = shell("rlctl compare . --json")
    (found,) = json.loads(out, parse_constant=pytest.fail)["environments"]
    assert status == 0 and found["groups"][0]["seeds"] == [0] and "nan and new" in found["notes"][0]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"env_args": {"g": 2}}, "env_args.g"),
        ({"eval_env_args": {"g": 2}}, "env_args.g"),
        ({"wrappers": ["ClipReward"]}, "wrappers"),
        ({"env_args": {"g": 2}, "eval_env_args": {"g": 1}}, None),
    ],
)
def test_it_says_when_returns_may_not_compare(settings, named, tmp_path):
    usual = {"env_args": {"g": 1}, "wrappers": []}
    seeds(tmp_path / "a", [1, 2, 3, 4], **usual)
    seeds(tmp_path / "b", [5, 6, 7, 8], **usual | settings)
    found = contest(tmp_path)
    assert ("not scored alike" in found.verdict) == bool(named) == bool(found.notes)
    assert not named or f"different {named}" in found.notes[0]


def test_each_environment_has_a_table(tmp_path):
    write(tmp_path / "a", 1, env="One-v0")
    write(tmp_path / "b", 2, env="Two-v0")
    found = rlctl.compare(tmp_path)
    assert [each.env for each in found.environments] == ["One-v0", "Two-v0"]
    assert "different environments" in found.notes[0]


def test_the_command_fits_80_columns_and_keeps_text_as_text(tmp_path, shell, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = {"info": {"[red]cost": 12345.0}, "warnings": ["It is [/]still improving."]}
    for lr in range(30):
        seeds(tmp_path / str(lr), [-1e6, -lr], result=result, lr=lr, hidden=[lr + 200] * 9)
    status, out, _ = shell("rlctl compare . --by -[red]cost")
    assert status == 0 and max(map(len, out.splitlines())) <= 80
    assert "by [red]cost (lower" in out and "[/]still" in out and "10 more" in out


@pytest.mark.parametrize("words", ["nowhere", "a --by cots", "a --by -"])
def test_bad_input(words, tmp_path, shell):
    write(tmp_path / "a", 1, {"info": {"cost": 1}})
    status, out, err = shell(f"rlctl compare {words}")
    assert (status, out) == (2, "") and err.startswith("Error: ")


def test_the_releases_runs_compare_without_torch_or_their_code(tmp_path):
    unpack(RELEASE / "stored.tar.xz", tmp_path)
    line = [sys.executable, "-X", "importtime", "-m", "rlctl_cli", "compare", "runs"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "user_code:Drift" in done.stdout and "Unfinished" in done.stdout
    assert not re.search(r" (torch|gymnasium|user_code)\n", done.stderr)
