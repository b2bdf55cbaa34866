"""Adam and target networks, in a form that every engine can record."""

import copy
import ctypes
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from rlctl.engine._trace import under_way

Module = TypeVar("Module", bound=nn.Module)


class Adam:
    """`torch.optim.Adam` with gradient clipping, and all its state in tensors that stay in place.

    It also spares the import of torch's compiler, which constructing torch's own class costs.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        *,
        betas: Iterable[float] = (0.9, 0.999),
        eps: float = 1e-8,
        max_grad_norm: float | None = None,
    ) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        device = self._parameters[0].device
        self._beta1, self._beta2 = betas
        self._eps, self._max_grad_norm = eps, max_grad_norm
        self._lr = torch.full((), lr, dtype=torch.float32, device=device)
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = [torch.zeros((), device=device) for _ in self._parameters]

    def set_lr(self, lr: float) -> None:
        """A rate that keeps changing is set between recorded steps, or the step runs eagerly."""
        if under_way or not self._lr.is_cpu:
            self._lr.fill_(lr)
        else:  # `fill_` would take a twentieth of a small agent's step
            ctypes.c_float.from_address(self._lr.data_ptr()).value = lr

    def minimize(self, loss: Tensor) -> None:
        """Take one step down the gradient of `loss`. No `.grad` is read or written."""
        found = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        with torch.no_grad():
            gradients = _laid_out_like(self._parameters, found)
            excess = None
            if self._max_grad_norm:
                norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
                excess = (norm / self._max_grad_norm).clamp(min=1)
            adam(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                capturable=loss.is_cuda,
                grad_scale=excess,
                lr=self._lr,
                beta1=self._beta1,
                beta2=self._beta2,
                eps=self._eps,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
            )

    def state_dict(self) -> dict[str, Any]:
        lr = [self._lr]
        return {"means": self._means, "squares": self._squares, "steps": self._steps, "lr": lr}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensors in self.state_dict().items():
            for tensor, saved in zip(tensors, state[name], strict=True):
                tensor.copy_(saved)


def _laid_out_like(parameters: list[Tensor], gradients: Iterable[Tensor]) -> list[Tensor]:
    """The fused step walks memory blindly and scales gradients in place, but autograd may return
    a gradient in any layout, or one tensor for two parameters."""
    result, seen = [], set()
    for parameter, gradient in zip(parameters, gradients, strict=True):
        strides = zip(parameter.shape, parameter.stride(), gradient.stride(), strict=True)
        if gradient.data_ptr() in seen or any(n > 1 and a != b for n, a, b in strides):
            gradient = torch.empty_like(parameter).copy_(gradient)
        seen.add(gradient.data_ptr())
        result.append(gradient)
    return result


def frozen_copy(network: Module) -> Module:
    """A copy that takes no gradients: a target network."""
    return copy.deepcopy(network).requires_grad_(False).eval()


@torch.no_grad()
def blend(target: nn.Module, source: nn.Module, tau: float = 1.0) -> None:
    """Move `target` that share of the way to `source`. 1 copies it."""
    for old, new in zip(target.parameters(), source.parameters(), strict=True):
        if tau == 1:
            old.copy_(new)
        else:
            old.lerp_(new, tau)
    for old_buffer, new_buffer in zip(target.buffers(), source.buffers(), strict=True):
        old_buffer.copy_(new_buffer)
