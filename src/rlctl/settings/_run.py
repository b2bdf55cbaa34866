"""What to train on, for how long, where, and how often to evaluate and save."""

from dataclasses import dataclass
from typing import Any

from rlctl._declaring import setting, share_of_steps
from rlctl.engine._engine import ENGINES


@dataclass(frozen=True)
class RunSettings:
    """The settings of a run that are not its agent's."""

    agent: str = setting("", "The agent: one of rlctl's, or file.py:Class")
    env: str = setting("", "A Gymnasium id, file.py:Name, module:Name or citylearn:PATH")
    env_args: dict[str, Any] = setting(None, "Keyword arguments for the environment")
    wrappers: tuple[Any, ...] = setting((), "Gymnasium wrappers by name, or file.py:Class")
    delay_reward: bool = setting(False, "Pay all of an episode's reward at its end")
    num_envs: int = setting(1, "Environments stepped side by side", low=1, high=2**16)
    workers: bool = setting(False, "Step each of them in a process of its own")
    preset: bool | str = setting(True, "true takes the environment's preset, false none; or a name")
    steps: int = setting(1, "Environment steps to train for", low=1)
    seed: int = setting(0, "One seed gives one result", low=0)
    device: str = setting(
        "auto", "Where to train; auto goes by the size of the work", choices=("auto", "cpu", "cuda")
    )
    engine: str = setting("auto", "What runs the recorded steps", choices=ENGINES)
    threads: int = setting(1, "Threads for wide networks, ours and torch's", low=1, high=1024)
    eval_every: int = setting(
        0, "Steps between evaluations; 0 is only at the end", low=0, derive=share_of_steps(0.1)
    )
    eval_episodes: int = setting(10, "Episodes in each; the highest mean is kept as best", low=1)
    final_episodes: int = setting(
        20, "Fresh episodes that best is then scored on; 0 is none", low=0
    )
    eval_max_steps: int = setting(10_000, "An evaluation episode is cut off at this length", low=1)
    checkpoint_every: int | str = setting(
        "auto",
        "Steps between checkpoints; 0 is only at the end; auto spends about 3% of the time on them",
        low=0,
        choices=("auto",),
    )
    log_every: int = setting(1000, "Steps between rows of training figures", low=1)
    tensorboard: bool = setting(False, "Also write the metrics for TensorBoard")
