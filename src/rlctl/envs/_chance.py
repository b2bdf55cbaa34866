"""Tells whether an environment has drawn anything at random since its reset."""

import random
from typing import Any

import numpy as np
from gymnasium.utils import seeding

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def has_not_drawn(env: Any, seed: int) -> bool:
    """From `np_random`, `random` or `np.random`. One that holds another generator may have."""
    now: Any = np.random.get_state()
    fresh: Any = np.random.RandomState(seed).get_state()
    if now[2:] != fresh[2:] or not np.array_equal(now[1], fresh[1]):
        return False
    unused = seeding.np_random(seed)[0].bit_generator.state
    while env is not None:
        for name, value in (attributes := getattr(env, "__dict__", {})).items():
            if name == "_np_random" and isinstance(value, np.random.Generator):
                if value.bit_generator.state != unused:
                    return False
            elif isinstance(value, _GENERATORS):
                return False
        env = attributes.get("env")
    return random.getstate() == random.Random(seed).getstate()
