"""Drawing indices in proportion to values that change."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlctl import _core
from rlctl.buffers._fields import native_seed, whole_number
from rlctl.buffers._stored import Stored, read_only


class SumTree(Stored, kind="SumTree"):
    """`capacity` non-negative float64 values, at first 0, with logarithmic updates and draws.

    Wherever an array of indices or numbers is expected, a single one works too.
    """

    capacity: int = read_only("capacity")

    _native: _core.SumTree

    def __init__(self, capacity: int, seed: int | None = None) -> None:
        self._settings = {"capacity": whole_number("capacity", capacity)}
        self._native = _core.SumTree(self.capacity, native_seed(seed))

    def __len__(self) -> int:
        return self.capacity

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.capacity} values, total {self.total}>"

    @property
    def total(self) -> float:
        """The sum of all values."""
        return self._native.total()

    def __getitem__(self, indices: ArrayLike) -> Any:
        return self._native.get(indices).reshape(np.shape(indices))[()]

    def __setitem__(self, indices: ArrayLike, values: ArrayLike) -> None:
        self.update(indices, np.broadcast_to(values, np.shape(indices)))

    def update(self, indices: ArrayLike, values: ArrayLike) -> None:
        """Set one value for each index. Of equal indices, the last wins."""
        self._native.update(indices, values)

    def find(self, prefix_sums: ArrayLike) -> Any:
        """For each number, the first index where the running sum exceeds it; never one at 0."""
        return self._native.find(prefix_sums).reshape(np.shape(prefix_sums))[()]

    def sample(self, batch_size: int, *, stratified: bool = False) -> NDArray[np.int64]:
        """Indices in proportion to their values: independent, or one from each equal part."""
        return self._native.sample(batch_size, stratified)
