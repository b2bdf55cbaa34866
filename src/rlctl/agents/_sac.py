"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018)."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rlctl.agents._actions import ActionRange
from rlctl.agents._agent import Task
from rlctl.agents._critics import Critics
from rlctl.agents._exploration import Normals
from rlctl.agents._policy import Policy
from rlctl.agents._replay import Batch
from rlctl.agents._replay_agent import ReplayAgent
from rlctl.agents._settings import ActorCriticSettings, setting
from rlctl.engine import blend, frozen_copy


@dataclass(frozen=True)
class SACSettings(ActorCriticSettings):
    temperature: float = setting(0.2, "The first weight of the entropy", above=0)
    learn_temperature: bool = setting(True, "Adjust it to hold the entropy at its target")
    target_entropy: float = setting(-1.0, "That target, for each dimension of the action")
    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128


class GaussianActor(nn.Module):
    """tanh of a Gaussian. As a module it gives the mode, or with `samples` a draw."""

    def __init__(self, body: nn.Module, samples: bool = False) -> None:
        super().__init__()
        self.body, self._samples = body, samples

    def gaussian(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.body(obs)
        size = outputs.shape[1] // 2
        return outputs[:, :size], outputs[:, size:].clamp(-20, 2)

    def forward(self, obs: Tensor) -> Tensor:
        mean, log_std = self.gaussian(obs)
        return (mean + log_std.exp() * torch.randn_like(mean) if self._samples else mean).tanh()

    def draw(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action and its log density, for standard normal `noise`."""
        mean, log_std = self.gaussian(obs)
        raw = mean + log_std.exp() * noise
        log_density = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        # log(1 - tanh(raw)^2), in a form that holds where tanh rounds to 1.
        log_slope = 2 * (math.log(2) - raw - F.softplus(-2 * raw))
        return raw.tanh(), (log_density - log_slope).sum(dim=1)


class SAC(ReplayAgent):
    Settings = SACSettings
    settings: SACSettings
    actions: ActionRange

    def __init__(self, task: Task, settings: SACSettings) -> None:
        super().__init__(task, settings, ActionRange(task.action_space))
        size = self.actions.size
        body = self.network(2 * size, hidden=settings.actor_hidden, layer_norm=False)
        self.actor = GaussianActor(body)
        self.critics = Critics.of(self, size, count=2)
        self.critics_target = frozen_copy(self.critics)
        first = torch.tensor(math.log(settings.temperature), device=self.device)
        self.log_temperature = nn.Parameter(first)
        self.actor_optimizer = self.adam(self.actor.parameters(), settings.actor_lr)
        self.critic_optimizer = self.adam(self.critics.parameters(), settings.critic_lr)
        self.temperature_optimizer = self.adam([self.log_temperature], settings.actor_lr)
        self.noise = Normals((2, settings.batch_size, size), self.random, self.device)
        self.acting_noise = Normals((1, size), self.random, self.device)
        self._action = self.record_acting(
            lambda obs, _: self.actor.draw(obs, self.acting_noise.tensor)[0]
        )

    def choose(self, mask: Any, stream: int) -> Any:
        if self.warming_up:
            return self.actions.random(self.random)
        self.acting_noise.draw()
        return self._action().copy()

    def run_update(self) -> None:
        self.noise.draw()
        super().run_update()

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """r + discount * (min(Q1', Q2')(s', a') - alpha * log pi(a' | s')), with a' from pi."""
        action, log_density = self.actor.draw(batch.next_obs, self.noise.tensor[0])
        value = self.critics_target.lowest(batch.next_obs, action)
        return batch.reward + batch.discount * (value - self.log_temperature.exp() * log_density)

    def learn(self) -> None:
        batch = self.replay.batch()
        self.critic_optimizer.minimize(self.critics.loss(self, batch, self.target(batch)))

        temperature = self.log_temperature.detach().exp()
        action, log_density = self.actor.draw(batch.obs, self.noise.tensor[1])
        value = self.critics.lowest(batch.obs, action)
        loss = self.replay.mean(temperature * log_density - value, batch)
        self.actor_optimizer.minimize(loss)

        entropy = -log_density.detach().mean()
        if self.settings.learn_temperature:
            surplus = entropy - self.settings.target_entropy * self.actions.size
            self.temperature_optimizer.minimize(self.log_temperature * surplus)
        self.report(actor_loss=loss, entropy=entropy, temperature=temperature)

    def move_targets(self) -> None:
        blend(self.critics_target, self.critics, self.settings.tau)

    def policy(self) -> Policy:
        return self.make_policy(self.actor)

    def sampling_policy(self) -> Policy:
        return self.make_policy(GaussianActor(self.actor.body, samples=True))
