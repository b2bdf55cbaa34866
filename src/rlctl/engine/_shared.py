"""Data that Python and a recorded function both work on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from rlctl import _core


class Shared:
    """A NumPy array and a tensor that stays in place. On the CPU they are the same memory."""

    def __init__(self, array: NDArray[Any], device: torch.device) -> None:
        self.array = array
        self._host = torch.from_numpy(array)
        self.apart = device.type != "cpu"
        self.tensor = self._host.to(device) if self.apart else self._host
        self._store = _core.setter(array)
        self.set: Callable[[Any], None] = self._set_apart if self.apart else self._store

    def __getstate__(self) -> dict[str, Any]:
        return {"tensor": self.tensor}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy is built anew, or its array, tensor and setter would part ways."""
        Shared.__init__(self, state["tensor"].cpu().numpy(), state["tensor"].device)

    @classmethod
    def zeros(
        cls, shape: tuple[int, ...], device: torch.device, dtype: DTypeLike = np.float32
    ) -> "Shared":
        return cls(np.zeros(shape, dtype), device)

    def _set_apart(self, value: Any) -> None:
        self._store(value)
        self.upload()

    def upload(self) -> None:
        """Does not wait: torch keeps the pinned copy until the device has read it."""
        if self.apart:
            self.tensor.copy_(self._host.pin_memory(), non_blocking=True)

    def get(self) -> NDArray[Any]:
        if self.apart:
            self._host.copy_(self.tensor)
        return self.array

    def get_later(self) -> Callable[[], NDArray[Any]]:
        """Starts reading a GPU's values, and gives a function that waits for them."""
        copy, done = self.tensor.to("cpu", non_blocking=True), torch.cuda.Event()
        done.record()

        def wait() -> NDArray[Any]:
            done.synchronize()
            return copy.numpy()

        return wait
