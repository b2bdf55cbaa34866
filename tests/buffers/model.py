"""A slow replay buffer that keeps everything, and is plainly right."""

from dataclasses import dataclass, field

import numpy as np


def leaves(value):
    if isinstance(value, dict):
        return [leaf for key in sorted(value) for leaf in leaves(value[key])]
    if isinstance(value, tuple):
        return [leaf for child in value for leaf in leaves(child)]
    return [np.asarray(value)]


def same(a, b):
    return all(np.array_equal(x, y) for x, y in zip(leaves(a), leaves(b), strict=True))


def assert_row(arrays, index, expected):
    for array, leaf in zip(leaves(arrays), expected, strict=True):
        assert np.array_equal(array[index], leaf), (array[index], leaf)


def assert_same_batch(a, b):
    for name in type(a).__dataclass_fields__:
        assert same(getattr(a, name), getattr(b, name)), name


@dataclass(eq=False)
class Step:
    id: int
    obs: object
    action: object
    reward: float
    next_obs: object
    terminated: bool
    extras: dict
    priority: float
    episode: list = field(repr=False)


class ReplayModel:
    def __init__(self, capacity, frame_stack):
        self.capacity, self.frame_stack = capacity, frame_stack
        self.stored = {}
        self.running = {}
        self.issued = 0
        self.highest = 1.0

    def add(self, env, obs, action, reward, next_obs, terminated, truncated, extras):
        episode = self.running.pop(env, [])
        if episode and not same(episode[-1].next_obs, obs):
            episode = []
        values = obs, action, reward, next_obs, terminated, extras
        episode.append(Step(self.issued, *values, self.highest, episode))
        self.stored[self.issued] = episode[-1]
        self.issued += 1
        if not terminated and not truncated:
            self.running[env] = episode
        if self.capacity is not None and len(self.stored) > self.capacity:
            del self.stored[min(self.stored)]

    def discard(self, env):
        return sum(bool(self.stored.pop(step.id, None)) for step in self.running.pop(env, []))

    def update_priorities(self, ids, priorities):
        for id_, priority in zip(ids, priorities, strict=True):
            if id_ in self.stored:
                self.stored[id_].priority = max(priority, 1e-10)
                self.highest = max(self.highest, priority)

    def episodes(self):
        return len({id(step.episode) for step in self.stored.values()})

    def following(self, id_, count):
        step = self.stored[id_]
        return step.episode[step.episode.index(step) :][:count]

    def seen(self, step, *, after):
        """The leaves of the stack of frames before or after a step."""
        frames = [earlier.obs for earlier in step.episode[: step.episode.index(step) + 1]]
        frames += [step.next_obs] * after
        frames = (frames[:1] * self.frame_stack + frames)[-self.frame_stack :]
        stacks = [np.stack(leaf) for leaf in zip(*map(leaves, frames), strict=True)]
        return stacks if self.frame_stack > 1 else [stack[0] for stack in stacks]
