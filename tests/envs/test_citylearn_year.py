"""What only a published data set can show: its own schema, its blank columns and its calendar."""

from pathlib import Path

import numpy as np
import pytest

from rlctl.envs import open_source
from tests.envs import test_citylearn
from tests.envs.test_citylearn import (
    assert_plays_as_citylearn,
    district,
    first_building,
    play_at_random,
)

YEAR = Path(__file__).parents[3] / "shared/data/citylearn/citylearn_challenge_2022_phase_1"

pytestmark = [
    test_citylearn.pytestmark,
    pytest.mark.skipif(not YEAR.is_dir(), reason="needs the CityLearn 2022 data set"),
]


def test_the_year_needs_no_trust_and_plays_as_in_citylearn():
    assert district(YEAR).code == []
    source, steps = play_at_random(YEAR)
    assert source.deterministic
    assert_plays_as_citylearn(YEAR, source, steps)


@pytest.mark.parametrize(("months", "hours"), [([12, 1], 62 * 24), ([7], 30 * 24 + 22)])
def test_months_choose_their_days_of_the_year(months, hours):
    source = open_source(district(YEAR, months=months, buildings="Building_1"), seed=0)
    played = first_building(source).energy_simulation.month[:-1]
    assert (len(played), set(played)) == (hours, set(np.ravel(months)))
