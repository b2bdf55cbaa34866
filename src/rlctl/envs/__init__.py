"""Building and stepping environments. Private."""

from rlctl.envs._open import open_world
from rlctl.envs._source import EnvSource
from rlctl.envs._streams import Driver, Episode, Seat
from rlctl.envs._world import World

__all__ = ["Driver", "EnvSource", "Episode", "Seat", "World", "open_world"]
