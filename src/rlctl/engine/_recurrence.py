"""A GRU over sequences as one operation, so that a trace does not grow with their length."""

from typing import Any

import torch
from torch import Tensor

_LIBRARY = torch.library.Library("rlctl", "DEF")
_LIBRARY.define(
    "recurrence(Tensor inputs, Tensor weights, Tensor starts, Tensor stored, int longest)"
    " -> (Tensor, Tensor, Tensor)"
)
_LIBRARY.define(
    "recurrence_backward(Tensor gradient, Tensor before, Tensor gates, Tensor weights,"
    " Tensor starts, int longest) -> (Tensor, Tensor)"
)


def recurrence(
    inputs: Tensor, weights: Tensor, starts: Tensor, stored: Tensor, longest: int
) -> Tensor:
    """The memory after each row, for sequences of up to `longest` rows that lie end to end.

    `inputs` is (rows, 3 * width) and `weights` (width, 3 * width). The first row, and each that
    `starts`, goes on from its row of `stored`, which gets no gradient.
    """
    return _Recurrence.apply(inputs, weights, starts, stored, longest)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *given: Any) -> Tensor:
        _, weights, starts, _, context.longest = given
        out, before, gates = torch.ops.rlctl.recurrence(*given)
        context.save_for_backward(before, gates, weights, starts)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:  # type: ignore[override]
        saved = context.saved_tensors
        of_inputs, of_products = torch.ops.rlctl.recurrence_backward(
            gradient, *saved, context.longest
        )
        return of_inputs, saved[0].t() @ of_products, None, None, None


def _sweeps(starts: Tensor, longest: int) -> list[Tensor]:
    """Sets of rows that give the right result if they are computed in this order."""
    rows = torch.arange(len(starts), device=starts.device)
    if not starts.is_cpu:  # A CUDA graph cannot depend on `starts`, and all rows cost no more.
        return [rows] * min(longest, len(starts))
    depths = rows - (rows * starts).cummax(0).values
    return [*depths.argsort(stable=True).split(depths.bincount().tolist())]


def _begins(starts: Tensor) -> Tensor:
    return torch.cat([starts.new_ones(1), starts[1:]])[:, None]


def _forward(
    inputs: Tensor, weights: Tensor, starts: Tensor, stored: Tensor, longest: int
) -> tuple[Tensor, ...]:
    width, begins = len(weights), _begins(starts)
    out, before, gates = (inputs.new_zeros(len(inputs), n * width) for n in (1, 1, 4))
    for rows in _sweeps(starts, longest):
        before[rows] = old = torch.where(begins[rows], stored[rows], out[rows - 1])
        (given, proposed), (own, recalled) = (
            x.split(2 * width, dim=1) for x in (inputs[rows], old @ weights)
        )
        reset, share = (given + own).sigmoid().chunk(2, dim=1)
        news = (proposed + reset * recalled).tanh()
        out[rows], gates[rows] = old.lerp(news, share), torch.cat([reset, share, news, recalled], 1)
    return out, before, gates


def _backward(
    gradient: Tensor, before: Tensor, gates: Tensor, weights: Tensor, starts: Tensor, longest: int
) -> tuple[Tensor, ...]:
    begins, passed = _begins(starts), torch.zeros_like(before)
    of_inputs, of_products = (gates.new_zeros(len(gates), weights.shape[1]) for _ in range(2))
    for rows in reversed(_sweeps(starts, longest)):
        reset, share, news, recalled = gates[rows].chunk(4, dim=1)
        total = gradient[rows] + passed[rows]
        of_sum = total * share * (1 - news * news)
        of_reset = of_sum * recalled * reset * (1 - reset)
        of_share = total * (news - before[rows]) * share * (1 - share)
        of_inputs[rows] = torch.cat([of_reset, of_share, of_sum], dim=1)
        of_products[rows] = own = torch.cat([of_reset, of_share, of_sum * reset], dim=1)
        passed[rows - 1] = torch.where(begins[rows], 0, total * (1 - share) + own @ weights.t())
    return of_inputs, of_products


_LIBRARY.impl("recurrence", _forward, "CompositeExplicitAutograd")
_LIBRARY.impl("recurrence_backward", _backward, "CompositeExplicitAutograd")
