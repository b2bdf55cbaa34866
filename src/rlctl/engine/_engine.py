"""The engine and device of one run, and the functions that were recorded on them."""

from collections.abc import Callable
from typing import Any

import torch

from rlctl.engine._recorded import Recorded, Result, choose_engine, name_of


class Engine:
    def __init__(self, name: str = "auto", device: str | torch.device = "cpu") -> None:
        self.device = torch.device(device)
        self.name = choose_engine(name, self.device)
        self.steady = False  # whether the functions are all known to do the same at each call
        self.recorded: list[Recorded[Any]] = []

    def record(self, function: Callable[[], Result]) -> Recorded[Result]:
        name = name_of(function)
        self.recorded.append(Recorded(function, self.name, self.device, name, self.steady))
        return self.recorded[-1]

    @property
    def in_use(self) -> str:
        """The engine's name, or "eager" once any function has fallen back."""
        return "eager" if any(f.fallback_reason for f in self.recorded) else self.name

    def state_dict(self) -> dict[str, Any]:
        return {"fallbacks": [function.fallback_reason for function in self.recorded]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Eager and recorded results differ in rounding, so a resumed run must fall back alike."""
        for function, reason in zip(self.recorded, state["fallbacks"], strict=False):
            if reason:
                function.run_eagerly(reason)
