"""What a run borrows from its process and gives back: torch's threads and stream, and signals."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

import torch

from rlctl._signals import handled, terminations


@contextmanager
def torch_state(seed: int, threads: int, device: str = "cpu") -> Iterator[None]:
    before = torch.get_num_threads()
    on_gpu = device == "cuda"
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


class StopRequests:
    """Turns Ctrl-C, SIGTERM and SIGHUP into a flag, so that a run stops between two steps.

    For an environment that hangs, a second Ctrl-C interrupts at once, and a second SIGTERM soon.
    """

    def __init__(self) -> None:
        self.signal = 0
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._held.enter_context(handled([signal.SIGINT, *terminations()], self._request))
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _request(self, number: int) -> None:
        if self.signal and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = self.signal or number
