"""The state of a recurrent policy: its layer's memory, and its last action."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlctl._declaring import Added, setting
from rlctl.acting._distribution import outputs_for
from rlctl.acting._parts import Actions
from rlctl.acting._runner import STATE, State
from rlctl.envs import Step

_LONGEST_CODE = 32
_KEPT = ("make_agent",)


@dataclass(frozen=True)
class RecurrentSettings:
    """The settings of an agent that can remember."""

    recurrent: bool = setting(
        False, "Carry a learned memory through each episode", as_before=Added(False, _KEPT)
    )
    memory_size: int = setting(
        64, "The numbers in it", low=1, high=4096, as_before=Added(64, _KEPT)
    )
    sequence_length: int = setting(
        128, "The most steps that a gradient goes back", low=1, high=2**16, as_before=Added(128)
    )


class ActionCode(nn.Module):
    """An action as a state has it: flags for its choices, its amounts, and a 1.

    The 1 tells a later step from an episode's first. Many choices have random codes, and not flags.
    """

    codes: Tensor

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self._count, self._amounts = count, amounts = outputs_for(actions)
        codes = np.eye(min(count, _LONGEST_CODE), dtype=np.float32)
        if count > _LONGEST_CODE:  # NumPy promises never to change this generator.
            codes = np.random.RandomState(0).normal(0, 0.25, (count, _LONGEST_CODE)).astype("f")
        self._codes = codes
        self.register_buffer("codes", torch.from_numpy(codes) if count else None, persistent=False)
        self.size = codes.shape[1] + amounts + 1

    def forward(self, chosen: Tensor | None, outputs: Tensor) -> Tensor:
        """Of the places of the `chosen` scores, and the amounts among a network's `outputs`."""
        parts = []
        if chosen is not None:
            parts.append(self.codes[chosen].sum(dim=1) if chosen.dim() == 2 else self.codes[chosen])
        if self._amounts:
            parts.append(outputs[:, self._count :].clamp(-1, 1))
        return torch.cat([*parts, torch.ones_like(outputs[:, :1])], dim=1)

    def write(self, actions: NDArray[Any], out: NDArray[np.float32]) -> None:
        """The same for an agent's own actions, less the 1."""
        if actions.ndim == 1:
            out[...] = self._codes.take(actions, 0)
            return
        choices, flags = actions.shape[1] - self._amounts, self._codes.shape[1]
        if choices:
            out[:, :flags] = self._codes.take(actions[:, :choices].astype(np.int64), 0).sum(axis=1)
        np.minimum(np.maximum(actions[:, choices:], -1), 1, out=out[:, flags:])


class Carried(State):
    """The state that each environment's next action starts from, and that of its last one."""

    names = (STATE,)

    def __init__(self, size: int, num_envs: int) -> None:
        self.shape = (size,)
        self.arrays = [np.zeros((num_envs, size), np.float32) for _ in range(2)]
        self._next, self._last = self.arrays

    def inputs(self, step: Step) -> dict[str, Any]:
        if step.first:
            self._next[step.first] = 0
        self._last[step.rows] = state = self._next.take(step.rows, 0)
        return {STATE: state}

    def keep(self, rows: NDArray[np.int64], state: NDArray[np.float32]) -> None:
        self._next[rows] = state

    def around(self, step: Step) -> Step:
        """With each observation paired with the state that came with it."""
        before, after = self._last.take(step.rows, 0), self._next.take(step.rows, 0)
        return step.with_observations((step.obs, before), (step.next_obs, after))
