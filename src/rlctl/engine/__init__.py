"""The recorded step: run a torch function once, then replay it without torch's overhead."""

from rlctl.engine._optimizer import Adam, blend, frozen_copy
from rlctl.engine._recorded import record

__all__ = ["Adam", "blend", "frozen_copy", "record"]
