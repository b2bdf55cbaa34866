import random

import pytest

from benchmarks import resume


@pytest.mark.parametrize("agent", ["dqn", "udrl"])
def test_a_run_that_is_killed_at_random_moments_ends_the_same(agent, tmp_path):
    settings = resume.settings_for(agent, steps=400)
    expected, seconds = resume.reference(tmp_path, settings)
    counts = resume.kill_often(tmp_path / "killed", settings, 4, seconds * 0.8, random.Random(1))
    assert counts["kills"] > 0
    assert resume.fingerprint(tmp_path / "killed") == expected
