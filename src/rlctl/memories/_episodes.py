"""An agent's set of whole episodes, and the episodes that are still under way."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlctl._spaces import leaf_spaces, map_space, pick
from rlctl.buffers import EpisodeBuffer
from rlctl.learning._agent import Agent
from rlctl.memories._command_scale import Returns
from rlctl.memories._transitions import Staged, stored_space

# A longer episode is stored in pieces, which keeps memory bounded where episodes never end.
LONGEST_EPISODE = 100_000
_RIVALS = 50  # the latest episodes, among which a new one is ranked
_LARGEST = float(np.finfo(np.float32).max)


class Draft:
    """The observations, actions and rewards of an episode so far, in arrays that grow."""

    def __init__(self, space: spaces.Tuple) -> None:
        self._space = space
        self._paths = [path for path, _ in leaf_spaces(space)]
        self._columns = [np.zeros((64, *leaf.shape), leaf.dtype) for _, leaf in leaf_spaces(space)]
        self.length = 0

    def append(self, *step: Any) -> None:
        if self.length == len(self._columns[0]):
            self._make_room()
        for column, path in zip(self._columns, self._paths, strict=True):
            column[self.length] = pick(step, path)
        self.length += 1

    def _make_room(self) -> None:
        shapes = [(2 * self.length + 64, *column.shape[1:]) for column in self._columns]
        self._columns = [np.resize(c, s) for c, s in zip(self._columns, shapes, strict=True)]

    def take(self) -> Any:
        columns = iter(self.state_dict()["columns"])
        self.length = 0
        return map_space(lambda _: next(columns), self._space)

    def state_dict(self) -> dict[str, Any]:
        return {"columns": [column[: self.length] for column in self._columns]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._columns, self.length = state["columns"], len(state["columns"][0])


class Episodes:
    def __init__(self, agent: Agent) -> None:
        settings = self._settings = agent.settings
        observation_space, action_space = stored_space(agent), agent.actions.space
        self.buffer = EpisodeBuffer(
            settings.max_episodes,
            observation_space,
            action_space,
            evict=settings.evict,
            frame_stack=settings.frame_stack,
            seed=int(agent.random.integers(2**63)),
        )
        step = spaces.Tuple([observation_space, action_space, spaces.Box(-np.inf, np.inf, ())])
        self.drafts = [Draft(step) for _ in range(agent.task.streams)]
        self.returns = Returns() if settings.reward_scale == "auto" else None
        self._latest: list[float] = []  # the rivals' returns
        names = ["obs", "action", "horizon", "return_to_go"]
        self.staged = Staged(agent, self.buffer.empty_batch(settings.batch_size), names)

    def add(
        self, obs: Any, action: Any, reward: float, ended: bool, stream: int, is_choosy: bool
    ) -> bool:
        """Returns whether that completed an episode. If `is_choosy`, a poor one is dropped."""
        draft = self.drafts[stream]
        draft.append(obs, action, reward)
        complete = ended or draft.length == LONGEST_EPISODE
        if complete:
            observations, actions, rewards = draft.take()
            total = float(rewards.sum(dtype=float))
            self._latest = [*self._latest[1 - _RIVALS :], total]
            if not (is_choosy and self._is_poor(total)):
                self.buffer.add(observations, actions, rewards)
            if self.returns:
                self.returns.add(total, float(rewards[-1]), len(rewards))
        return complete

    def _is_poor(self, total: float) -> bool:
        """A tie counts against an episode, or equal failures would push out the rare successes."""
        if not abs(total) <= _LARGEST:
            return False  # for the buffer to refuse
        as_good = sum(rival >= total for rival in self._latest)
        is_outranked = as_good > self._settings.keep_share * len(self._latest)
        return is_outranked and total < self.buffer.best(1)[0].max(initial=-np.inf)

    def sample(self, temperature: float) -> None:
        settings = self._settings
        options = {"temperature": temperature} if settings.sample_by == "return" else {}
        self.buffer.sample(
            settings.batch_size, by=settings.sample_by, out=self.staged.arrays, **options
        )
        self.staged.upload()

    def state_dict(self) -> dict[str, Any]:
        drafts = [draft.state_dict() for draft in self.drafts]
        scale = {"reward_scale": self.returns.state_dict()} if self.returns else {}
        latest = {"latest": np.array(self._latest)} if self._settings.keep_share < 1 else {}
        return {"buffer": self.buffer, "drafts": drafts, **scale, **latest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.buffer = state["buffer"]
        if self.returns:
            self.returns.load_state_dict(state["reward_scale"])
        if self._settings.keep_share < 1:
            self._latest = state["latest"].tolist()
        for draft, saved in zip(self.drafts, state["drafts"], strict=True):
            draft.load_state_dict(saved)
