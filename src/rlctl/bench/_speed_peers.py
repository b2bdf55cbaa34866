"""Trains a case in Stable-Baselines3 or SBX, which share an interface."""

import importlib
import time
from typing import Any

from rlctl.bench._speed_cases import PEER_MODULES, SB3, Case
from rlctl.envs._registry import find_spec


def train_peer(peer: str, case: Case, seed: int, device: str) -> dict[str, Any]:
    import gymnasium
    import torch

    torch.set_num_threads(1)
    library = importlib.import_module(PEER_MODULES[peer])
    env, ours = gymnasium.make(find_spec(case.env).id), case.settings
    policy = {"net_arch": list(ours["hidden"])}
    if len(env.observation_space.shape or ()) == 3:
        policy["features_extractor_class"] = _small_convolutions()  # type: ignore[assignment]
    options = {
        "learning_rate": ours["lr"],
        "train_freq": ours["train_every"],
        "gradient_steps": ours["updates"],
        **{
            key: ours[key]
            for key in ("buffer_size", "learning_starts", "batch_size", "tau", "gamma")
        },
    }
    if case.agent == "dqn":
        steps_between = ours["target_every"] * ours["train_every"] // ours["updates"]
        options["target_update_interval"] = steps_between
        options["exploration_fraction"] = ours["epsilon_steps"] / ours["steps"]
        options["exploration_final_eps"] = ours["epsilon_end"]
    where = {"device": device} if peer == SB3 else {}
    algorithm = getattr(library, case.agent.upper())
    model = algorithm("MlpPolicy", env, policy_kwargs=policy, seed=seed, **options, **where)
    start = time.perf_counter()
    model.learn(ours["steps"])
    model.predict(env.reset()[0])  # waits for work that is still queued
    return {"train_seconds": time.perf_counter() - start, "updates": model._n_updates}


def _small_convolutions() -> type:
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    from rlctl.networks._layers import Convolutions

    class Extractor(BaseFeaturesExtractor):
        def __init__(self, space: Any) -> None:
            height, width, channels = space.shape
            layers = Convolutions((channels, height, width), "relu")
            super().__init__(space, layers.size)
            self.layers = layers

        def forward(self, obs: Any) -> Any:
            return self.layers(obs.permute(0, 3, 1, 2))

    return Extractor
