"""rlctl's buffers, and two baselines: plain NumPy, and a copy of the same number of bytes."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl.bench._buffer_numpy import NumpyEpisodes, NumpyPrioritized, NumpyReplay
from rlctl.bench._buffer_workload import ALPHA, BETA, EPISODE_STEPS, GAMMA, Subject, Workload
from rlctl.buffers import EpisodeBuffer, PrioritizedReplayBuffer, ReplayBuffer


def rlctl_buffer(work: Workload) -> Subject:
    spaces = work.observation_space, work.action_space
    if work.kind == "episodes":
        return _episodes(work, EpisodeBuffer(work.episodes, *spaces, seed=0), by="return")
    buffer: Any = (
        PrioritizedReplayBuffer(work.capacity, *spaces, ALPHA, seed=0)
        if work.kind == "prioritized"
        else ReplayBuffer(work.capacity, *spaces, work.n_step, GAMMA, work.frame_stack, seed=0)
    )
    steps = work.steps(work.frames)

    def add_episode() -> None:
        for obs, action, reward, next_obs, terminated in steps:
            buffer.add(obs, action, reward, next_obs, terminated, False)

    def cycle(size: int, priorities: NDArray[np.float32]) -> None:
        buffer.update_priorities(buffer.sample(size, beta=BETA).id, priorities)

    for _ in range(work.episodes):
        add_episode()
    return work.subject(buffer, add_episode, cycle)


def numpy_buffer(work: Workload) -> Subject:
    if work.kind == "episodes":
        return _episodes(work, NumpyEpisodes(work.episodes))
    buffer = (NumpyPrioritized if work.kind == "prioritized" else NumpyReplay)(work)
    for block in work.blocks(work.frames):
        buffer.extend(*block)
    steps = work.steps(work.frames)

    def add_episode() -> None:
        for obs, action, reward, next_obs, terminated in steps:
            buffer.add(obs, action, reward, next_obs, terminated)

    return work.subject(buffer, add_episode, getattr(buffer, "sample_and_update", None))


def memory_copy(work: Workload) -> Subject:
    """One contiguous copy a call, at a random place in memory as large as the stored data."""
    stored = memoryview(np.ones(work.capacity * work.raw_bytes, np.uint8).data)
    observations = work.frame_stack * (1 if work.kind == "episodes" else 2)
    row_bytes = work.raw_bytes + (observations - 1) * work.frames[0].nbytes
    places = itertools.cycle(np.random.default_rng(0).random(10_000).tolist())
    outputs: dict[int, memoryview] = {}
    steps_a_call = EPISODE_STEPS if work.kind == "episodes" else 1
    added = bytes(min(steps_a_call * work.raw_bytes, len(stored)))
    starts = itertools.cycle(range(0, len(stored) - len(added) + 1, len(added))[:100_000])

    def add_episode() -> None:
        for start in itertools.islice(starts, EPISODE_STEPS // steps_a_call):
            stored[start : start + len(added)] = added

    def sample(size: int, _: object) -> None:
        if size not in outputs:
            outputs[size] = memoryview(bytearray(size * row_bytes))
        out = outputs[size]
        for done in range(0, len(out), len(stored)):  # Once, unless the batch is the larger.
            part = min(len(out) - done, len(stored))
            start = int(next(places) * (len(stored) - part))
            out[done : done + part] = stored[start : start + part]

    return Subject(add_episode, sample)


def _episodes(work: Workload, buffer: Any, **how: str) -> Subject:
    observations, rewards = work.frames[:-1], work.rewards.copy()
    gains = itertools.count(0, 1e-4)

    def add_episode() -> None:
        rewards[0] = next(gains)  # Each beats the others, so none is turned away.
        buffer.add(observations, work.actions, rewards)

    for _ in range(work.episodes):
        add_episode()
    return Subject(add_episode, lambda size, _: buffer.sample(size, **how))
