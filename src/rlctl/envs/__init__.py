"""Building and stepping environments. Private."""

from rlctl.envs._atari import corrections_since
from rlctl.envs._district_world import district_baselines
from rlctl.envs._global_random import GlobalRandomKept
from rlctl.envs._open import open_source
from rlctl.envs._recipe import EnvRecipe
from rlctl.envs._source import Source
from rlctl.envs._streams import Driver, Episode, Seat
from rlctl.envs.citylearn import Outcome

__all__ = [
    "Driver",
    "EnvRecipe",
    "Episode",
    "GlobalRandomKept",
    "Outcome",
    "Seat",
    "Source",
    "corrections_since",
    "district_baselines",
    "open_source",
]
