"""The district behind PettingZoo's parallel interface, with one agent for each building."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from rlctl._errors import InputError, suggest
from rlctl.envs._arguments import fitted
from rlctl.envs.citylearn._features import BuildingView
from rlctl.envs.citylearn._simulation import Simulation


def open_district(path: Path, args: Mapping[str, Any], evaluation: bool = False) -> "District":
    return District(path, evaluation, **fitted(District, args, "CityLearn", skip=2))


class District:
    """Actions are CityLearn's own. docs/buildings.md describes the features and arguments."""

    metadata: ClassVar[dict[str, Any]] = {"name": "citylearn", "render_modes": []}

    def __init__(
        self,
        path: Path,
        evaluation: bool,
        /,
        months: int | list[int] | None = None,
        span: list[int] | None = None,
        buildings: str | list[str] | None = None,
        meter: str = "current",
        reward: str | None = None,
    ) -> None:
        _check_choice("meter", meter, ("current", "previous"))
        _check_choice("reward", reward or "saving", ("saving", "schema"))
        self._simulate = functools.partial(Simulation, path, months, span, buildings)
        self._lagged = meter == "previous"
        self._load()
        self.repeats = not self.simulation.is_random
        # CityLearn draws its noise as it loads, so only another load gives another episode.
        self._reloads = evaluation and not self.repeats
        self._played = False
        if not self._views:
            raise InputError(f"No building in {path} has an active action.")
        # Where an agent also serves comfort or vehicles, the cheapest policy is to serve nothing.
        only_stores = all(view.only_stores for view in self._views.values())
        self._pays_savings = reward == "saving" if reward else only_stores
        self.possible_agents = list(self._views)
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (self._views[agent].size,), np.float32)

    def action_space(self, agent: str) -> spaces.Box:
        return self._buildings[agent].action_space

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], ...]:
        if self._reloads and self._played:
            self.close()
            self._load()
        self._played = True
        self.simulation.reset()
        for view in self._views.values():
            view.start_episode()
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos()

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        env, names = self.simulation.env, self.possible_agents
        step = env.time_step
        listed = [np.asarray(actions.get(name, ())).tolist() for name in self._buildings]
        if self._pays_savings:
            self.simulation.step(listed)
            rewards = {name: view.saving(step) for name, view in self._views.items()}
        else:
            paid = dict(zip(self._buildings, env.step(listed)[1], strict=True))
            rewards = {name: float(paid[name]) for name in names}
        # CityLearn calls the end of its data a termination, but the buildings go on.
        ended = bool(env.terminated or env.truncated)
        if ended:
            self.agents = []
        terminations, truncations = dict.fromkeys(names, False), dict.fromkeys(names, ended)
        return self._observations(), rewards, terminations, truncations, self._infos()

    @property
    def unwrapped(self) -> "District":
        return self

    def report(self) -> dict[str, Any]:
        """The district's own figures for the episode that has just ended."""
        return {"kpis": self.simulation.kpis()}

    def load(self) -> list[float]:
        return self.simulation.load()

    def close(self) -> None:
        self.simulation.env.close()

    def _load(self) -> None:
        self.simulation = simulation = self._simulate()
        self._buildings = {b.name: b for b in simulation.env.buildings}
        self._views = {
            building.name: BuildingView(building, tariff, simulation.first, self._lagged)
            for building, tariff in zip(simulation.env.buildings, simulation.tariffs, strict=True)
            if building.active_actions
        }

    def _observations(self) -> dict[str, Any]:
        step = self.simulation.env.time_step
        return {name: view.observe(step) for name, view in self._views.items()}

    def _infos(self) -> dict[str, Any]:
        return {name: {} for name in self._views}


def _check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"CityLearn's {name} cannot be {value}. {suggest(str(value), choices)}")
