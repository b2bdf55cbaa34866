"""Who plays each seat of an environment."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from rlctl._errors import RunError
from rlctl.engine._engine import Engine
from rlctl.envs import Seat, Step
from rlctl.learning._agent import Agent, Clock, Task
from rlctl.learning._one_by_one import needs_one_by_one, row_by_row
from rlctl.learning._state import require_keys


class Roster:
    """The agents of one run, by the name of the seat that each one plays.

    An environment with one agent has one seat, whose name is empty.
    """

    def __init__(self, agents: Mapping[str, Agent], clock: Clock | None = None) -> None:
        self.agents, self.clock = dict(agents), clock or Clock()
        self.engine = next(iter(agents.values())).task.engine

    @classmethod
    def independent(
        cls,
        kind: type[Agent],
        settings: Any,
        seats: Mapping[str, Seat],
        *,
        engine: Engine,
        seed: int,
        num_envs: int = 1,
        trains: bool = True,
        one_by_one: bool = False,
    ) -> "Roster":
        """A new agent for each seat."""
        agents, clock = {}, Clock()
        width = 1 if one_by_one or needs_one_by_one(kind) else num_envs
        seeds = np.random.SeedSequence(seed).spawn(len(seats))
        for (name, seat), own in zip(seats.items(), seeds, strict=True):
            shown = (seat.observation_space, seat.action_space, seat.masked, num_envs)
            task = Task(
                *shown, own, engine, trains, clock if name else None, seat.treatments, width
            )
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(int(own.generate_state(1)[0]))
                agents[name] = kind(task, settings)  # type: ignore[call-arg]
                agents[name]._keeper  # noqa: B018 (takes note of the agent as built)
        return cls(agents, clock)

    def callbacks(self) -> tuple[dict[str, Callable[[Step], Any]], ...]:
        """For each seat, the function that acts on a step, and the one that keeps its outcome."""
        act, keep = {}, {}
        for name, agent in self.agents.items():
            act[name], keep[name] = (
                row_by_row(agent, agent.task.observation_space)
                if needs_one_by_one(type(agent))
                else (agent._act_on_rows, agent._observe_rows)
            )
        return act, keep

    @property
    def updates(self) -> int:
        return sum(agent.updates for agent in self.agents.values())

    def forget_episodes(self) -> None:
        """The episodes under way are lost: the next observation starts a new one."""
        for agent in self.agents.values():
            agent.in_episode = [False] * len(agent.in_episode)

    def require_finite(self, step: int) -> None:
        """A loss shows a weight of NaN only at the next update, which may come after a save."""
        for seat, agent in self.agents.items():
            agent._reported_figures.check(agent.steps, wait=True)
            for part in agent._keeper.weights.parts(agent):
                is_network = isinstance(part.value, torch.nn.Module)
                for name, weight in part.value.named_parameters(part.name) if is_network else ():
                    if not weight.isfinite().all():
                        whose = f"{seat}'s " if seat else ""
                        raise RunError(
                            f"At step {step:,}, {whose}{name} is not finite: learning has "
                            "diverged. Try a lower lr."
                        )

    def weights(self) -> dict[str, Any]:
        return {name: agent.weights() for name, agent in self.agents.items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: agent.state_dict() for name, agent in self.agents.items()}

    def warn_of_unsaved(self) -> None:
        for agent in self.agents.values():
            agent._keeper.warn_of_unsaved(agent)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        require_keys(state, self.agents, "agents")
        for name, agent in self.agents.items():
            agent.load_state_dict(state[name])
