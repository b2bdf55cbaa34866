"""The release's runs and sweeps open, act the same, and go on as the release itself went on."""

import json
import warnings

import numpy as np
import pytest

import rlctl
from tests.release import readings
from tests.release.stored import RELEASE, differences, expected, names_in, unpack

pytestmark = pytest.mark.usefixtures("among_stored_files")

RUNS = names_in("runs")
# The release saved it in part, and acted with networks that it had not loaded.
PARTLY_SAVED = "own-agent-with-lists"


def assert_same_outcome(run, wanted):
    found = readings.outcome(run)
    # A later format may give these other names, so each only has to be there.
    for kind in ("weights", "buffers"):
        parts = wanted.pop(kind)
        lost = [n for n in parts if all(differences(x, parts[n]) for x in found[kind].values())]
        assert parts and not lost
    assert wanted.pop("settings").items() <= found["settings"].items()
    assert differences(found, wanted) == []


@pytest.mark.parametrize("name", [name for name in RUNS if name != PARTLY_SAVED])
def test_a_run_acts_the_same(name):
    assert differences(readings.acting(f"runs/{name}"), expected(f"runs/{name}")["acting"]) == []


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_as_it_did(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if name == PARTLY_SAVED else "error", rlctl.RlctlWarning)
        run = rlctl.resume(f"runs/{name}", 110, trust_code=True)
    assert_same_outcome(run, expected(f"runs/{name}")["resumed"])


@pytest.mark.parametrize("name", ["priorities", "ou-noise", "team", "udrl", "own-agent"])
def test_its_config_repeats_a_run(name):
    run = rlctl.train(config=f"runs/{name}/config.toml", steps=110)
    assert_same_outcome(run, expected(f"runs/{name}")["resumed"])


def test_a_half_finished_sweep_is_found_and_finished():
    sweep, wanted = readings.grid_sweep(seeds=2), expected("sweeps")
    assert (str(sweep.path), sweep.failures) == (wanted["path"], [])
    assert differences(readings.runs_of(sweep), wanted["grid"]) == []


def test_a_search_keeps_its_trials_and_adds_more():
    pytest.importorskip("optuna")
    found = readings.runs_of(readings.search_sweep(trials=2))
    assert len(found) == 2
    assert differences(found, expected("sweeps")["search"]) == []


# These are on Gymnasium's environments, whose episodes another processor may fail to replay.
@pytest.mark.filterwarnings("ignore:The episode under way")
@pytest.mark.parametrize("archive", sorted(RELEASE.glob("agents/*")), ids=lambda path: path.name)
def test_a_run_of_each_agent_acts_evaluates_and_is_extended(archive, tmp_path):
    run = tmp_path / "run"
    unpack(archive, run)
    wanted, policy = json.loads((run / "expected.json").read_bytes()), rlctl.load(run, "last")
    found = [policy.act(np.array(obs)) for obs in wanted["observations"]]
    np.testing.assert_allclose(found, wanted["actions"], atol=1e-5)
    assert rlctl.evaluate(run, 2).episodes == 2

    updates, extended = rlctl.resume(run).updates, rlctl.resume(run, 140)
    assert extended.steps == 140 and extended.updates > updates > 0
