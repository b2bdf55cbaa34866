"""The protocol that the loop drives, and the plumbing that every agent needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from rlctl._declaring import our_value
from rlctl._errors import InputError
from rlctl.acting._actions import NONE_LEGAL, ActionList, ActionRange
from rlctl.acting._exploration import Clock, linear
from rlctl.acting._policy import Policy
from rlctl.acting._runner import Inputs, Slot, shape_check
from rlctl.engine import Adam
from rlctl.engine._engine import Engine
from rlctl.engine._figures import Gauges
from rlctl.engine._recorded import Result
from rlctl.engine._shared import Readout
from rlctl.learning import _state
from rlctl.learning._observing import features_for, fitted_to, normalizer_for
from rlctl.learning._settings import AgentSettings
from rlctl.networks._inference import Inference
from rlctl.networks._network import Architecture, Conditioned, network
from rlctl.networks._treatments import Treatment


@dataclass(frozen=True)
class Task:
    """What an agent is built for. rlctl makes it; an agent reads the two spaces."""

    observation_space: Space[Any]
    action_space: Space[Any]
    masked: bool
    streams: int
    seed: np.random.SeedSequence
    engine: Engine
    trains: bool = True  # False when only the policy is wanted, which needs no room for replay
    clock: Clock | None = None  # the run's, where the agent is one of a team
    treatments: Sequence[Treatment] = ()  # of the observation's parts, where a run settled them


class Agent(ABC):
    """`act`, then `observe` what came of it, then `update`, for each step.

    A subclass builds its networks in `__init__` and gives `choose`, `remember`, `update` and
    `policy`. Its attributes are saved in checkpoints, with all that is inside them.
    """

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    default_steps: ClassVar[int] = 100_000
    _found_anew: ClassVar[tuple[str, ...]] = ()  # weights that a run to start from need not have

    def __init__(self, task: Task, settings: Any, actions: ActionList | ActionRange) -> None:
        self.task, self.settings, self.device = task, settings, task.engine.device
        if isinstance(actions, ActionList) and our_value(settings, "mask_order") == "space":
            actions._let_masks_follow_space()
        self.actions = actions.to(self.device)
        self.learning = True
        self.steps = self.episodes = self.updates = 0
        self.random = np.random.default_rng(task.seed)
        self.masked = task.masked and isinstance(actions, ActionList)
        features = features_for(settings, task.observation_space, task.treatments)
        self.features = features.to(self.device)
        self.normalizer = normalizer_for(settings, self.features)
        mask_size = actions.count if isinstance(actions, ActionList) and self.masked else None
        self.inputs = Inputs(self.features, mask_size, self.device, task.streams)
        self.gauges = Gauges(self.device)
        self.in_episode = [False] * task.streams
        # A copy, since an environment may overwrite its observation while it steps.
        self._seen = tuple(
            Slot(task.observation_space, torch.device("cpu")) for _ in self.in_episode
        )
        self._pending: dict[int, tuple[Any, Any]] = {}
        self._rates: dict[Adam, float] = {}
        # Two underscores, since a user's subclass may have these names for itself.
        self.__check_shape = shape_check(task.observation_space)
        self.__run_clock = task.clock if our_value(settings, "schedule_by") == "run" else None

    @abstractmethod
    def choose(self, mask: Any, stream: int) -> Any:
        """An exploring action for the current observation: an index, or a vector in [-1, 1]."""

    @abstractmethod
    def remember(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        stream: int,
    ) -> None:
        """Store a transition. With masks, an observation is a pair of itself and its mask."""

    @abstractmethod
    def update(self) -> None:
        """Make the updates that are due."""

    @abstractmethod
    def policy(self) -> Policy:
        """The deterministic policy. It shares the agent's networks, so it stays current."""

    def sampling_policy(self) -> Policy:
        raise InputError(f"{type(self).__name__} learns no distribution to sample actions from.")

    def start_episode(self, stream: int) -> None:  # noqa: B027 (optional)
        """Called before an episode's first `choose`."""

    def act(self, obs: Any, action_mask: Any = None, stream: int = 0) -> Any:
        """An exploring action, as the environment takes it. `stream` numbers the environment."""
        if getattr(obs, "shape", None) != self.inputs.shape:
            self.__check_shape(obs, "obs")
        mask = self.actions._listed(action_mask) if self.masked else None  # type: ignore[operator]
        if mask is not None and not np.count_nonzero(mask):
            raise InputError(NONE_LEGAL)
        first = not self.in_episode[stream]
        if first:
            self.in_episode[stream] = True
            self.start_episode(stream)
        if self.normalizer and self.learning:
            self.normalizer.add(obs)
        self._seen[stream].set(obs)
        self.inputs.show(obs, mask, stream, first)
        action = self.choose(mask, stream)
        self._pending[stream] = (action, mask)
        return self.actions.for_env(action)

    def observe(
        self,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        action_mask: Any = None,
        stream: int = 0,
    ) -> None:
        """What followed the last `act`. `action_mask` is that of `next_obs`."""
        if stream not in self._pending:
            raise InputError("observe() reports what followed an action. Call act() first.")
        # Whether None will do is up to `remember`.
        if (
            getattr(next_obs, "shape", None) != self.inputs.shape
            and self.learning
            and next_obs is not None
        ):
            self.__check_shape(next_obs, "next_obs")
        next_mask = self.__next_mask(action_mask) if self.masked else None
        action, mask = self._pending.pop(stream)
        if self.learning:
            obs = self._seen[stream].value
            if self.masked:
                obs, next_obs = (obs, mask), (next_obs, next_mask)
            self.steps += 1
            self.remember(obs, action, reward, next_obs, terminated, truncated, stream)
        if terminated or truncated:
            self.in_episode[stream] = False
            self.episodes += self.learning

    def __next_mask(self, mask: Any) -> Any:
        """At an episode's end none may be legal, and a target needs one to take its maximum."""
        actions: Any = self.actions
        flags = actions._listed(mask)
        return flags if np.count_nonzero(flags) else actions._listed(None)

    def _schedule_step(self) -> int:
        """How far its schedules are. One of a team may take part in few of the run's steps."""
        return self.steps if self.__run_clock is None else max(self.steps, self.__run_clock.steps)

    def network(self, outputs: int, **changes: Any) -> nn.Module:
        """From features to `outputs` numbers, as the settings say: `hidden=...` overrides one."""
        return network(self._architecture(**changes), outputs).to(self.device)

    def conditioned_network(
        self, extra: int, outputs: int, joins: str = "first", **changes: Any
    ) -> Conditioned:
        """The same, with a second input of `extra` numbers."""
        return Conditioned(self._architecture(**changes), extra, outputs, joins).to(self.device)

    def _architecture(
        self, hidden: Sequence[int] | None = None, layer_norm: bool | None = None
    ) -> Architecture:
        settings = self.settings
        return Architecture(
            self.features.shapes,
            settings.hidden if hidden is None else hidden,
            settings.activation,
            settings.layer_norm if layer_norm is None else layer_norm,
            settings.network,
        )

    def adam(self, parameters: Iterable[Tensor], lr: float | None = None) -> Adam:
        """An optimizer that follows the settings, the learning rate's schedule included."""
        settings = self.settings
        rate = settings.lr if lr is None else lr
        optimizer = Adam(
            parameters,
            rate,
            betas=settings.adam_betas,
            eps=settings.adam_eps,
            max_grad_norm=settings.max_grad_norm,
        )
        self._rates[optimizer] = rate
        return optimizer

    def schedule_rates(self) -> None:
        if self.settings.lr_end_share != 1:
            progress = self._schedule_step() / self.settings.lr_steps
            share = linear(1, self.settings.lr_end_share, progress)
            for optimizer, rate in self._rates.items():
                optimizer.set_lr(rate * share)

    def record(self, function: Callable[[], Result]) -> Callable[[], Result]:
        """`rlctl.engine.record`, on this run's engine."""
        return self.task.engine.record(function).__call__

    def record_acting(self, function: Callable[[Tensor, Any], Tensor]) -> Callable[[], Any]:
        """Record `function(features, mask)` on the current observation. It gives a NumPy row."""
        inference = Inference(part.value for part in _state.networks_of(self))

        def acting() -> Tensor:
            with inference:
                return function(self.features(self.inputs.obs), self.inputs.mask)

        acting.__qualname__ = f"{type(self).__name__}'s acting"
        return Readout(self.record(acting)).__call__

    def report(self, **figures: Tensor) -> None:
        """Within an update: log the mean of each figure, and stop the run if it is not finite."""
        for name, value in figures.items():
            self.gauges.add(name, value)

    def make_policy(self, module: nn.Module, command: Tensor | None = None) -> Policy:
        return Policy(self.features, module, self.actions, self.masked, command)

    def state_dict(self) -> dict[str, Any]:
        return self._keeper.capture(self)

    def weights(self) -> dict[str, Any]:
        """The part of the state that a policy, or a new run that starts from this one, needs."""
        return {part.name: part.state() for part in self._keeper.weights.parts(self)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes what `state_dict` or `weights` gave, and refuses what does not fit."""
        state = fitted_to(self.normalizer, state)
        if _state.LAYOUT in state or "steps" in state or not state.keys() <= self.weights().keys():
            self._keeper.restore(self, state)
        else:
            self._keeper.load_weights(self, state)

    @cached_property
    def _keeper(self) -> _state.Keeper:
        return _state.Keeper(self)
