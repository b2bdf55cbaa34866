"""Trains a case in rl-tools, which compiles C++ for it first, and shares no process with torch."""

import importlib
import time
from typing import Any

import gymnasium
import numpy as np

from rlctl.bench._speed_cases import Case


def train_rl_tools(case: Case, seed: int) -> dict[str, Any]:
    def make() -> Any:
        env = gymnasium.make(case.env, disable_env_checker=True)
        return gymnasium.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))

    ours = case.settings
    (width,), layers = set(ours["hidden"]), len(ours["hidden"]) + 1
    shapes = {"HIDDEN_DIM": width, "NUM_LAYERS": layers, "ACTIVATION_FUNCTION": "FAST_TANH"}
    rounds = ours["steps"] // ours["rollout_steps"]
    module = importlib.import_module("rltools").PPO(
        make,
        enable_evaluation=False,
        interface_name="rlctl_benchmark",
        STEP_LIMIT=rounds,
        N_ENVIRONMENTS=ours["num_envs"],
        ON_POLICY_RUNNER_STEPS_PER_ENV=ours["rollout_steps"] // ours["num_envs"],
        N_EPOCHS=ours["epochs"],
        BATCH_SIZE=ours["batch_size"],
        OPTIMIZER_ALPHA=ours["lr"],
        ACTION_ENTROPY_COEFFICIENT=ours["entropy_weight"],
        INITIAL_ACTION_STD=1,
        **{f"{part}_{name}": x for part in ("ACTOR", "CRITIC") for name, x in shapes.items()},
    )
    state, start, done = module.State(seed), time.perf_counter(), 0
    while done < rounds:
        state.step()
        done += 1
    updates = done * ours["epochs"] * (ours["rollout_steps"] // ours["batch_size"])
    return {"train_seconds": time.perf_counter() - start, "updates": updates}
