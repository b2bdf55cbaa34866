"""Replay buffers in C++, for any training loop. Importing them does not import torch."""

from rlctl.buffers._batches import Batch, EpisodeBatch, SequenceBatch
from rlctl.buffers._episode_buffer import EpisodeBuffer
from rlctl.buffers._frame_stack import FrameStack
from rlctl.buffers._hindsight import Hindsight
from rlctl.buffers._replay import PrioritizedReplayBuffer, ReplayBuffer
from rlctl.buffers._sum_tree import SumTree

__all__ = [
    "Batch",
    "EpisodeBatch",
    "EpisodeBuffer",
    "FrameStack",
    "Hindsight",
    "PrioritizedReplayBuffer",
    "ReplayBuffer",
    "SequenceBatch",
    "SumTree",
]

# Pickles and messages then use the public name, and the private modules are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
