"""The last few observations, for acting."""

from typing import Any

from gymnasium import Space

from rlctl import _core
from rlctl.buffers._fields import MAX_FRAMES, describe, whole_number
from rlctl.buffers._stored import Stored, read_only


class FrameStack(Stored, kind="FrameStack"):
    """The last `k` observations, oldest first, exactly as a buffer with `frame_stack=k` gives them.

    Each array of a stack has shape (k, ...). It is new, unless `out` supplies one to fill.
    """

    observation_space: Space[Any] = read_only("observation_space")
    k: int = read_only("k")

    _native: _core.FrameStack

    def __init__(self, observation_space: Space[Any], k: int) -> None:
        k = whole_number("k", k, 1, MAX_FRAMES)
        self._settings = {"observation_space": observation_space, "k": k}
        self._native = _core.FrameStack(describe(observation_space), k)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.observation_space}, {self.k})"

    def reset(self, obs: Any, *, out: Any = None) -> Any:
        """Start an episode. Returns the stack: `obs`, `k` times."""
        return self._native.push(obs, True, out)

    def push(self, obs: Any, *, out: Any = None) -> Any:
        """Drop the oldest frame and append `obs`. Returns the stack."""
        return self._native.push(obs, False, out)
