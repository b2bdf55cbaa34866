# ruff: noqa: F811 (the fixture is imported)
import importlib
import json
import tomllib
from pathlib import Path

import gymnasium
import pytest

from rlctl.bench import _suites
from rlctl.bench._score_tables import group_rows, task_rows
from rlctl.bench._scores import Score, groups
from rlctl.bench._suites import chosen_rows
from rlctl.settings._config import resolve
from tests.cli.in_process import shell  # noqa: F401
from tests.package.test_extras import PROJECT

GROUND = chosen_rows(["defaults"])
QUICK = "--set steps=40 --set eval_every=0 --set eval_episodes=1 --set final_episodes=2 --workers 1"


def score(returns, held_out=False, random=10, good=20):
    seeds = list(range(1, len(returns) + 1))
    return Score("task", "dqn", "Env-v0", "", returns, 5, 2.0, [], seeds, random, good, held_out)


def test_a_third_of_the_tasks_are_held_out_and_share_no_environment_with_the_rest():
    tuning, held_out = chosen_rows(["tuning"]), chosen_rows(["held-out"])
    assert tuning | held_out == GROUND
    assert 3 * len(held_out) >= len(GROUND) >= 14
    tuned_on = {row.env for row in (tuning | chosen_rows(["full"])).values()}
    assert not tuned_on & {row.env for row in held_out.values()}


def test_no_task_hides_a_row_of_presets():
    rows = [*_suites._read("scores.toml"), *_suites._read("long.toml")]
    assert len(chosen_rows(["full", "long"])) == len(rows)


@pytest.mark.parametrize("name", GROUND)
def test_a_task_is_valid_and_its_scale_has_a_source(name):
    row = GROUND[name]
    assert not resolve([{"agent": row.agent, **row.settings}]).preset_name
    assert row.random < row.good
    assert not row.extra or row.extra in PROJECT["optional-dependencies"]
    if row.source == "Gymnasium's threshold":
        if row.env not in gymnasium.registry:
            pytest.skip("needs a later Gymnasium")
        assert row.good == gymnasium.spec(row.env).reward_threshold
    else:
        assert row.source.startswith(("A rule: ", "The preset, in the row "))


@pytest.mark.parametrize(
    ("name", "episodes"),
    [
        ("dqn-cartpole-plain", 200),
        ("action-q-blackjack", 2000),
        ("sac-stock", 50),
        ("sac-battery", 50),
        ("dqn-admission", 50),
        ("dqn-lava-gap", 30),
    ],
)
def test_the_stated_ends_of_a_scale_are_what_is_measured(name, episodes, monkeypatch):
    row = GROUND[name]
    if not row.is_installed:
        pytest.skip(f"needs {row.extra}")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    found = importlib.import_module("references").measure(name, row, episodes)
    assert ("good" in found) == row.source.startswith("A rule")
    for end, returns in found.items():
        error = returns.std(ddof=1) / episodes**0.5
        assert getattr(row, end) == pytest.approx(returns.mean(), abs=3.5 * error)


def test_scores_run_from_random_to_good_in_any_units():
    assert score([10, 20, 25, 5, None]).scaled == [0, 1, 1.5, -0.5, 0]
    assert score([-300_000], random=-900_000, good=-100_000).scaled == [0.75]
    assert task_rows([score([18, None, 15])])[1][2:6] == ["0.50", "0.00", "2.0", "18.0 failed 15.0"]


def test_the_groups_are_summed_up_apart():
    tasks = [score([20, 19]), score([18, 12]), score([16, 14]), score([110, None])]
    preset = score([5, 5], random=None, good=None)
    tuning, held_out = groups([*tasks, preset, score([13, 13], held_out=True)])
    # Of 0, 0.2, 0.4, 0.6, 0.8, 0.9, 1 and 10, the middle four. Seed 2 has 0, 0.2, 0.4 and 0.9.
    assert tuning.score == pytest.approx(0.675)
    assert (tuning.worst_seed, tuning.worst_score) == (2, pytest.approx(0.3))
    assert (tuning.tasks, tuning.failed, tuning.train_seconds) == (4, 1, 8)
    assert 0.3 <= tuning.interval[0] < tuning.score < tuning.interval[1] <= 0.9 + 1e-9
    shown = ["held-out", "1", "0.30", "0.30 to 0.30", "0.30 (seed 1)", "2.0", "0"]
    assert group_rows([held_out])[1] == shown


def test_one_seed_has_no_interval():
    assert groups([score([15]), score([20])])[0].interval is None


def test_a_candidate_is_tried_on_the_chosen_tasks_and_seeds(shell):
    line = (
        "rlctl benchmark scores sac-stock sac-battery dqn-admission --agent sac --set n_step=7 "
        f"--first-seed 101 --seeds 1 --out kept {QUICK}"
    )
    printed = json.loads(shell(f"{line} --json").out)
    assert [(each["name"], each["seeds"]) for each in printed["scores"]] == [
        ("sac-stock", [101]),
        ("sac-battery", [101]),
    ]
    stored = tomllib.loads(Path("kept/sac-stock/seed-101/config.toml").read_text("utf-8"))
    assert (stored["n_step"], stored["preset"], stored["steps"]) == (7, False, 40)
    stock, row = printed["scores"][0], GROUND["sac-stock"]
    scaled = (stock["returns"][0] - row.random) / (row.good - row.random)
    assert [group["name"] for group in printed["groups"]] == ["tuning", "held-out"]
    assert printed["groups"][0]["score"] == stock["scaled"][0] == pytest.approx(scaled)

    tables = shell(line).out
    assert tables.index("sac-stock") < tables.index("held out") < tables.index("sac-battery")
    assert f"{scaled:z.2f} (seed 101)" in tables


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "dqn-taxi sac-stock --set dueling=false",
            "setting of sac. Run the others with: --agent dqn",
        ),
        ("dqn-taxi --set n_stp=2", "Did you mean n_step?"),
        ("dqn-taxi --set seed=3", "--first-seed"),
        ("dqn-taxi --set env_args.is_rainy=true", "its own env_args"),
        ("dqn-taxi --set final_episodes=0", "cannot be 0"),
        ("held-out --agent udrl", "None of these rows trains udrl"),
    ],
)
def test_what_cannot_be_tried_is_refused_before_any_run(shell, words, message):
    result = shell(f"rlctl benchmark scores {words} --out kept")
    assert result.status == 2
    assert message in " ".join(result.err.split())
    assert not Path("kept").exists()


def test_a_task_that_lacks_its_package_says_how_to_install_it(shell, monkeypatch):
    monkeypatch.setitem(_suites._MODULES, "highway", "not_installed")
    rows = {name: GROUND[name] for name in ("dqn-highway", "dqn-admission")}
    monkeypatch.setattr(_suites, "all_rows", lambda: rows)
    for names in "dqn-highway dqn-admission", "held-out":
        refused = shell(f"rlctl benchmark scores {names}")
        assert (refused.status, '"rlctl[highway]"' in refused.err) == (2, True)

    result = shell(f"rlctl benchmark scores defaults --seeds 1 {QUICK} --json")
    printed = json.loads(result.out)
    assert (result.status, '"rlctl[highway]"' in result.err) == (0, True)
    assert [each["name"] for each in printed["scores"]] == ["dqn-admission"]
    assert printed["left_out"] == ["dqn-highway"]
