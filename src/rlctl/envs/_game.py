"""PettingZoo's interface for games of turns, as transitions from a player's move to its next."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rlctl._values import BadValueError, read_reward
from rlctl.envs._source import Step
from rlctl.envs._team import Arrivals, Team, TeamCopies, flag_of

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
        self._moves = 0
        self._owed: dict[str, float] = {}  # to each who has moved, beside what the game says

    def reset(self, *, seed: int) -> Arrivals:
        self.env.reset(seed=seed)
        self._moves, self._owed, self._last_obs = 0, {}, {}
        return self._next_turn().arrivals

    def step(self, actions: Mapping[str, Any]) -> Any:
        self.env.step(*actions.values())
        self._moves += 1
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
        for agent in env.agents:  # at the time limit
            seen, reward = env.observe(agent), env._cumulative_rewards[agent]
            self._note(turn, agent, seen, reward, env.terminations[agent], True, env.infos[agent])
        for name in self._owed:
            raise BadValueError(f"{name} has left env.agents with no termination or truncation")
        return turn

    def _note(
        self, turn: Turn, agent: Any, obs: Any, reward: Any, ended: Any, cut: Any, info: Any
    ) -> bool:
        """Returns whether the player's game is over."""
        name = str(agent)
        ended, cut = flag_of(ended, name, "terminated"), flag_of(cut, name, "truncated")
        if obs is None and (ended or cut) and name in self._last_obs:
            obs, info = self._last_obs[name], {}
        else:
            obs, info = self._view(agent, {agent: obs}, {agent: info})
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
