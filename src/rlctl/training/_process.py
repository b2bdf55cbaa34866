"""What a run borrows from its process and gives back: torch's threads and random stream."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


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
