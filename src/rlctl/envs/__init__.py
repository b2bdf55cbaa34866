"""Building and stepping environments. Private."""

from rlctl.envs._atari import corrections_since
from rlctl.envs._global_random import GlobalRandomKept
from rlctl.envs._open import borrow_source, open_source
from rlctl.envs._recipe import EnvRecipe
from rlctl.envs._source import Episode, Seat, Source, Step
from rlctl.envs.citylearn import Outcome
