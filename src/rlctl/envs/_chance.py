"""Tells whether an environment's next episode must be the same as its last."""

import hashlib
import pickle
import random
from typing import Any

import numpy as np
from gymnasium.utils import seeding


def settled_state(env: Any, seed: int) -> bytes | None:
    """A digest of all that it holds, which a counter or a generator of its own would change.

    None if that cannot be had, or if it has drawn from the streams that its reset's `seed` set.
    """
    now: Any = np.random.get_state()
    fresh: Any = np.random.RandomState(seed).get_state()
    if now[2:] != fresh[2:] or not np.array_equal(now[1], fresh[1]):
        return None
    if random.getstate() != random.Random(seed).getstate():
        return None
    digest, unused = hashlib.sha256(), seeding.np_random(seed)[0].bit_generator.state
    while env is not None:
        held = dict(getattr(env, "__dict__", {}))
        env, usual = held.pop("env", None), held.pop("_np_random", None)
        if usual is not None and getattr(getattr(usual, "bit_generator", 0), "state", 0) != unused:
            return None
        held.pop("_np_random_seed", None)
        try:
            digest.update(pickle.dumps(held))
        except Exception:  # It holds a connection, say, behind which anything may happen.
            return None
    return digest.digest()
