"""Independent learners: one agent in each of an environment's seats, behind one protocol."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from rlctl.acting._exploration import Clock
from rlctl.engine._engine import Engine
from rlctl.envs import Seat
from rlctl.learning._agent import Agent, Task
from rlctl.learning._state import require_keys


class Roster:
    """The learners of one run, by the name of the agent that each one plays.

    An environment with one agent has a team of one, whose seat has no name.
    """

    def __init__(
        self,
        kind: type[Agent],
        settings: Any,
        seats: Mapping[str, Seat],
        *,
        engine: Engine,
        seed: int,
        streams: int = 1,
        trains: bool = True,
    ) -> None:
        self.engine, self.clock, self._streams = engine, Clock(), streams
        clock = None if "" in seats else self.clock
        self.agents: dict[str, Agent] = {}
        seeds = np.random.SeedSequence(seed).spawn(len(seats))
        for (name, seat), own in zip(seats.items(), seeds, strict=True):
            spaces = (seat.observation_space, seat.action_space)
            task = Task(*spaces, seat.masked, streams, own, engine, trains, clock, seat.treatments)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(int(own.generate_state(1)[0]))
                self.agents[name] = kind(task, settings)  # type: ignore[call-arg]
                self.agents[name]._keeper  # noqa: B018 (takes note of the agent as built)
        self.update: Callable[[], None] = (
            self.agents[""].update if "" in seats else self._update_all
        )

    def _update_all(self) -> None:
        self.clock.steps += self._streams
        for learner in self.agents.values():
            learner.update()

    @property
    def updates(self) -> int:
        return sum(learner.updates for learner in self.agents.values())

    def check(self) -> None:
        """Stop if learning has diverged, before it can reach a checkpoint."""
        for learner in self.agents.values():
            learner.gauges.check(learner.steps, wait=True)

    def forget_episodes(self) -> None:
        """The episodes under way are lost: the next observation starts a new one."""
        for learner in self.agents.values():
            learner.in_episode = [False] * len(learner.in_episode)

    def weights(self) -> dict[str, Any]:
        return {name: learner.weights() for name, learner in self.agents.items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: learner.state_dict() for name, learner in self.agents.items()}

    def warn_of_unsaved(self) -> None:
        for learner in self.agents.values():
            learner._keeper.warn_of_unsaved(learner)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        require_keys(state, self.agents, "agents")
        for name, learner in self.agents.items():
            learner.load_state_dict(state[name])
