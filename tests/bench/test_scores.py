import pytest

from rlctl import InputError
from rlctl.bench._score_tables import preset_rows
from rlctl.bench._scores import Score, benchmark_scores
from rlctl.bench._suites import Row, chosen_rows
from rlctl.settings._catalogue import AGENTS
from rlctl.settings._config import resolve
from rlctl.settings._presets import presets_of


def test_suites():
    quick, full, defaults = (chosen_rows([name]) for name in ("quick", "full", "defaults"))
    assert quick.keys() < full.keys()
    assert all(row.settings["preset"] is False for row in defaults.values())
    assert all(row.env in presets_of(row.agent) or "MinAtar" in row.env for row in full.values())
    with pytest.raises(InputError, match="Did you mean quick"):
        chosen_rows(["quik"])


@pytest.mark.parametrize("agent", AGENTS)
def test_every_preset_is_valid(agent):
    for name in presets_of(agent):
        assert resolve([{"agent": agent, "preset": name}]).preset_name == name


def test_a_failed_seed_is_shown_and_counts_as_the_lowest():
    score = Score("row", "dqn", "Env-v0", "", [3.0, None, 5.0], 10, 1.0, ["it broke"])
    assert preset_rows([score])[1][2:4] == ["3.0", "3.0 failed 5.0"]


def test_a_row_is_trained_and_scored(tmp_path):
    row = Row("dqn", "CartPole-v1", {"steps": 50, "eval_every": 0}, seeds=2)
    (score,) = benchmark_scores({"tiny": row}, tmp_path, workers=1)
    assert (score.steps, score.errors, score.seeds, score.scaled) == (50, [], [1, 2], [])
    assert score.median == sum(score.returns) / 2 >= 8
