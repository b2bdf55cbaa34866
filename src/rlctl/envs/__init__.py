"""Building and stepping environments. Private."""

from rlctl.envs._atari import corrections_since
from rlctl.envs._district_world import district_baselines
from rlctl.envs._global_random import GlobalRandomKept
from rlctl.envs._open import open_world
from rlctl.envs._source import EnvSource
from rlctl.envs._streams import Driver, Episode, Seat
from rlctl.envs._world import World
from rlctl.envs.citylearn import Outcome

__all__ = [
    "Driver",
    "EnvSource",
    "Episode",
    "GlobalRandomKept",
    "Outcome",
    "Seat",
    "World",
    "corrections_since",
    "district_baselines",
    "open_world",
]
