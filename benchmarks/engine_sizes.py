"""Times one DQN update on the native engine and in eager torch, across widths and batches.

It also sets two threads beside one. It takes about three minutes, and renews its tables in
docs/performance.md.
"""

import statistics
import time

import numpy as np
import torch
from gymnasium import spaces
from manual import markdown_table, publish

import rlctl

WIDTHS, BATCHES = (4, 64, 256, 1024, 2048), (1, 8, 64, 512, 4096)


def update_of(engine: str, threads: int, width: int, batch: int):
    settings = {
        "hidden": [width, width],
        "batch_size": batch,
        "learning_starts": 0,
        "device": "cpu",
    }
    agent = rlctl.make_agent(
        "dqn", spaces.Box(-1, 1, (8,)), spaces.Discrete(4), engine=engine, **settings
    )
    for obs in np.random.default_rng(0).normal(size=(20, 8)):
        agent.act(obs)
        agent.observe(obs[0], obs[::-1], False, False)
    agent.replay.sample(beta=0)
    torch.set_num_threads(threads)
    for _ in range(4 if engine == "native" else 1):  # the first calls trace the function
        agent.run_update()
    assert agent.task.engine.in_use == engine
    return agent


def speed_up(ways, width: int, batch: int) -> float:
    """Of the second way over the first. Each is an engine and its threads."""
    agents = [update_of(*way, width, batch) for way in ways]
    times: list[list[float]] = [[], []]
    deadline = time.perf_counter() + 0.5
    while len(times[0]) < 3 or time.perf_counter() < deadline:
        for (_, threads), agent, taken in zip(ways, agents, times, strict=True):
            torch.set_num_threads(threads)
            start = time.perf_counter()
            agent.run_update()
            taken.append(time.perf_counter() - start)
    return statistics.median(times[0]) / statistics.median(times[1])


def table(ways, widths, batches) -> str:
    rows = [["Width", *(f"Batch {batch:,}" for batch in batches)]]
    for width in widths:
        rows.append([f"{width:,}", *(f"{speed_up(ways, width, batch):.2f}" for batch in batches)])
    return markdown_table(rows)


if __name__ == "__main__":
    publish("performance.md", "sizes", table([("eager", 1), ("native", 1)], WIDTHS, BATCHES))
    by_threads = table([("native", 1), ("native", 2)], (64, 256, 512, 1024), (64, 256, 1024))
    publish("performance.md", "threads", by_threads)
