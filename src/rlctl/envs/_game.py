"""PettingZoo's interface for games of turns, as transitions from a player's move to its next."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from rlctl._errors import warn
from rlctl._values import MASK_KEY, BadValueError, read_reward
from rlctl.envs._source import Step, as_info
from rlctl.envs._team import Arrivals, Team, TeamCopies, flag_of

_MOST_DEALS = 1000
Results = dict[str, tuple[Any, ...]]


class Turn(NamedTuple):
    """What came of one move. Each result has Gymnasium's five values."""

    results: Results  # for each player whose last move now has its outcome
    unplayed: Results  # for each whose game ended before its first move
    arrivals: Arrivals  # the first view of a player who is to move
    mover: str  # empty at the game's end


class Game(Team):
    """A player's reward is all that it gets from its move until its next one, or the game's end."""

    takes_turns = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._limit = getattr(env, "rlctl_step_limit", None)
        self._moves, self._doubts_rewards = 0, True
        self._owed: dict[str, float] = {}  # to each who has moved, beside what the game says

    def reset(self, *, seed: int) -> Arrivals:
        """A game that is over before its first move is dealt again."""
        for attempt in range(_MOST_DEALS):
            self.env.reset(seed=(seed + attempt * 1_000_003) % 2**31)
            self._moves, self._owed, self._last_obs = 0, {}, {}
            if arrivals := self._next_turn().arrivals:
                break
        return arrivals

    def step(self, actions: Mapping[str, Any]) -> Any:
        self.env.step(*actions.values())
        self._moves += 1
        if self._doubts_rewards and any(getattr(self.env, "rewards", {}).values()):
            self._doubts_rewards = False
            if not any(getattr(self.env, "_cumulative_rewards", {0: 1}).values()):
                warn(
                    "The game has put a reward in self.rewards, and last() reports none, so "
                    "nothing is learned from it. End step() with self._accumulate_rewards()."
                )
        return self._next_turn()

    def _next_turn(self) -> Turn:
        env, turn = self.env, Turn({}, {}, {}, "")
        while env.agents and self._moves != self._limit:
            name = str(agent := env.agent_selection)
            if name in turn.results or name in turn.unplayed:
                raise BadValueError(
                    f"{name} is still to move after its game has ended. step(None) must take it "
                    "out of env.agents, as PettingZoo's _was_dead_step does"
                )
            if not self._note(turn, agent, *env.last()):
                return turn._replace(mover=name)
            env.step(None)
        # The time limit has come, or the game has emptied env.agents by itself.
        is_cut = bool(env.agents)
        for agent in env.agents or [self._ids[name] for name in self._owed]:
            cut = is_cut or env.truncations.get(agent)
            ended = env.terminations.get(agent) or not cut
            reward, info = env._cumulative_rewards.get(agent, 0), env.infos.get(agent)
            self._note(turn, agent, env.observe(agent) if cut else None, reward, ended, cut, info)
        return turn

    def _note(
        self, turn: Turn, agent: Any, obs: Any, reward: Any, ended: Any, cut: Any, info: Any
    ) -> bool:
        """Returns whether the player's game is over."""
        name = str(agent)
        ended, cut = flag_of(ended, name, "terminated"), flag_of(cut, name, "truncated")
        if obs is None and (ended or cut) and name in self._last_obs:
            obs, info = self._last_obs[name], as_info(info, f"{name}'s info")
        else:
            obs, info = self._view(agent, {agent: obs}, {agent: info})
        if cut:  # Its value counts, and the next player's view may be written over it.
            obs, info = copy.deepcopy(obs), dict(info)
            if MASK_KEY in info:
                info[MASK_KEY] = copy.deepcopy(info[MASK_KEY])
        reward = read_reward(reward, f"{name}'s reward")
        if name in self._owed:
            turn.results[name] = (obs, reward + self._owed.pop(name), ended, cut, info)
            reward = 0.0
        elif ended or cut:
            turn.unplayed[name] = (obs, reward, ended, cut, info)
        else:
            turn.arrivals[name] = (obs, info)
        if not (ended or cut):
            self._owed[name] = reward
        return ended or cut


class GameCopies(TeamCopies):
    """Copies of a `Game`. A step is one move, and its outcomes are those of earlier moves."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._answered: dict[str, list[int]] = {}
        super().__init__(*arguments, **options)

    def step(self, actions: Mapping[str, Any]) -> dict[str, Step]:
        self._answered = {}
        for track in self._tracks.values():
            track.step.last = []
        self._take(actions)
        return self._steps(self._answered)

    def record(self, row: int, outcome: Any) -> bool:
        results, unplayed, arrivals, mover = outcome
        for name, result in results.items():
            self._answered.setdefault(name, []).append(row)
            if self._tracks[name].record(row, result):
                self._tracks[name].step.last.append(row)
        for name, result in unplayed.items():
            self._tracks[name].record(row, result)
            self._tracks[name].has_played[row] = True
        self._admit(row, arrivals)
        self._present[row] = [mover] if mover else []
        return not mover
