"""Twin delayed DDPG (Fujimoto, van Hoof and Meger, 2018)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rlctl.acting._actions import ActionRange
from rlctl.acting._exploration import ActionNoise, Normals
from rlctl.acting._policy import Policy
from rlctl.agents._critics import Critics
from rlctl.engine import blend, frozen_copy
from rlctl.learning._agent import Task
from rlctl.learning._replay_agent import ReplayAgent
from rlctl.learning._settings import ActorCriticSettings, NoiseSettings, setting
from rlctl.memories._transitions import Batch
from rlctl.networks._network import Squashed


@dataclass(frozen=True)
class TD3Settings(NoiseSettings, ActorCriticSettings):
    actor_every: int = setting(2, "Updates of the critics for each one of the actor", low=1)
    target_noise: float = setting(0.2, "The deviation of the noise on the target's action", low=0)
    target_noise_clip: float = setting(0.5, "Its limit", low=0)
    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    target_every: int = 2
    tau: float = 0.04


class TD3(ReplayAgent):
    Settings = TD3Settings
    settings: TD3Settings
    actions: ActionRange

    def __init__(self, task: Task, settings: TD3Settings) -> None:
        super().__init__(task, settings, ActionRange(task.action_space))
        size = self.actions.size
        body = self.network(size, hidden=settings.actor_hidden, layer_norm=False)
        self.actor = Squashed(body, settings.action_scale)
        self.critics = Critics.of(self, size, count=2)
        self.actor_target, self.critics_target = frozen_copy(self.actor), frozen_copy(self.critics)
        self.actor_optimizer = self.adam(self.actor.parameters(), settings.actor_lr)
        self.critic_optimizer = self.adam(self.critics.parameters(), settings.critic_lr)
        self.noise = ActionNoise(settings, size, self.random, task.streams)
        self.smoothing = Normals((settings.batch_size, size), self.random, self.device)
        self._action = self.record_acting(lambda obs, _: self.actor(obs))
        self._learn_actor = self.record(self.learn_actor)

    def start_episode(self, stream: int) -> None:
        self.noise.reset(stream)

    def choose(self, mask: Any, stream: int) -> Any:
        if self.warming_up:
            return self.settings.action_scale * self.actions.random(self.random)
        return self.noise.perturb(self._action(), self._schedule_step(), stream)

    def run_update(self) -> None:
        self.smoothing.draw()
        super().run_update()
        if self.updates % self.settings.actor_every == 0:
            self._learn_actor()

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """r + discount * min(Q1', Q2')(s', mu'(s') + clipped noise)."""
        scale, clip = self.settings.action_scale, self.settings.target_noise_clip
        noise = (self.smoothing.tensor * self.settings.target_noise).clamp(-clip, clip)
        action = (self.actor_target(batch.next_obs) + scale * noise).clamp(-scale, scale)
        return batch.reward + batch.discount * self.critics_target.lowest(batch.next_obs, action)

    def learn(self) -> None:
        batch = self.replay.batch()
        self.critic_optimizer.minimize(self.critics.loss(self, batch, self.target(batch)))

    def learn_actor(self) -> None:
        batch = self.replay.batch()
        value = self.critics[0](batch.obs, self.actor(batch.obs)).squeeze(1)
        loss = self.replay.mean(-value, batch)
        self.actor_optimizer.minimize(loss)
        self.report(actor_loss=loss)

    def move_targets(self) -> None:
        blend(self.actor_target, self.actor, self.settings.tau)
        blend(self.critics_target, self.critics, self.settings.tau)

    def policy(self) -> Policy:
        return self.make_policy(self.actor)
