"""A gated linear recurrence as one operation, so that a trace does not grow with its length."""

from typing import Any

import torch
from torch import Tensor

_LIBRARY = torch.library.Library("rlctl", "DEF")
_LIBRARY.define(
    "recurrence(Tensor gates, Tensor news, Tensor starts, Tensor stored) -> (Tensor, Tensor)"
)
_LIBRARY.define(
    "recurrence_backward(Tensor gradient, Tensor out, Tensor shares, Tensor news, Tensor starts)"
    " -> (Tensor, Tensor)"
)


def recurrence(gates: Tensor, news: Tensor, starts: Tensor, stored: Tensor) -> Tensor:
    """out[i] = lerp(out[i - 1], news[i], sigmoid(gates[i])), for rows of any width.

    In the first row, and in each that `starts`, stored[i] stands for out[i - 1]. No gradient
    reaches `stored`.
    """
    return _Recurrence.apply(gates, news, starts, stored)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gates: Tensor, news: Tensor, starts: Tensor, stored: Tensor) -> Any:
        out, shares = torch.ops.rlctl.recurrence(gates, news, starts, stored)
        context.save_for_backward(out, shares, news, starts)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:  # type: ignore[override]
        return *torch.ops.rlctl.recurrence_backward(gradient, *context.saved_tensors), None, None


def _scan(kept: Tensor, added: Tensor) -> Tensor:
    """out[i] = kept[i] * out[i - 1] + added[i]. Each pass doubles how far back a row reaches."""
    reach = 1
    while reach < len(added):
        added = torch.cat([added[:reach], added[reach:].addcmul(kept[reach:], added[:-reach])])
        kept = torch.cat([kept[:reach], kept[reach:] * kept[:-reach]])
        reach *= 2
    return added


def _forward(gates: Tensor, news: Tensor, starts: Tensor, stored: Tensor) -> tuple[Tensor, Tensor]:
    shares, starts = gates.sigmoid(), torch.cat([starts.new_ones(1), starts[1:]])[:, None]
    added = shares * news + torch.where(starts, (1 - shares) * stored, 0)
    return _scan(torch.where(starts, 0, 1 - shares), added), shares


def _backward(
    gradient: Tensor, out: Tensor, shares: Tensor, news: Tensor, starts: Tensor
) -> tuple[Tensor, Tensor]:
    kept = torch.where(starts[:, None], 0, 1 - shares)
    taken = shares * _scan(kept.roll(-1, 0).flip(0), gradient.flip(0)).flip(0)
    return taken * (news - out), taken


_LIBRARY.impl("recurrence", _forward, "CompositeExplicitAutograd")
_LIBRARY.impl("recurrence_backward", _backward, "CompositeExplicitAutograd")
