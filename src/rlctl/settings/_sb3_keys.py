"""What each key of Stable-Baselines3 and of its zoo is in rlctl's settings."""

import ast
import importlib.util
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

Settings = dict[str, Any]
GIVEN = " given"  # the key, among a run's settings, of the names that are no defaults


class NoCounterpartError(Exception):
    """A key, or a value of it, that no setting stands for. Its text may say what does."""


RENAMED = {
    "total_timesteps": "steps",
    "n_timesteps": "steps",
    "n_envs": "num_envs",
    "env_kwargs": "env_args",
    "eval_env_kwargs": "eval_env_args",
    "exploration_initial_eps": "epsilon_start",
    "exploration_final_eps": "epsilon_end",
    "target_policy_noise": "target_noise",
    "eval_freq": "eval_every",
    "n_eval_episodes": "eval_episodes",
    "save_freq": "checkpoint_every",
    "n_stack": "frame_stack",
    "norm_obs": "normalize_obs",
    "prioritized_replay": "prioritized",
    "prioritized_replay_alpha": "priority_alpha",
    "double_q": "double",
    "n_epochs": "epochs",
    "vf_coef": "value_weight",
    "goal_selection_strategy": "hindsight_goal",
    "lstm_hidden_size": "memory_size",
}
# The setting to offer for a slip in one of these, though its value may need converting.
NEAREST = RENAMED | {
    "learning_rate": "lr",
    "net_arch": "hidden",
    "train_freq": "train_every",
    "gradient_steps": "updates",
    "target_kl": "max_kl",
}
# Both toolkits have these, though not every agent does.
SHARED = (
    *("gamma", "tau", "buffer_size", "learning_starts", "target_entropy", "target_noise_clip"),
    *("gae_lambda", "normalize_advantage", "log_std_init"),
)
# Tables of further keys.
TABLES = ("policy_kwargs", "optimizer_kwargs", "normalize_kwargs", "replay_buffer_kwargs")
ON_POLICY = ("gae_lambda", "clip_range", "n_epochs", "vf_coef", "target_kl", "normalize_advantage")
FOR_PPO = "it is one of PPO's, so name ppo as the agent"
WITHOUT = {
    "copy_info_dict": "info is kept where the environment's functions read it",
    **dict.fromkeys(
        ("n_lstm_layers", "enable_critic_lstm", "shared_lstm", "lstm_kwargs"),
        "one recurrent layer serves all of an agent's networks",
    ),
    "features_extractor_class": "a module of your own goes in network",
    "optimizer_class": "the optimizer is Adam",
    "normalize_images": "images are always scaled",
    "callback": "evaluation and checkpoints are always on",
    "monitor_kwargs": "numbers in info are reported by themselves",
    "vec_env_wrapper": "see wrappers, normalize_obs and frame_stack",
    "clip_range_vf": "the critic's error is not clipped",
    "ortho_init": "the first weights of ppo are always orthogonal",
    **dict.fromkeys(("use_rms_prop", "rms_prop_eps"), "the optimizer is Adam"),
    **dict.fromkeys(
        ("use_sde", "sde_sample_freq", "use_sde_at_warmup", "full_std", "use_expln"),
        "there is no state-dependent exploration",
    ),
    **dict.fromkeys(
        (
            *("optimize_memory_usage", "verbose"),
            *("stats_window_size", "log_interval", "progress_bar", "reset_num_timesteps"),
            *("tb_log_name", "n_critics", "squash_output", "features_extractor_kwargs"),
            *("clip_mean", "clip_obs", "clip_reward", "weight_decay", "vec_env_kwargs"),
            *("n_quantiles", "top_quantiles_to_drop_per_net"),
            *("rollout_buffer_class", "rollout_buffer_kwargs"),
        ),
        "",
    ),
}
_OU_THETA, _OU_DT = 0.15, 0.01


def as_table(value: Any) -> dict[str, Any]:
    """The zoo writes tables as Python in a string, which is read here and never run."""
    if isinstance(value, list):  # --set takes its commas for a list's
        value = ",".join(map(str, value))
    if isinstance(value, str):
        value = _literal(ast.parse(value.strip(), mode="eval").body)
    if value is not None and not isinstance(value, Mapping):
        raise ValueError(value)
    return {str(key): part for key, part in (value or {}).items()}


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict":
        return {each.arg: _literal(each.value) for each in node.keywords}
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {_literal(key): _literal(value) for key, value in pairs if key}
    if isinstance(node, ast.List | ast.Tuple):
        return [*map(_literal, node.elts)]
    try:
        return ast.literal_eval(node)
    except ValueError:
        return ast.unparse(node)  # a name, such as nn.ReLU


def _learning_rate(value: Any, _: Settings) -> Settings:
    """rlctl's rate falls unless it is told otherwise, and SB3's stays."""
    return dict(zip(("lr", "lr_end_share"), _schedule(value), strict=True))


def _schedule(value: Any) -> tuple[float, float]:
    """The first value, and the share of it that is left at the end."""
    if callable(value):  # of the share of the run that is left
        return value(1.0), value(0.0) / value(1.0)
    return float(str(value).removeprefix("lin_")), 0 if str(value).startswith("lin_") else 1


def _policy(value: Any, _: Settings) -> Settings:
    if "Lstm" not in str(value):
        raise NoCounterpartError("the network follows from the observation space")
    return {"recurrent": True}


def _replay_buffer_class(value: Any, _: Settings) -> Settings:
    if "HerReplayBuffer" not in str(value):
        raise NoCounterpartError("")
    return {"hindsight": True}


def _net_arch(value: Any, run: Settings) -> Settings:
    if isinstance(value, str) or (isinstance(value, list) and "dict(" in str(value[:1])):
        value = as_table(value)
    if not isinstance(value, Mapping):
        return {"hidden": value}
    if "actor_hidden" not in run:
        return {"hidden": value.get("qf", value.get("pi"))}
    return {"actor_hidden": value["pi"], "critic_hidden": value.get("qf", value.get("vf"))}


def _activation(value: Any, _: Settings) -> Settings:
    name = getattr(value, "__name__", value).rpartition(".")[2].lower()
    return {"activation": name.replace("leaky", "leaky_").replace("__", "_")}


def _n_steps(value: Any, run: Settings) -> Settings:
    """PPO's counts the steps of each environment, of which SB3 has one unless it is told."""
    if "rollout_steps" not in run:
        return {"n_step": value}
    if "num_envs" in run[GIVEN]:
        return {"rollout_steps": int(value) * run["num_envs"]}
    return {"rollout_steps": int(value), "num_envs": 1}


def _clip_range(value: Any, _: Settings) -> Settings:
    return dict(zip(("clip_range", "clip_end_share"), _schedule(value), strict=True))


def _one_network(value: Any, run: Settings) -> Settings:
    if "one_network" not in run:
        raise NoCounterpartError("")
    return {"one_network": "auto" if value else False}


def _ent_coef(value: Any, run: Settings) -> Settings:
    if "entropy_weight" in run:
        return {"entropy_weight": float(value), "entropy_end_share": 1}
    if str(value).startswith("auto"):
        return {"temperature": float(value.partition("_")[2] or 1), "learn_temperature": True}
    # A fixed weight is in the reward's own units.
    return {"temperature": float(value), "learn_temperature": False, "reward_scale": 1}


def _target_entropy(value: Any, _: Settings) -> Settings:
    if value != "auto":
        raise NoCounterpartError("divide it by the action's dimensions, and give that")
    return {"target_entropy": -1}


def _normalize(value: Any, _: Settings) -> Settings:
    if not isinstance(value, bool):
        table = as_table(value)
        rewards = _norm_reward(table.get("norm_reward", True), {})
        return {"normalize_obs": table.get("norm_obs", True), **rewards}
    return {"normalize_obs": value, **_norm_reward(value, {})}


def _norm_reward(value: Any, _: Settings) -> Settings:
    return {"reward_scale": "auto" if value else 1}


def _noise_type(value: Any, _: Settings) -> Settings:
    if "ornstein-uhlenbeck" in value:
        return {"noise": "ou", "noise_theta": _OU_THETA * _OU_DT}
    return {"noise": {"normal": "gaussian"}[value]}


def _noise_std(value: Any, run: Settings) -> Settings:
    """SB3 steps its Ornstein-Uhlenbeck process by dt, and rlctl by 1."""
    return {"noise_sigma": float(value) * (math.sqrt(_OU_DT) if run.get("noise") == "ou" else 1)}


def _action_noise(value: Any, run: Settings) -> Settings:
    if value is None:
        return {"noise_sigma": 0}
    if isinstance(value, int | float):
        return {"noise_sigma": value}
    if not hasattr(value, "_sigma"):
        return {"noise": "ou" if "ornstein" in str(value).lower() else "gaussian"}
    sigma = float(np.mean(value._sigma))
    if not hasattr(value, "_theta"):
        return {"noise": "gaussian", "noise_sigma": sigma}
    dt = value._dt
    return {"noise": "ou", "noise_theta": value._theta * dt, "noise_sigma": sigma * math.sqrt(dt)}


def _train_freq(value: Any, run: Settings) -> Settings:
    """SB3 counts steps of all its environments together, and rlctl those of each."""
    count, unit = value if isinstance(value, list | tuple) else (value, "step")
    if unit == "episode":
        return {"train_between_episodes": True, "train_every": 1}
    return {"train_every": int(count) * run["num_envs"]}


def _gradient_steps(value: Any, run: Settings) -> Settings:
    if value == -1:  # one for each step
        return {"updates": run["train_every"]}
    if run["train_between_episodes"]:
        raise NoCounterpartError("updates are counted for each step, and not for each episode")
    return {"updates": value}


def _target_update_interval(value: Any, run: Settings) -> Settings:
    if "epsilon_end" not in run:  # SAC's counts updates already.
        return {"target_every": value}
    # DQN's counts steps, and copies the whole network between two rounds of updates.
    rounds = max(1, round(value / run["train_every"]))
    return {"target_every": rounds * run["updates"], "tau": 1}


def _env_wrapper(value: Any, run: Settings) -> Settings:
    entries = value if isinstance(value, list | tuple) else [value]
    found = [wrapper for entry in entries if (wrapper := _wrapper(entry))]
    if not found:
        raise NoCounterpartError("rlctl does the work of that wrapper by itself")
    return {"wrappers": found}


def _wrapper(entry: Any) -> Any:
    ((path, arguments),) = entry.items() if isinstance(entry, Mapping) else [(entry, None)]
    if isinstance(path, type):
        path = f"{path.__module__}.{path.__name__}"
    module, _, name = path.rpartition(".")
    package = module.partition(".")[0]
    if name in ("AtariWrapper", "Monitor"):
        return None
    if package not in ("", "gym", "gymnasium"):
        if not importlib.util.find_spec(package):
            raise NoCounterpartError(f"install {package}, and name {module}:{name} in wrappers")
        name = f"{module}:{name}"
    elif name not in gymnasium.wrappers.__all__:
        raise NoCounterpartError(f"Gymnasium has no wrapper {name}")
    return {"name": name, **arguments} if arguments else name


# Each is given the value, and the run's settings as those before it have left them.
CONVERTED: dict[str, Callable[[Any, Settings], Settings]] = {
    "learning_rate": _learning_rate,
    "lr": _learning_rate,
    "eps": lambda value, _: {"adam_eps": value},
    "betas": lambda value, _: {"adam_betas": value},
    "n_steps": _n_steps,
    "clip_range": _clip_range,
    "target_kl": lambda value, _: {"max_kl": 1.5 * (value or 0)},  # which is where SB3 stops
    "share_features_extractor": _one_network,
    "policy": _policy,
    "replay_buffer_class": _replay_buffer_class,
    "n_sampled_goal": lambda value, _: {"hindsight_share": int(value) / (int(value) + 1)},
    "net_arch": _net_arch,
    "activation_fn": _activation,
    "ent_coef": _ent_coef,
    "target_entropy": _target_entropy,
    "normalize": _normalize,
    "norm_reward": _norm_reward,
    "noise_type": _noise_type,
    "noise_std": _noise_std,
    "action_noise": _action_noise,
    "policy_delay": lambda value, _: {"actor_every": value, "target_every": value},
    "exploration_fraction": lambda x, run: {"epsilon_steps": max(1, round(x * run["steps"]))},
    "train_freq": _train_freq,
    "gradient_steps": _gradient_steps,
    "target_update_interval": _target_update_interval,
    "env_wrapper": _env_wrapper,
    "wrapper_class": _env_wrapper,
    "vec_env_cls": lambda value, _: {"workers": "subproc" in str(value).lower()},
    "tensorboard_log": lambda value, _: {"tensorboard": bool(value)},
}
# Outside optimizer_kwargs, eps is more likely to mean exploration's.
KEYS = sorted({*RENAMED, *CONVERTED, *TABLES, *WITHOUT, *SHARED} - {"eps", "betas", "lr"})
