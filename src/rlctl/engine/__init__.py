"""The recorded step: run a torch function once, then replay it without torch's overhead."""

from rlctl.engine._engine import record
from rlctl.engine._optimizer import Adam, blend, frozen_copy

__all__ = ["Adam", "blend", "frozen_copy", "record"]
