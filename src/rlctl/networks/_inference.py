"""Running networks to act rather than to learn."""

from collections.abc import Iterable

import torch
from torch import nn


class Inference:
    """A reusable context with no gradients, and with dropout and batch norm in evaluation mode."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        # Straight through each `__dict__`: `Module.eval()` would cost more than a forward pass.
        self._learning = [vars(m) for module in modules for m in module.modules() if m.training]

    def __enter__(self) -> None:
        self._gradients = torch.is_grad_enabled()
        self._set(training=False, gradients=False)

    def __exit__(self, *_: object) -> None:
        self._set(training=True, gradients=self._gradients)

    def _set(self, training: bool, gradients: bool) -> None:
        torch.set_grad_enabled(gradients)
        for attributes in self._learning:
            attributes["training"] = training
