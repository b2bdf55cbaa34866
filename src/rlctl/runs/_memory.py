"""Estimates a run's size, and refuses at the start what would run out of memory later."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from rlctl._core import memory_limit
from rlctl._errors import InputError
from rlctl._nested import leaves
from rlctl.envs import Seat
from rlctl.learning._observing import features_for
from rlctl.learning._recalling import is_recurrent
from rlctl.learning._roster import Roster
from rlctl.learning._settings import ReplaySettings
from rlctl.learning._state import BUFFERS
from rlctl.memories._histories import history_rows
from rlctl.networks._network import count_weights

# A weight has a gradient, two moments and a target, and recording copies them. A unit's value is
# kept for several passes. Both counts are on the low side, so that nothing that fits is refused.
_BYTES_FOR_EACH_WEIGHT = 32
_BYTES_FOR_EACH_UNIT = 24


def forward_work(settings: Any, seat: Seat) -> int:
    """The multiplications for one observation. Convolutions spend hundreds on each number."""
    shapes = features_for(settings, seat.observation_space, seat.treatments).shapes
    images = sum(300 * math.prod(shape) for shape in shapes if len(shape) == 3)
    return images + _hidden_weights(shapes, getattr(settings, "critic_hidden", settings.hidden))


def _hidden_weights(shapes: Sequence[tuple[int, ...]], hidden: Sequence[int]) -> int:
    """The weights of hidden layers over the features that are not images."""
    return count_weights([sum(shape[0] for shape in shapes if len(shape) == 1), *hidden])


def require_room_for_updates(settings: Any, seats: Mapping[str, Seat]) -> None:
    parts = [name for name in ("actor_hidden", "critic_hidden") if hasattr(settings, name)]
    weights = units = seen = 0
    for seat in seats.values():
        shapes = features_for(settings, seat.observation_space, seat.treatments).shapes
        units += sum(math.prod(shape) for shape in shapes) // 3  # inputs have no gradients
        seen += sum(math.prod(shape) for shape in shapes)
        for part in [] if settings.network else parts or ["hidden"]:
            hidden = getattr(settings, part)
            weights += _hidden_weights(shapes, hidden)
            units += sum(hidden)
    needed = weights * _BYTES_FOR_EACH_WEIGHT
    _require(needed, f"Networks of {weights:,} weights", "Choose smaller hidden layers.")
    needed += settings.batch_size * units * _BYTES_FOR_EACH_UNIT
    _require(needed, f"Updates on batches of {settings.batch_size:,}", "Lower batch_size.")
    if is_recurrent(settings):
        is_replayed, size = isinstance(settings, ReplaySettings), settings.memory_size * len(seats)
        rows = history_rows(settings, 1) if is_replayed else settings.batch_size
        needed += rows * (seen + 6 * size) * _BYTES_FOR_EACH_UNIT // 2
        advice = f"Lower {'sequence_length, ' * is_replayed}batch_size or memory_size."
        _require(needed, f"Updates on {rows:,} steps of sequences", advice)


def require_room_for_buffers(roster: Roster) -> None:
    """Each buffer checks its own size, but knows nothing of the others."""
    needed = sum(getattr(buffer, "nbytes", 0) for buffer in leaves(roster.state_dict(), BUFFERS))
    _require(needed, f"The buffers of {len(roster.agents)} agents", "Lower buffer_size.")


def _require(needed: int, what: str, advice: str) -> None:
    if needed > (limit := memory_limit()):
        raise InputError(
            f"{what} need at least {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )
