"""Q-learning with the action as an input: one value for a state and an action, from a list."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from gymnasium import spaces
from torch import Tensor, nn

from rlctl._declaring import setting
from rlctl.acting._actions import ActionList, ActionListSettings, legal
from rlctl.acting._exploration import EpsilonGreedy, EpsilonSettings
from rlctl.acting._policy import Policy
from rlctl.engine import blend, frozen_copy
from rlctl.envs import Step
from rlctl.learning._agent import ReplayAgent, Task
from rlctl.learning._settings import ReplaySettings
from rlctl.memories._transitions import Batch
from rlctl.networks._network import Conditioned


@dataclass(frozen=True)
class ActionQSettings(ActionListSettings, EpsilonSettings, ReplaySettings):
    """The settings of `ActionQ`."""

    double: bool = setting(True, "The online network picks the next action; the target values it")
    action_bins: int = 5
    n_step: int = 5
    epsilon_repeat: int = 20
    max_grad_norm: float = 10.0


class ActionValues(nn.Module):
    """A network of features and one action's code, as the values of a list of actions."""

    codes: Tensor

    def __init__(self, network: Conditioned, codes: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("codes", codes, persistent=False)

    def forward(self, obs: Tensor) -> Tensor:
        """The value of every action in the list, from one batched pass."""
        return self.network.for_each(obs, self.codes)

    def of(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.network(obs, self.codes.index_select(0, action)).squeeze(1)


def action_codes(space: spaces.Space[Any], actions: ActionList) -> Tensor:
    """What the network sees of each action: its values in [-1, 1], or one-hot if Discrete."""
    if isinstance(space, spaces.Discrete):
        return torch.eye(actions.count)
    values = actions.values.reshape(actions.count, -1).astype(np.float64)
    low, high = values.min(axis=0), values.max(axis=0)
    return torch.from_numpy((2 * values - low - high) / np.where(high > low, high - low, 1)).float()


class ActionQ(ReplayAgent):
    """Learns one value for an observation and an action, and takes the best of a list."""

    Settings = ActionQSettings
    settings: ActionQSettings

    def __init__(self, task: Task, settings: ActionQSettings) -> None:
        actions = ActionList(task.action_space, settings.actions, settings.action_bins)
        super().__init__(task, settings, actions)
        codes = action_codes(task.action_space, actions).to(self.device)
        self.q = ActionValues(self.conditioned_network(codes.shape[1], 1), codes)
        self.q_target = frozen_copy(self.q)
        self.optimizer = self.adam(self.q.parameters())
        self.exploration = EpsilonGreedy(settings, actions.count, self.random, task.streams)
        self._greedy = self._record_for_rows(lambda obs, mask: legal(self.q(obs), mask).argmax(1))

    def _explore_rows(self, step: Step) -> Any:
        scheduled = self.exploration.epsilon(self._schedule_step(), self.episodes)
        return self.exploration.choose(1 if self.warming_up else scheduled, step, self._greedy)

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """r + discount * Q'(s', a'), where a' is the list's best by Q if double, else by Q'."""
        ranking = self.q if self.settings.double else self.q_target
        best = legal(ranking(batch.next_obs), batch.next_mask).argmax(dim=1)
        return batch.reward + batch.discount * self.q_target.of(batch.next_obs, best)

    def learn(self) -> None:
        batch = self.replay.batch()
        target = self.target(batch)
        value = self.q.of(batch.obs, batch.action)
        loss = self.replay.mean(F.mse_loss(value, target, reduction="none"), batch)
        self.optimizer.minimize(loss)
        self.replay.prioritize(value - target)
        self.report(loss=loss, q=self.replay._in_users_units(value))

    def move_targets(self) -> None:
        blend(self.q_target, self.q, self.settings.tau)

    def policy(self) -> Policy:
        return self.make_policy(self.q)
