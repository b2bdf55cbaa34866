"""Python's `random` and `np.random`, from which many environments draw."""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np


def seed_global_random(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


def seeded_reset(env: Any, seed: int) -> Any:
    """With these seeded too, an episode that draws from them can be replayed."""
    seed_global_random(seed)
    return env.reset(seed=seed)


def global_random_state() -> dict[str, Any]:
    version, words, spare_normal = random.getstate()
    return {
        "python": [version, np.array(words, np.uint32), spare_normal],
        "numpy": np.random.get_state(legacy=False),
    }


def set_global_random_state(state: Mapping[str, Any]) -> None:
    version, words, spare_normal = state["python"]
    random.setstate((version, tuple(map(int, words)), spare_normal))
    np.random.set_state(state["numpy"])


class GlobalRandomKept:
    """Leaves both as it found them. Not a generator, which would act when it is collected."""

    def __enter__(self) -> None:
        self._before = global_random_state()

    def __exit__(self, *_: object) -> None:
        set_global_random_state(self._before)
