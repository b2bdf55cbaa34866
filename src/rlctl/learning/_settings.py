"""The settings that agents share."""

from dataclasses import dataclass
from typing import Any

from rlctl._declaring import Added, Changed, leave_taken_names, setting, share_of_steps
from rlctl.buffers._hindsight import STRATEGIES
from rlctl.networks._network import ACTIVATIONS


@dataclass(frozen=True)
class AgentSettings:
    """The settings of every agent: its networks and its optimizer."""

    hidden: tuple[int, ...] = setting((64, 64), "Units in each hidden layer", low=1)
    activation: str = setting("relu", "Between the layers", choices=tuple(ACTIVATIONS))
    layer_norm: bool = setting(False, "Normalise hidden layers; for an actor-critic, the critics'")
    network: str = setting("", "Your own module in place of the layers: file.py:Class", code=True)
    convolutions: bool = setting(True, "Encode observations that look like images with them")
    frame_stack: int = setting(1, "Observations that the network sees at once", low=1, high=256)
    normalize_obs: bool = setting(True, "Scale observations by their running mean and variance")
    observations: str = setting(
        "auto",
        "auto tells tables and codes from images, and leaves wild readings out; plain does not",
        choices=("auto", "plain"),
        as_before=Added("plain", kept_for=("agent", "network", "objective")),
    )
    batch_size: int = setting(64, "Samples in an update", low=1, high=2**20)
    lr: float = setting(1e-3, "Adam's learning rate", above=0)
    lr_end_share: float = setting(
        0.05, "The share of it that is left after lr_steps", low=0, high=1
    )
    lr_steps: int = setting(1, "Steps over which it falls", low=1, derive=share_of_steps(1))
    adam_betas: tuple[float, float] = setting((0.9, 0.999), "Adam's decay rates", low=0, below=1)
    adam_eps: float = setting(1e-8, "Adam's epsilon", above=0)
    max_grad_norm: float = setting(0.0, "Gradients are clipped to this norm; 0 is off", low=0)
    mask_order: str = setting(
        "space",
        "Whether a mask's flags follow a Discrete space, or your list of its actions",
        choices=("space", "list"),
        as_before=Added("list"),
    )
    schedule_by: str = setting(
        "run",
        "In a team, whether schedules count the run's steps, or each agent's own",
        choices=("run", "agent"),
        as_before=Added("agent"),
    )

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        leave_taken_names(cls)


@dataclass(frozen=True)
class ReplaySettings(AgentSettings):
    """The settings of an agent that learns from replayed transitions."""

    gamma: float = setting(0.99, "The discount for each step", low=0, high=1)
    reward_scale: float | str = setting(
        "auto",
        "Rewards are multiplied by this for learning; auto makes their units not matter",
        above=0,
        choices=("auto",),
        as_before=Changed(1.0, kept_for=("agent", "objective")),
    )
    buffer_size: int = setting(100_000, "Transitions kept; 0 keeps them all", low=0, high=2**31)
    learning_starts: int = setting(1000, "Steps of random actions before the first update", low=0)
    wait_until_full: bool = setting(False, "Also make no update until the buffer is full")
    train_every: int = setting(1, "Steps between rounds of updates", low=1)
    updates: int = setting(1, "Updates in a round", low=1)
    target_every: int = setting(1, "Updates between moves of the target; 0 is once a round", low=0)
    tau: float = setting(0.02, "The share of the way that it moves; 1 copies", above=0, high=1)
    n_step: int = setting(1, "Steps of real reward in a target", low=1, high=1000)
    replace: bool = setting(True, "Sample with replacement")
    prioritized: bool = setting(False, "Sample in proportion to the last error")
    priority_alpha: float = setting(0.6, "The power that priorities are raised to", low=0, high=1)
    priority_beta: float = setting(0.4, "The first power of the importance weights", low=0, high=1)
    beta_steps: int = setting(1, "Steps in which it rises to 1", low=1, derive=share_of_steps(1))
    hindsight: bool | str = setting(
        "auto",
        "Also learn from goals that were reached by chance; auto is in a goal environment",
        choices=("auto",),
        as_before=Added(False, kept_for=("agent", "make_agent")),
    )
    hindsight_goal: str = setting(
        "future",
        "The step of its episode whose goal a transition gets",
        choices=STRATEGIES,
        as_before=Added("future"),
    )
    hindsight_share: float = setting(
        0.8, "The share of a batch that gets one", low=0, high=1, as_before=Added(0.8)
    )
