"""Where a run's time goes, and the least that it could take on this machine."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from rlctl.engine import record
from rlctl.envs._copies import Copies
from rlctl.training._trainer import Trainer


class Profile:
    """Times the parts of a run. The timers slow it a little, so its total is not reported."""

    def __init__(self, training: Trainer) -> None:
        self._training = training
        self._seconds: dict[str, float] = defaultdict(float)
        roster, source = training.roster, training.loop.source
        envs = source.pool.envs if isinstance(source, Copies) else [source.env]  # type: ignore[attr-defined]
        for env in envs:
            self._time(env, "step", "environment")
            self._time(env, "reset", "environment")
        for agent in roster.agents.values():
            self._time(agent, "update", "update")
            self._time(agent, "_act_on_rows", "acting")
            self._time(agent, "_observe_rows", "storing")
            store = getattr(agent, "replay", None) or agent.memory  # type: ignore[attr-defined]
            self._time(store, "sample", "sampling")

    def _time(self, owner: Any, method: str, part: str) -> None:
        function, seconds, clock = getattr(owner, method), self._seconds, time.perf_counter

        def timed(*arguments: Any, **keywords: Any) -> Any:
            start = clock()
            result = function(*arguments, **keywords)
            seconds[part] += clock() - start
            return result

        setattr(owner, method, timed)

    def summary(self) -> dict[str, Any]:
        spent, total = self._seconds, self._training.loop.seconds
        parts = {
            "environment": spent["environment"],
            "acting": spent["acting"],
            "buffer": spent["storing"] + spent["sampling"],
            "update": spent["update"] - spent["sampling"],
        }
        parts["rest"] = total - sum(parts.values())
        arithmetic = sum(f._flops_so_far for f in self._training.roster.engine.recorded)
        rate = best_matrix_rate()
        return {
            "shares": {name: seconds / total for name, seconds in parts.items()},
            "gflops": rate / 1e9,
            "limit_seconds": parts["environment"] + arithmetic / rate,
        }


def best_matrix_rate() -> float:
    """Operations a second on one thread: the best of torch's product and ours, at their best."""
    torch.set_num_threads(1)
    small = [torch.randn(96, 96), torch.randn(96, 64)]
    large = [torch.randn(768, 768) for _ in range(3)]
    # With no ReLU between the products, or the zeros that they skip would count as work.
    ours = record(lambda: [torch.mm(*small) @ small[1][:64] for _ in range(20)])
    return max(
        _rate(ours, 20 * 2 * 96 * 64 * (96 + 64)),
        _rate(lambda: torch.mm(large[0], large[1], out=large[2]), 2 * 768**3),
    )


def _rate(function: Callable[[], Any], operations: int) -> float:
    times = []
    for _ in range(25):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return operations / min(times)
