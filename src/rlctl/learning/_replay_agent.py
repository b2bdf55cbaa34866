"""What the agents that learn from replayed transitions share: storing, and when to update."""

from abc import abstractmethod
from typing import Any

from rlctl.acting._actions import ActionList, ActionRange
from rlctl.acting._exploration import linear
from rlctl.learning._agent import Agent, Task
from rlctl.learning._settings import ReplaySettings
from rlctl.memories._transitions import Replay


class ReplayAgent(Agent):
    """A subclass gives `choose`, `policy`, and in plain torch `learn` and `move_targets`."""

    Settings = ReplaySettings

    def __init__(
        self,
        task: Task,
        settings: Any,
        actions: ActionList | ActionRange,
        trajectories: bool = False,
    ) -> None:
        super().__init__(task, settings, actions)
        self.replay = Replay(self, trajectories)
        self.rounds_due = 0
        self._extras: tuple[dict[str, Any], ...] = tuple({} for _ in range(task.streams))
        self._learn = self.record(self.learn)
        self._move_targets = self.record(self.move_targets)

    @abstractmethod
    def learn(self) -> None:
        """One update, on `self.replay.batch()`. It is recorded."""

    @abstractmethod
    def move_targets(self) -> None:
        """Recorded, and called every `target_every` updates."""

    @property
    def warming_up(self) -> bool:
        """Whether actions should still be uniformly random."""
        return self.steps < self.settings.learning_starts and self.learning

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
        settings, buffer = self.settings, self.replay.buffer
        scale = self.replay._scale
        if not scale:
            reward *= settings.reward_scale
        if extras := self._extras[stream]:
            buffer.add(obs, action, reward, next_obs, terminated, truncated, env=stream, **extras)
        else:  # unpacking even no extras would take longer than the add
            buffer.add(obs, action, reward, next_obs, terminated, truncated, env=stream)
        if scale:  # after the buffer, which refuses a reward that is not finite
            scale.add(reward, terminated)
        if self.steps > settings.learning_starts and self.steps % settings.train_every == 0:
            self.rounds_due += not settings.wait_until_full or len(buffer) >= settings.buffer_size

    def update(self) -> None:
        if not self.rounds_due:
            return
        settings, replay = self.settings, self.replay
        count, self.rounds_due = self.rounds_due * settings.updates, 0
        target_every = settings.target_every or settings.updates
        prioritized = replay.prioritized
        beta = 0.0
        if prioritized:
            beta = linear(settings.priority_beta, 1, self._schedule_step() / settings.beta_steps)
        self.schedule_rates()
        for left in range(count - 1, -1, -1):
            replay.sample(beta)
            self.updates += 1
            self.run_update()
            if prioritized:
                replay.write_priorities(more_to_come=left > 0)
            if self.updates % target_every == 0:
                self._move_targets()
        self.gauges.check(self.steps)

    def run_update(self) -> None:
        """One update. A subclass adds here what is not recorded, such as drawing noise."""
        self._learn()
