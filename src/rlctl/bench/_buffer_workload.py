"""The data that every buffer in the benchmark holds, and what each must offer to be timed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Kind = Literal["uniform", "3-step", "prioritized", "images", "episodes"]

EPISODE_STEPS = 200
GAMMA, ALPHA, BETA, STACK = 0.99, 0.6, 0.4, 4


class Workload:
    """One episode of random data, which terminates. A buffer is filled with repeats of it."""

    def __init__(self, kind: Kind, capacity: int) -> None:
        self.kind, self.capacity = kind, capacity
        self.episodes = -(-capacity // EPISODE_STEPS)  # that fill it
        self.n_step = 3 if kind == "3-step" else 1
        self.frame_stack = STACK if kind == "images" else 1
        self.observation_space = (
            spaces.Box(0, 255, (84, 84), np.uint8, seed=0)
            if kind == "images"
            else spaces.Box(-1, 1, (17,), seed=0)
        )
        self.action_space = spaces.Box(-1, 1, (1 if kind == "images" else 6,), seed=1)
        self.frames = np.stack([self.observation_space.sample() for _ in range(EPISODE_STEPS + 1)])
        self.actions = np.stack([self.action_space.sample() for _ in range(EPISODE_STEPS)])
        self.rewards = np.random.default_rng(2).random(EPISODE_STEPS, np.float32)
        self.terminated = np.arange(EPISODE_STEPS) == EPISODE_STEPS - 1

    @property
    def raw_bytes(self) -> int:
        """Of one transition, stored once."""
        return self.frames[0].nbytes + self.actions[0].nbytes + self.rewards[0].nbytes

    def stacks(self) -> NDArray[Any]:
        """The observations for a buffer that cannot stack frames itself."""
        if self.frame_stack == 1:
            return self.frames
        steps = np.arange(EPISODE_STEPS + 1)[:, None] + np.arange(1 - self.frame_stack, 1)
        return self.frames[np.maximum(steps, 0)]

    def steps(self, observations: NDArray[Any]) -> list[tuple[Any, ...]]:
        """The episode as an environment would give it."""
        rewards, ends = self.rewards.tolist(), self.terminated.tolist()
        columns = observations[:-1], self.actions, rewards, observations[1:], ends
        return list(zip(*columns, strict=True))

    def blocks(self, observations: NDArray[Any]) -> Iterator[tuple[NDArray[Any], ...]]:
        """The same columns as `steps`, as arrays, in blocks that fill the capacity exactly."""
        columns = observations[:-1], self.actions, self.rewards, observations[1:], self.terminated
        size = EPISODE_STEPS * (1 if self.kind == "images" else 50)
        for start in range(0, self.capacity, size):
            rows = np.arange(min(size, self.capacity - start)) % EPISODE_STEPS
            yield tuple(column[rows] for column in columns)

    def subject(self, buffer: Any, add_episode: Callable[[], object], cycle: Any) -> "Subject":
        """`cycle` samples and updates priorities. Other kinds of work only sample."""
        is_cycle = self.kind == "prioritized"
        return Subject(add_episode, cycle if is_cycle else lambda size, _: buffer.sample(size))


@dataclass(frozen=True)
class Subject:
    """A full buffer, as the two calls that are timed."""

    add_episode: Callable[[], object]
    """Adds the workload's episode: step by step, unless the kind is "episodes"."""
    sample: Callable[[int, NDArray[np.float32]], object]
    """Takes a batch size, and as many new priorities, which only a prioritized buffer uses."""


# Gives None for a kind of work that the buffer cannot do.
Contender = Callable[[Workload], Subject | None]
