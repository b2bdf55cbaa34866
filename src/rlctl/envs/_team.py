"""PettingZoo's parallel interface, turned into one Gymnasium-like result for each agent."""

from collections.abc import Mapping
from typing import Any

from rlctl._errors import InputError
from rlctl._masks import choice_sizes
from rlctl._values import MASK_KEY, BadValueError, read_flag, rows_of
from rlctl.envs._copies import Copies
from rlctl.envs._figures import mean_figures, with_zeros
from rlctl.envs._observed_masks import carries_mask, holds_mask
from rlctl.envs._source import Episode, Seat, Step, as_info, has_mask, split_start

Arrivals = dict[str, tuple[Any, Any]]


class Team:
    """A parallel environment in which each agent's episode has a start and a flagged end."""

    takes_turns = False

    def __init__(self, env: Any, finds_masks: bool = True) -> None:
        """If it `finds_masks`, one in an observation with further keys counts too."""
        self.env = env
        self.is_converted = hasattr(env, "aec_env")  # by PettingZoo, from agents that take turns
        self.metadata = getattr(env, "metadata", {})
        self._ids = {str(agent): agent for agent in env.possible_agents}
        if not self._ids or "" in self._ids or len(self._ids) != len(env.possible_agents):
            raise InputError("The environment's possible_agents must be distinct names.")
        self.mask_in_obs = {
            name for name, agent in self._ids.items() if holds_mask(env.observation_space(agent))
        }
        self._has_mask_among_others = {
            name
            for name, agent in self._ids.items()
            if finds_masks and carries_mask(env.observation_space(agent), env.action_space(agent))
        } - self.mask_in_obs
        self._last_obs: dict[str, Any] = {}

    def seats(self, start: Arrivals) -> dict[str, Seat]:
        masks = {name: has_mask(info) for name, (_, info) in start.items()}
        seats = {}
        for name, agent in self._ids.items():
            seen, actions = self.env.observation_space(agent), self.env.action_space(agent)
            if name in self.mask_in_obs:
                seats[name] = Seat(seen["observation"], actions, True, (), self.takes_turns)
            else:
                # An agent that joins later is taken to be like those that start.
                likely = any(masks.values()) and bool(choice_sizes(actions))
                likely |= name in self._has_mask_among_others
                seats[name] = Seat(seen, actions, masks.get(name, likely), (), self.takes_turns)
        return seats

    def reset(self, *, seed: int) -> Arrivals:
        observations, infos = split_start(self.env.reset(seed=seed))
        self._last_obs = {}
        return {str(agent): self._view(agent, observations, infos) for agent in self.env.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, tuple[Any, ...]], Arrivals]:
        """The outcome for each agent that acted, and the first view of each that has joined."""
        outcome = self.env.step({self._ids[name]: action for name, action in actions.items()})
        if not isinstance(outcome, tuple) or len(outcome) != 5:
            raise BadValueError(
                "step() did not return (observations, rewards, terminations, truncations, infos)"
            )
        observations, rewards, terminations, truncations, infos = outcome
        present = dict.fromkeys(self.env.agents)
        results = {}
        for name in actions:
            agent = self._ids[name]
            terminated, truncated = terminations.get(agent), truncations.get(agent)
            if terminated is not False or truncated is not False:
                truncated = flag_of(truncated, name, "truncated")
                terminated = flag_of(terminated, name, "terminated")
            terminated = terminated or not (truncated or agent in present)
            ended = terminated or truncated
            if ended and agent not in observations:
                obs, info = self._last_obs[name], as_info(infos.get(agent), f"{name}'s info")
            else:
                obs, info = self._view(agent, observations, infos)
            results[name] = (obs, rewards.get(agent, 0.0), terminated, truncated, info)
        if present.keys() <= actions.keys():
            return results, {}
        arrivals = {
            str(agent): self._view(agent, observations, infos)
            for agent in present
            if not (str(agent) in actions or terminations.get(agent) or truncations.get(agent))
        }
        return results, arrivals

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _view(self, agent: Any, observations: Any, infos: Any) -> tuple[Any, Any]:
        name = str(agent)
        if name not in self._ids:
            raise BadValueError(f"{name} is in env.agents, but not in env.possible_agents")
        if agent not in observations:
            raise BadValueError(f"{name} is in env.agents, but has no observation")
        obs, info = observations[agent], infos.get(agent)
        if type(info) is not dict:
            info = as_info(info, f"{name}'s info")
        if name in self.mask_in_obs:
            obs, info = obs["observation"], info | {MASK_KEY: obs[MASK_KEY]}
        elif name in self._has_mask_among_others and MASK_KEY in obs:
            info = {MASK_KEY: obs[MASK_KEY]} | info
        self._last_obs[name] = obs
        return obs, info


class TeamCopies(Copies):
    """Copies of a `Team`. A seat has a row for each copy in which its agent is in play."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._present: list[list[str]] = [[] for _ in range(options["num_envs"])]
        self._seated: list[list[str]] = []  # as at the latest `observe`
        self._playing: dict[str, list[int]] = {}
        super().__init__(*arguments, **options)

    def observe(self) -> dict[str, Step]:
        if self._ended:
            self._begin()
        if self._present != self._seated:
            self._seat_those_present()
        for name in self._playing:
            self._tracks[name].turn_over()
        return self._whole or self._steps(self._playing)

    def _seat_those_present(self) -> None:
        self._seated, self._playing = [*map(list, self._present)], {}
        for row, names in enumerate(self._present):
            for name in names:
                self._playing.setdefault(name, []).append(row)
        is_whole = all(len(rows) == self.num_envs for rows in self._playing.values())
        self._whole = self._steps(self._playing) if is_whole else {}

    def step(self, actions: Mapping[str, Any]) -> dict[str, Step]:
        self._take(actions)
        return self._whole or self._steps(self._playing)

    def _take(self, actions: Mapping[str, Any]) -> None:
        by_row = [*map(dict.fromkeys, self._present)]  # in the order that a replay has
        for name, rows in self._playing.items():
            given = rows_of(self.seats[name].action_space, actions[name])
            for place, row in enumerate(rows):
                by_row[row][name] = given[place]
        self._advance(self._rows, by_row, self, [])

    def _steps(self, by_seat: Mapping[str, list[int]]) -> dict[str, Step]:
        return {name: self._tracks[name].step[rows] for name, rows in by_seat.items()}

    def _next_action(self, row: int, left: Mapping[str, Any]) -> dict[str, Any]:
        return {name: next(left[name]) for name in self._present[row]}

    def read_action(self, actions: dict[str, Any]) -> dict[str, Any]:
        return {name: self._tracks[name].read_action(each) for name, each in actions.items()}

    def record(self, row: int, outcome: Any) -> bool:
        results, arrivals = outcome
        for name in [*self._present[row]]:
            if self._tracks[name].record(row, results[name]):
                self._tracks[name].step.last.append(row)
                self._present[row].remove(name)
        if arrivals:
            self._admit(row, arrivals)
        return not self._present[row]

    def _enter(self, row: int, start: Arrivals) -> None:
        if not start:
            raise BadValueError("reset() left no agent in env.agents with anything to do")
        self._present[row] = []
        for track in self._tracks.values():  # those that were to join an abandoned episode
            track.arrivals = [other for other in track.arrivals if other != row]
        self._admit(row, start)

    def _admit(self, row: int, arrivals: Arrivals) -> None:
        for name, (obs, info) in arrivals.items():
            self._tracks[name].enter(row, obs, info)
            self._present[row].append(name)

    def _end(self, row: int) -> Episode:
        returns = {n: float(t.totals[row]) for n, t in self._tracks.items() if t.has_played[row]}
        info = mean_figures(track.figures.of_episode(row) for track in self._tracks.values())
        total = sum(returns.values()) / len(returns)
        return Episode(
            total, super()._end(row).length, returns, with_zeros(info or None, self.events)
        )

    def _of_seat(self, log: list[Any], name: str) -> list[Any]:
        return [actions[name] for actions in log if name in actions]


def flag_of(value: Any, name: str, which: str) -> bool:
    if value is None or type(value) is bool:
        return bool(value)
    return read_flag(value, f"{name}'s {which} flag")
