"""Asks torch for the modes that change what its operations do."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from rlctl._core import byte_getter
from rlctl.engine import _torch_internals as internals

Query = Callable[[], Any]


def mode_queries(device: torch.device) -> dict[str, Query]:
    """By the name of its mode, a function whose result changes whenever that does."""
    gradient, inference, dtype, autocast = _fastest_queries()
    queries = {
        "torch's gradient mode": gradient,
        "torch's inference mode": inference,
        "torch's default dtype": dtype,
        "torch's autocast mode": autocast if device.type == "cpu" else internals.autocast_query(),
    }
    if queries["torch's autocast mode"]():
        queries["torch's autocast device"] = lambda: torch.is_autocast_enabled(device.type)
        queries["torch's autocast dtype"] = lambda: torch.get_autocast_dtype(device.type)
    return queries


@cache
def _fastest_queries() -> tuple[Query, ...]:
    """Through torch's Python bindings, asking takes 4% of a small agent's training time."""
    try:
        # Symbols are also looked up in the libraries that this one is linked with.
        library = ctypes.CDLL(internals.extension_path())
        return tuple(
            byte_getter(ctypes.cast(library[symbol], ctypes.c_void_p).value or 0, argument)
            for symbol, argument in internals.MODE_SYMBOLS
        )
    except (AttributeError, OSError):
        gradient, inference = torch.is_grad_enabled, torch.is_inference_mode_enabled
        return gradient, inference, torch.get_default_dtype, internals.autocast_query()
