"""The state of the random generators of NumPy, torch and Python."""

from random import Random, SystemRandom
from typing import Any

import numpy as np
import torch


def is_generator(cls: type) -> bool:
    kinds = (np.random.Generator, np.random.RandomState, torch.Generator, Random)
    return issubclass(cls, kinds) and not issubclass(cls, SystemRandom)


def generator_state(generator: Any) -> dict[str, Any]:
    if isinstance(generator, np.random.Generator):
        return dict(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        return dict(generator.get_state(legacy=False))
    if isinstance(generator, torch.Generator):
        return {"bytes": generator.get_state()}
    version, words, spare_normal = generator.getstate()
    return {"version": version, "words": np.array(words, np.uint32), "normal": [spare_normal]}


def set_generator_state(generator: Any, state: dict[str, Any]) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, torch.Generator):
        generator.set_state(state["bytes"])
    else:
        generator.setstate((state["version"], tuple(state["words"].tolist()), *state["normal"]))
