"""Other libraries' buffers, each through its public calls and with its fastest storage.

They are filled in bulk, by whatever means, since filling is not timed.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlctl.bench._buffer_workload import ALPHA, BETA, GAMMA, Contender, Subject, Workload


def _cpprb(work: Workload) -> Subject | None:
    import cpprb

    stacks = work.stacks()
    obs = {"shape": stacks.shape[1:], "dtype": stacks.dtype}
    fields = {"obs": obs, "act": {"shape": work.actions.shape[1:]}, "next_obs": obs}
    fields |= {"rew": {}, "done": {}}
    if work.kind == "prioritized":
        buffer = cpprb.PrioritizedReplayBuffer(work.capacity, fields, alpha=ALPHA)
    elif work.kind == "3-step":  # It sums rewards as they are added.
        n_step = {"size": work.n_step, "gamma": GAMMA, "rew": "rew", "next": "next_obs"}
        buffer = cpprb.ReplayBuffer(work.capacity, fields, Nstep=n_step)
    else:
        buffer = cpprb.ReplayBuffer(work.capacity, fields)

    def add(steps: Any) -> None:
        for obs, action, reward, next_obs, done in steps:
            buffer.add(obs=obs, act=action, rew=reward, next_obs=next_obs, done=done)
        buffer.on_episode_end()

    def cycle(size: int, priorities: Any) -> None:
        buffer.update_priorities(buffer.sample(size, BETA)["indexes"], priorities)

    add(work.blocks(stacks))
    steps = work.steps(stacks)
    return work.subject(buffer, lambda: add(steps), cycle)


def _stable_baselines3(work: Workload) -> Subject | None:
    from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer

    if work.kind == "prioritized":
        return None
    stacks = work.stacks()
    space = spaces.Box(0, 255, stacks.shape[1:], stacks.dtype.type)
    buffer = (
        NStepReplayBuffer(work.capacity, space, work.action_space, "cpu", n_steps=work.n_step)
        if work.kind == "3-step"
        else ReplayBuffer(work.capacity, space, work.action_space, "cpu")
    )
    arrays = buffer.observations, buffer.actions, buffer.rewards, buffer.next_observations
    start = 0
    for block in work.blocks(stacks):
        for array, column in zip((*arrays, buffer.dones), block, strict=True):
            array[start : start + len(column), 0] = column
        start += len(block[0])
    buffer.full = True
    steps = [[np.asarray(value)[None] for value in step] for step in work.steps(stacks)]
    infos: list[dict[str, Any]] = [{}]

    def add_episode() -> None:
        for obs, action, reward, next_obs, done in steps:
            buffer.add(obs, next_obs, action, reward, done, infos)

    return work.subject(buffer, add_episode, None)


def _tianshou(work: Workload) -> Subject | None:
    from tianshou.data import Batch, PrioritizedReplayBuffer, ReplayBuffer

    if work.kind == "3-step":  # Its algorithms compute those, not its buffer.
        return None
    stacks = work.stacks()
    obs, action, reward, next_obs, done = map(
        np.concatenate, zip(*work.blocks(stacks), strict=True)
    )
    buffer = ReplayBuffer.from_data(
        obs, action, reward, done, np.zeros_like(done), done.copy(), next_obs
    )
    if work.kind == "prioritized":
        filled, buffer = buffer, PrioritizedReplayBuffer(work.capacity, ALPHA, BETA)
        buffer.set_batch(filled._meta)
        buffer._size = work.capacity
        buffer.init_weight(np.arange(work.capacity))
        del filled
    # Its add() takes a Batch, and making those is left out of the time.
    steps = [
        Batch(obs=obs, act=action, rew=reward, obs_next=next_obs, terminated=done, truncated=False)
        for obs, action, reward, next_obs, done in work.steps(stacks)
    ]

    def add_episode() -> None:
        for step in steps:
            buffer.add(step)

    def cycle(size: int, priorities: Any) -> None:
        buffer.update_weight(buffer.sample(size)[1], priorities)

    return work.subject(buffer, add_episode, cycle)


def _torchrl(work: Workload) -> Subject | None:
    import torch
    from tensordict import TensorDict
    from torchrl.data import LazyTensorStorage, PrioritizedReplayBuffer, ReplayBuffer

    if work.kind == "3-step":  # Its collectors compute those, not its buffer.
        return None
    storage, stacks = LazyTensorStorage(work.capacity), work.stacks()
    if work.kind == "prioritized":
        buffer = PrioritizedReplayBuffer(alpha=ALPHA, beta=BETA, storage=storage)
    else:
        buffer = ReplayBuffer(storage=storage)

    def tensors(columns: Any, batch_size: list[int]) -> Any:
        names = "obs", "action", "reward", "next_obs", "done"
        return TensorDict(dict(zip(names, map(torch.as_tensor, columns), strict=True)), batch_size)

    for block in work.blocks(stacks):
        buffer.extend(tensors(block, [len(block[0])]))
    steps = [tensors(step, []) for step in work.steps(stacks)]

    def add_episode() -> None:
        for step in steps:
            buffer.add(step)

    def cycle(size: int, priorities: Any) -> None:
        indices = buffer.sample(size, return_info=True)[1]["index"]
        buffer.update_priority(indices, torch.from_numpy(priorities))

    return work.subject(buffer, add_episode, cycle)


# By the name shown: the distribution to look for, and its adapter. None keeps episodes by return.
PEERS: dict[str, tuple[str, Contender]] = {
    "cpprb": ("cpprb", _cpprb),
    "SB3": ("stable-baselines3", _stable_baselines3),
    "Tianshou": ("tianshou", _tianshou),
    "TorchRL": ("torchrl", _torchrl),
}
