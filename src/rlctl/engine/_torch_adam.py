"""Makes torch's own Adam and AdamW recordable, however they were constructed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")


@contextmanager
def fused_adam() -> Iterator[None]:
    """Within this, their steps are fused ones. The others read the step count in Python."""
    thread = threading.get_ident()
    switched: list[tuple[dict[str, Any], Any]] = []

    def switch(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if isinstance(optimizer, torch.optim.Adam) and threading.get_ident() == thread:
            for group in optimizer.param_groups:
                if not group.get("fused", True) and _can_fuse(group, optimizer.state):
                    switched.append((group, group["fused"]))
                    group["fused"] = True

    def switch_back(*_: Any) -> None:
        while switched and threading.get_ident() == thread:
            group, chosen = switched.pop()
            group["fused"] = chosen

    with register_optimizer_step_pre_hook(switch), register_optimizer_step_post_hook(switch_back):
        try:
            yield
        finally:
            switch_back()


def _can_fuse(group: dict[str, Any], states: dict[torch.Tensor, Any]) -> bool:
    """The fused step walks memory blindly, so all that it walks must be laid out alike."""
    for parameter in group["params"]:
        state = dict(states.get(parameter, {}))
        if state and not _is_step_count(state.pop("step", None), parameter):
            return False
        if not parameter.is_floating_point() or not _is_dense(parameter):
            return False
        walked = [parameter.grad, *map(state.get, _MOMENTS)]
        if any(_layout(x) != _layout(parameter) for x in walked if isinstance(x, torch.Tensor)):
            return False
    return not group.get("differentiable")


def _is_step_count(step: Any, parameter: torch.Tensor) -> bool:
    """Whether the fused step can count in it. An old checkpoint or a subclass may hold others."""
    wanted = (torch.float32, parameter.device)
    return isinstance(step, torch.Tensor) and (step.dtype, step.device) == wanted


def _is_dense(tensor: torch.Tensor) -> bool:
    if tensor.is_sparse:
        return False
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.detach().permute(order).is_contiguous()


def _layout(tensor: torch.Tensor) -> list[int] | None:
    if tensor.is_sparse:
        return None
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
