"""Times rlctl's buffers beside baselines and installed peers, on the same work in the same run."""

import contextlib
import ctypes
import functools
import gc
import io
import logging
import os
import statistics
import sys
import time
import timeit
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rlctl._errors import InputError
from rlctl.bench._buffer_contenders import memory_copy, numpy_buffer, rlctl_buffer
from rlctl.bench._buffer_peers import PEERS
from rlctl.bench._buffer_workload import EPISODE_STEPS, Contender, Kind, Subject, Workload
from rlctl.bench._machine import describe_machine, peer_versions

OURS, COPY, NUMPY = "rlctl", "memory copy", "NumPy"
CAPACITIES, BATCH_SIZES = (10_000, 1_000_000), (32, 256, 2048)

# Peers keep eight frames for each transition, which is 1.1 GB at this capacity.
_MAX_IMAGE_CAPACITY, _IMAGE_BATCH_SIZE = 20_000, 32
_MAX_BATCH_SIZE = 100_000
_BYTES_FOR_ALL_CONTENDERS = 1500  # For each transition: they are all full at once.

# The names of each kind's two operations. An add is only timed where it differs.
_OPERATIONS: dict[Kind, tuple[str | None, str]] = {
    "uniform": ("add", "sample"),
    "3-step": (None, "3-step sample"),
    "prioritized": ("prioritized add", "prioritized sample and update"),
    "images": ("add image", "sample image stacks"),
    "episodes": ("add episode", "sample episodes"),
}


@dataclass(frozen=True)
class Timing:
    """The time that each contender takes for one operation."""

    operation: str
    capacity: int
    batch_size: int | None
    microseconds: dict[str, float]
    """For one call, by contender."""
    speedup: float | None
    """The fastest peer's time over rlctl's."""


@dataclass(frozen=True)
class Footprint:
    """The memory that each contender takes for one kind of buffer."""

    kind: Kind
    capacity: int
    raw_bytes: int
    bytes_per_transition: dict[str, float]
    """The growth of the process's resident memory, by contender. Measured on Linux only."""


@dataclass
class BufferReport:
    """All that one run of the buffer benchmark measured."""

    machine: str
    contenders: list[str]
    versions: dict[str, str]
    timings: list[Timing] = field(default_factory=list)
    memory: list[Footprint] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def benchmark_buffers(
    capacities: Sequence[int] = CAPACITIES,
    batch_sizes: Sequence[int] = BATCH_SIZES,
    *,
    peers: bool = True,
    rounds: int = 9,
    seconds_a_round: float = 0.02,
    on_stage: Callable[[str], object] = lambda _: None,
) -> BufferReport:
    """Each figure is the median of `rounds`, in which the contenders take turns."""
    most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_FOR_ALL_CONTENDERS
    if not all(EPISODE_STEPS <= capacity <= most for capacity in capacities):
        raise InputError(f"With this machine's memory, a capacity is {EPISODE_STEPS} to {most:,}.")
    if not all(1 <= size <= _MAX_BATCH_SIZE for size in batch_sizes):
        raise InputError(f"A batch size must be from 1 to {_MAX_BATCH_SIZE:,}.")
    capacities = sorted(set(capacities))
    notes: list[str] = []
    versions = peer_versions({name: PEERS[name][0] for name in PEERS if peers}, notes)
    contenders: dict[str, Contender] = {OURS: rlctl_buffer, COPY: memory_copy, NUMPY: numpy_buffer}
    report = BufferReport(describe_machine(), [*contenders, *versions], versions, notes=notes)

    for kind, (add, sample) in _OPERATIONS.items():
        on_stage(f"{kind}: warming up")
        rivals = {} if kind == "episodes" else _able_peers(versions, kind, notes)
        images = kind == "images"
        for capacity in [min(capacities[-1], _MAX_IMAGE_CAPACITY)] if images else capacities:
            on_stage(f"{kind}: capacity {capacity:,}")
            work = Workload(kind, capacity)
            with _subdued():
                subjects, footprint = _fill(contenders | rivals, work)
                if capacity == capacities[-1] or images:
                    report.memory.append(footprint)
                sizes = [_IMAGE_BATCH_SIZE] if images else batch_sizes
                for size in [None, *sizes] if add else sizes:
                    times = time_in_turns(subjects, work, size, rounds, seconds_a_round)
                    fastest = min((times[name] for name in rivals), default=None)
                    speedup = None if fastest is None else fastest / times[OURS]
                    operation = add if add and size is None else sample
                    report.timings.append(Timing(operation, capacity, size, times, speedup))
            del subjects
    order = [name for names in _OPERATIONS.values() for name in names]
    report.timings.sort(key=lambda timing: order.index(timing.operation))
    return report


def _able_peers(versions: dict[str, str], kind: Kind, notes: list[str]) -> dict[str, Contender]:
    """Tries each on a small buffer, which also gets its imports and compiling out of the way."""
    able = {}
    for name in versions:
        contender = PEERS[name][1]
        try:
            with _subdued():
                if subject := contender(Workload(kind, EPISODE_STEPS)):
                    subject.add_episode()
                    subject.sample(2, np.ones(2, np.float32))
                    able[name] = contender
        except Exception as error:  # A broken peer must not cost the user the other figures.
            reason = str(error).partition("\n")[0].partition(". ")[0][:120]
            notes.append(f"{name} failed on {kind}: {type(error).__name__}: {reason}")
    return able


def _fill(contenders: dict[str, Contender], work: Workload) -> tuple[dict[str, Subject], Footprint]:
    subjects, sizes = {}, {}
    for name, contender in contenders.items():
        before = resident_bytes()
        if subject := contender(work):
            subjects[name] = subject
            if before and name != COPY:
                sizes[name] = (resident_bytes() - before) / work.capacity
    return subjects, Footprint(work.kind, work.capacity, work.raw_bytes, sizes)


def time_in_turns(
    subjects: dict[str, Subject], work: Workload, size: int | None, rounds: int, seconds: float
) -> dict[str, float]:
    """Microseconds for one sample of `size`, or without a size for one add."""
    priorities = np.random.default_rng(0).uniform(0.01, 2, size or 0).astype(np.float32)
    operations_a_call = 1 if size or work.kind == "episodes" else EPISODE_STEPS
    timers = {}
    for name, subject in subjects.items():
        call = functools.partial(subject.sample, size, priorities) if size else subject.add_episode
        timer, calls, end = timeit.Timer(call), 0, time.perf_counter() + seconds
        while calls == 0 or time.perf_counter() < end:
            call()
            calls += 1
        timers[name] = timer, calls
    times: dict[str, list[float]] = {name: [] for name in subjects}
    for _ in range(rounds):
        for name, (timer, calls) in timers.items():
            times[name].append(timer.timeit(calls) / calls / operations_a_call * 1e6)
    return {name: statistics.median(values) for name, values in times.items()}


def resident_bytes() -> int:
    """The process's memory in use, or 0 where the system does not say."""
    gc.collect()
    try:
        ctypes.CDLL(None).malloc_trim(0)  # Memory that was freed earlier would hide new growth.
        pages = Path("/proc/self/statm").read_text().split()[1]
    except (AttributeError, OSError):
        return 0
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


@contextlib.contextmanager
def _subdued() -> Iterator[None]:
    """Peers keep to one thread. They print, log and warn, which would spoil the table and JSON."""
    with contextlib.ExitStack() as restore:
        restore.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
