"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rlctl.acting._actions import ActionRange
from rlctl.acting._exploration import ActionNoise
from rlctl.acting._policy import Policy
from rlctl.agents._critics import Critics
from rlctl.engine import blend, frozen_copy
from rlctl.learning._agent import Task
from rlctl.learning._replay_agent import ReplayAgent
from rlctl.learning._settings import ActorCriticSettings, NoiseSettings, setting
from rlctl.memories._transitions import Batch
from rlctl.networks._network import Squashed


@dataclass(frozen=True)
class DDPGSettings(NoiseSettings, ActorCriticSettings):
    saturation_penalty: float = setting(0.001, "On the square of the actor's tanh input", low=0)
    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    lr: float = 2e-3
    n_step: int = 3


class DDPG(ReplayAgent):
    Settings = DDPGSettings
    settings: DDPGSettings
    actions: ActionRange

    def __init__(self, task: Task, settings: DDPGSettings) -> None:
        super().__init__(task, settings, ActionRange(task.action_space))
        size = self.actions.size
        body = self.network(size, hidden=settings.actor_hidden, layer_norm=False)
        self.actor = Squashed(body, settings.action_scale)
        self.critics = Critics.of(self, size, count=1)
        self.actor_target, self.critics_target = frozen_copy(self.actor), frozen_copy(self.critics)
        self.actor_optimizer = self.adam(self.actor.parameters(), settings.actor_lr)
        self.critic_optimizer = self.adam(self.critics.parameters(), settings.critic_lr)
        self.noise = ActionNoise(settings, size, self.random, task.streams)
        self._action = self.record_acting(lambda obs, _: self.actor(obs))

    def start_episode(self, stream: int) -> None:
        self.noise.reset(stream)

    def choose(self, mask: Any, stream: int) -> Any:
        if self.warming_up:
            return self.settings.action_scale * self.actions.random(self.random)
        return self.noise.perturb(self._action(), self._schedule_step(), stream)

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """r + discount * Q'(s', mu'(s'))."""
        next_value = self.critics_target.lowest(batch.next_obs, self.actor_target(batch.next_obs))
        return batch.reward + batch.discount * next_value

    def learn(self) -> None:
        batch = self.replay.batch()
        self.critic_optimizer.minimize(self.critics.loss(self, batch, self.target(batch)))

        raw = self.actor.inner(batch.obs)
        losses = -self.critics.lowest(batch.obs, self.actor.squash(raw))
        if self.settings.saturation_penalty:
            # A saturated tanh passes no gradient, and so would never come back.
            losses = losses + self.settings.saturation_penalty * raw.square().mean(dim=1)
        loss = self.replay.mean(losses, batch)
        self.actor_optimizer.minimize(loss)
        self.report(actor_loss=loss)

    def move_targets(self) -> None:
        blend(self.actor_target, self.actor, self.settings.tau)
        blend(self.critics_target, self.critics, self.settings.tau)

    def policy(self) -> Policy:
        return self.make_policy(self.actor)
