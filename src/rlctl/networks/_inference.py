"""Running networks to act rather than to learn."""

from collections.abc import Iterable

import torch
from torch import nn


class Inference:
    """A reusable context with no gradients, and with dropout and batch norm in evaluation mode."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self._parts = tuple(part for module in modules for part in module.modules())
        self._entered: list[tuple[list[nn.Module], bool]] = []

    def __enter__(self) -> None:
        learning = [part for part in self._parts if part.training]
        self._entered.append((learning, torch.is_grad_enabled()))
        _set(learning, training=False, gradients=False)

    def __exit__(self, *_: object) -> None:
        learning, gradients = self._entered.pop()
        _set(learning, training=True, gradients=gradients)


def _set(parts: list[nn.Module], training: bool, gradients: bool) -> None:
    torch.set_grad_enabled(gradients)
    for part in parts:
        vars(part)["training"] = training  # `Module.train()` would cost more than a forward pass
