"""Seats the learners of a game of turns against themselves, and against their earlier policies."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlctl._values import rows_of, zeros
from rlctl.envs import Source, Step
from rlctl.learning._agent import Agent
from rlctl.learning._roster import Roster
from rlctl.learning._seating import Callbacks, Seating, joined, rows_in

_EARLIER = "earlier"
_STINT = 250  # steps for which one member of the pool is the opponent
_RANDOM_SHARE = 0.25  # of the stints
_FIRST_GAP = 1000  # steps between two policies that join the pool, until it is full


class SelfPlay(Seating):
    """In `share` of the games one seat learns, and a member of the pool plays all the others.

    Its members are spread evenly over the run so far, and at times it moves at random. In the other
    games every seat learns. `earlier` has a twin of each learner, which takes a member's weights.
    """

    def __init__(
        self, source: Source, roster: Roster, earlier: Roster, share: float, size: int, seed: int
    ) -> None:
        super().__init__(source, roster)
        self._earlier, self._share, self._size = earlier, share, size
        self._earlier_joiners = {(_EARLIER, n): x for n, x in self._joiners_for(earlier).items()}
        for agent in earlier.agents.values():
            agent.learning = False
        self._weights, self._earlier_weights = _policy_tensors(roster), _policy_tensors(earlier)
        self._random = np.random.default_rng([seed, 1])
        self._places = {name: place for place, name in enumerate(source.seats)}
        self._pool: list[list[Tensor]] = []
        self._gap, self._next_member, self._next_stint = _FIRST_GAP, _FIRST_GAP, 0
        self._is_random = True
        # Of each environment: its latest game's number, and the one seat that learns, if only one.
        self._games, self._learners = [0] * source.num_envs, [-1] * source.num_envs
        self._moves = {  # that await their outcome
            name: zeros(agent.actions.space, agent.task.streams)
            for name, agent in roster.agents.items()
        }

    def callbacks(self) -> tuple[Callbacks, ...]:
        agents = self._roster.agents
        act: dict[Any, Any] = {n: partial(_act, x, self._moves[n]) for n, x in agents.items()}
        act |= {(_EARLIER, n): partial(self._oppose, x) for n, x in self._earlier.agents.items()}
        return act, {n: partial(_keep, agent, self._moves[n]) for n, agent in agents.items()}

    def _oppose(self, agent: Agent, step: Step) -> Any:
        actions: Any = agent.actions
        if not self._is_random or agent.inputs.state:  # whose frames must go on
            chosen = agent._act_on_rows(step)
        if not self._is_random:
            return chosen
        masks = actions._with_listed_masks(step).mask if agent.masked else [None] * len(step.rows)
        return [actions.for_env(actions.random(self._random, mask)) for mask in masks]

    def observe(self) -> dict[Any, Step]:
        source = self._source
        shown = source.observe()
        if source.steps >= self._next_stint:
            self._change_opponent(source.steps)
        for step in shown.values():
            for row in step.first:
                if (game := source.episodes_begun(row)) != self._games[row]:
                    self._games[row], self._learners[row] = game, self._draw_learner()
        self._learns = {seat: self._who_learns(seat, step) for seat, step in shown.items()}
        ours = {n: part for n, x in shown.items() if (part := _some(x, self._learns[n], True))}
        theirs = {n: part for n, x in shown.items() if (part := _some(x, self._learns[n], False))}
        return joined(self._joiners, ours, False) | joined(self._earlier_joiners, theirs, False)

    def step(self, actions: Mapping[Any, Any]) -> dict[str, Step]:
        source, left = self._source, {}
        for name, given in actions.items():
            is_ours = name in self._joiners
            for seat, span in (self._joiners if is_ours else self._earlier_joiners)[name].spans:
                rows = rows_of(source.seats[seat].action_space, rows_in(given, span))
                left[seat, is_ours] = iter(rows)
        by_seat = {n: [next(left[n, x]) for x in learns] for n, learns in self._learns.items()}
        taken = source.step(by_seat).items()
        ours = {n: part for n, x in taken if (part := _some(x, self._who_learns(n, x), True))}
        steps = joined(self._joiners, ours, is_taken=True)
        for step in steps.values():
            step.count = len(step.rows)  # each of which was a move
        return steps

    def _draw_learner(self) -> int:
        is_against_pool = self._random.random() < self._share
        return int(self._random.random() * len(self._places)) if is_against_pool else -1

    def _who_learns(self, seat: str, step: Step) -> list[bool]:
        welcome = (-1, self._places[seat])
        return [self._learners[row] in welcome for row in step.rows.tolist()]

    @torch.no_grad()
    def _change_opponent(self, steps: int) -> None:
        if steps >= self._next_member and self._share:
            self._pool.append([tensor.clone() for tensor in self._weights])
            if len(self._pool) > self._size:
                self._pool, self._gap = self._pool[::-2][::-1], 2 * self._gap
            self._next_member = steps + self._gap
        self._next_stint = steps + _STINT
        self._is_random = not self._pool or self._random.random() < _RANDOM_SHARE
        if not self._is_random:
            member = self._pool[self._random.integers(len(self._pool))]
            for tensor, saved in zip(self._earlier_weights, member, strict=True):
                tensor.copy_(saved)

    def state_dict(self) -> dict[str, Any]:
        return {
            "earlier": self._earlier.state_dict(),
            "pool": self._pool,
            "moves": self._moves,
            "random": self._random.bit_generator.state,
            "games": [self._games, self._learners],
            "turns": [self._gap, self._next_member, self._next_stint, self._is_random],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._earlier.load_state_dict(state["earlier"])
        self._pool = [[tensor.clone() for tensor in member] for member in state["pool"]]
        for name, moves in self._moves.items():
            moves[...] = state["moves"][name]
        self._random.bit_generator.state = state["random"]
        self._games, self._learners = map(list, state["games"])
        self._gap, self._next_member, self._next_stint, self._is_random = state["turns"]


def _policy_tensors(roster: Roster) -> list[Tensor]:
    return [x for agent in roster.agents.values() for x in agent.policy().state_dict().values()]


def _act(agent: Agent, moves: Any, step: Step) -> Any:
    actions = agent._act_on_rows(step)
    moves[step.rows] = agent._chosen_rows
    return actions


def _keep(agent: Agent, moves: Any, step: Step) -> None:
    agent._chosen_rows = moves.take(step.rows, 0)
    agent._observe_rows(step)


def _some(step: Step, flags: list[bool], wanted: bool) -> Step | None:
    """The rows whose flag is the one wanted, if any is."""
    if wanted not in flags:
        return None
    if (not wanted) not in flags:
        return step
    part = step.at([place for place, flag in enumerate(flags) if flag == wanted])
    kept = set(part.rows.tolist())
    part.first, part.last = ([row for row in x if row in kept] for x in (step.first, step.last))
    return part
