import json
import tarfile

import numpy as np
import pytest

import rlctl
from rlctl.runs._catalogue import AGENTS
from rlctl.runs._checkpoint import read_checkpoint
from tests.runs.make_stored_runs import STORED, actions_of


# Another processor's rounding may keep the episode under way from being replayed.
@pytest.mark.filterwarnings("ignore:The episode under way")
@pytest.mark.parametrize("agent", AGENTS)
def test_a_run_of_the_first_format_still_acts_evaluates_and_resumes(agent, tmp_path):
    with tarfile.open(STORED / "format-1" / f"{agent}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    found = actions_of(tmp_path, expected["observations"])
    np.testing.assert_allclose(found, expected["actions"], atol=1e-5)
    assert rlctl.evaluate(tmp_path, 2).episodes == 2

    updates = read_checkpoint(tmp_path / "last")["agents"][""]["updates"]
    run = rlctl.resume(tmp_path, 140)
    assert run.steps == 140 and run.updates > updates > 0
