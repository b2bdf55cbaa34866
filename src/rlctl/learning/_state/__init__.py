"""Saving and restoring whatever an agent keeps in its attributes."""

from rlctl.learning._state._keeper import Keeper
from rlctl.learning._state._kinds import BUFFERS
from rlctl.learning._state._nodes import LAYOUT, MisfitError, is_tagged, require_keys, root_of
from rlctl.learning._state._reads import Reads, span
from rlctl.learning._state._weights import Part, held_by, networks_of
