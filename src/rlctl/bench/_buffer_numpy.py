"""The buffers that one would write in NumPy in an afternoon, as a baseline."""

import heapq
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlctl.bench._buffer_workload import ALPHA, BETA, GAMMA, Workload


class NumpyReplay:
    """A ring of one array for each field. It samples as if full, and ignores the write cursor."""

    def __init__(self, work: Workload) -> None:
        self.capacity, self.n_step, self.frame_stack = work.capacity, work.n_step, work.frame_stack
        self.obs, self.action, self.reward, self.next_obs, self.done = (
            np.zeros((self.capacity, *column.shape[1:]), column.dtype)
            for column in (work.frames, work.actions, work.rewards, work.frames, work.terminated)
        )
        self.cursor = 0
        self.random = np.random.default_rng(0)

    def add(self, obs: Any, action: Any, reward: Any, next_obs: Any, done: Any) -> None:
        self._write(self.cursor, obs, action, reward, next_obs, done)
        self.cursor = (self.cursor + 1) % self.capacity

    def extend(self, *columns: NDArray[Any]) -> None:
        rows = (self.cursor + np.arange(len(columns[0]))) % self.capacity
        self._write(rows, *columns)
        self.cursor = int(rows[-1] + 1) % self.capacity

    def _write(self, at: Any, obs: Any, action: Any, reward: Any, next_obs: Any, done: Any) -> None:
        self.obs[at], self.action[at], self.reward[at] = obs, action, reward
        self.next_obs[at], self.done[at] = next_obs, done

    def sample(self, size: int) -> tuple[NDArray[Any], ...]:
        return self.gather(self.random.integers(self.capacity, size=size))

    def gather(self, rows: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        last, reward, discount = rows, self.reward[rows], GAMMA * ~self.done[rows]
        for _ in range(1, self.n_step):
            last = (last + ~self.done[last]) % self.capacity
            reward = reward + discount * self.reward[last]
            discount = discount * GAMMA * ~self.done[last]
        if self.frame_stack == 1:
            obs, next_obs = self.obs.take(rows, axis=0), self.next_obs.take(last, axis=0)
        else:
            frames = [rows]
            for _ in range(1, self.frame_stack):
                frames.insert(0, frames[0] - ~self.done[frames[0] - 1])
            stacks = np.stack(frames, axis=1)
            obs = self.obs.take(stacks, axis=0)
            next_obs = np.concatenate([obs[:, 1:], self.next_obs[rows][:, None]], axis=1)
        return obs, self.action.take(rows, axis=0), reward, next_obs, discount


class NumpyPrioritized(NumpyReplay):
    """Prioritized replay with a binary sum tree, walked for the whole batch at once."""

    def __init__(self, work: Workload) -> None:
        super().__init__(work)
        self.depth = (self.capacity - 1).bit_length()
        self.sums = np.zeros(2 << self.depth)
        self.highest = 1.0

    def _write(self, at: Any, *fields: Any) -> None:  # type: ignore[override]
        super()._write(at, *fields)
        self._set(at, self.highest)

    def _set(self, rows: Any, values: Any) -> None:
        nodes = rows + (1 << self.depth)
        self.sums[nodes] = values
        for _ in range(self.depth):
            nodes = nodes // 2
            self.sums[nodes] = self.sums[2 * nodes] + self.sums[2 * nodes + 1]

    def sample_and_update(self, size: int, priorities: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        targets = (np.arange(size) + self.random.random(size)) * (self.sums[1] / size)
        nodes = np.ones(size, np.int64)
        for _ in range(self.depth):
            left = self.sums[2 * nodes]
            right = targets >= left
            targets -= left * right
            nodes = 2 * nodes + right
        rows = np.minimum(nodes - (1 << self.depth), self.capacity - 1)
        weight = self.sums[nodes] ** -BETA
        batch = (*self.gather(rows), weight / weight.max())
        values = priorities**ALPHA
        self.highest = max(self.highest, float(values.max()))
        self._set(rows, values)
        return batch


class NumpyEpisodes:
    """A heap of episodes, drawn by a softmax of their returns."""

    def __init__(self, max_episodes: int) -> None:
        self.max_episodes = max_episodes
        self.heap: list[tuple[float, int, NDArray[Any], NDArray[Any], NDArray[Any]]] = []
        self.ids = itertools.count()
        self.random = np.random.default_rng(0)

    def add(self, observations: NDArray[Any], actions: NDArray[Any], rewards: NDArray[Any]) -> None:
        to_go = rewards[::-1].cumsum()[::-1]
        episode = float(to_go[0]), next(self.ids), observations.copy(), actions.copy(), to_go
        push = heapq.heappush if len(self.heap) < self.max_episodes else heapq.heappushpop
        push(self.heap, episode)

    def sample(self, size: int) -> tuple[NDArray[Any], ...]:
        returns = np.array([episode[0] for episode in self.heap])
        weights = np.exp(returns - returns.max())
        chosen = self.random.choice(len(weights), size, p=weights / weights.sum())
        rows = []
        for index, place in zip(chosen.tolist(), self.random.random(size).tolist(), strict=True):
            _, _, observations, actions, to_go = self.heap[index]
            step = int(place * len(to_go))
            rows.append((observations[step], actions[step], len(to_go) - step, to_go[step]))
        return tuple(np.array(column) for column in zip(*rows, strict=True))
