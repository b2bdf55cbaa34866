"""The defaults of a run with many environments, whose steps are cheap and come in bulk."""

import math
from collections.abc import Collection, Mapping
from typing import Any

_ENVS_FOR_A_USUAL_RUN = 64  # Up to about so many, the usual settings learn as soon as any.
_PACE = ("train_every", "updates", "rollout_steps", "batch_size")
_IN_STEPS = ("steps", "learning_starts", "epsilon_steps", "eval_every", "log_every")


def scaled_to_envs(
    values: Mapping[str, Any], usual_steps: int, chosen: Collection[str]
) -> dict[str, int]:
    """The usual run's learning, spread over more steps, so that each copy plays whole episodes.

    A user who has `chosen` any part of the pace keeps all of it, and one who has chosen few steps
    still gets a usual run's updates.
    """
    if not {"train_every", "rollout_steps"} & values.keys() or any(
        name in chosen for name in _PACE
    ):
        return {}
    count = values["num_envs"]
    factor = min(count // _ENVS_FOR_A_USUAL_RUN, math.isqrt(count) // 2)
    if "steps" in chosen:
        factor = min(factor, values["steps"] // usual_steps)
    if factor < 2:
        return {}
    wider = 2 if factor >= 8 else 1
    factors = dict.fromkeys(_IN_STEPS, factor) | {"train_every": factor * wider}
    factors["rollout_steps"] = factor * wider
    factors["batch_size"] = factor if "rollout_steps" in values else wider
    return {n: values[n] * by for n, by in factors.items() if n in values and n not in chosen}
