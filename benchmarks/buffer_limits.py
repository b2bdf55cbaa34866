"""The largest sizes: ten million transitions, and a million Atari steps saved and loaded.

It renews those tables in docs/buffers.md, and needs Linux, 8 GB of memory and 8 GB of disk.
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete
from manual import markdown_table, publish

from rlctl.bench._buffer_contenders import rlctl_buffer
from rlctl.bench._buffer_tables import figure
from rlctl.bench._buffer_workload import Workload
from rlctl.bench._buffers import resident_bytes, time_in_turns
from rlctl.buffers import ReplayBuffer

MILLION = 10**6


def scaling() -> list[list[str]]:
    rows = [["µs a call", "1 million", "10 million"]]
    for kind, operations in [
        ("uniform", {"add": None, "sample 256": 256}),
        ("3-step", {"3-step sample 256": 256}),
        ("prioritized", {"prioritized add": None, "prioritized sample and update 256": 256}),
    ]:
        works = [Workload(kind, capacity) for capacity in (MILLION, 10 * MILLION)]
        subjects = {str(work.capacity): rlctl_buffer(work) for work in works}
        for name, size in operations.items():
            times = time_in_turns(subjects, works[0], size, rounds=15, seconds=0.02)
            rows.append([name, *map(figure, times.values())])
    return rows


def atari(path: Path) -> list[list[str]]:
    frames = np.random.default_rng(0).integers(256, size=(1009, 84, 84), dtype=np.uint8)
    before = resident_bytes()
    buffer = ReplayBuffer(MILLION, Box(0, 255, (84, 84), np.uint8), Discrete(6), frame_stack=4)
    for step in range(MILLION + 12_345):
        obs, next_obs = frames[step % 1009], frames[(step + 1) % 1009]
        buffer.add(obs, step % 6, 1.0, next_obs, step % 100 == 99, False)
    memory = resident_bytes() - before

    start = time.perf_counter()
    buffer.save(path)
    saving = time.perf_counter() - start
    expected = buffer.sample(256)
    del buffer
    start = time.perf_counter()
    buffer = ReplayBuffer.load(path)
    loading = time.perf_counter() - start
    batch = buffer.sample(256)
    for name in "obs", "action", "reward", "next_obs", "discount", "id":
        np.testing.assert_array_equal(getattr(batch, name), getattr(expected, name))

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    return [
        ["A million Atari steps, stacks of 4, episodes of 100", ""],
        ["Memory", f"{memory / 1e9:.2f} GB"],
        ["Most memory, saving and loading included", f"{peak / 1e9:.2f} GB"],
        ["File", f"{path.stat().st_size / 1e9:.2f} GB"],
        ["Save, until it is on the disk", f"{saving:.1f} s"],
        ["Load, giving the same next sample", f"{loading:.1f} s"],
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        publish(
            "buffers.md",
            "limits",
            *map(markdown_table, [scaling(), atari(Path(folder) / "atari.buffer")]),
        )
