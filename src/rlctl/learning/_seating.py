"""Joins the steps of seats that share a learner, so that one forward pass serves them all."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from rlctl import _core
from rlctl._nested import leaves, map_leaves
from rlctl.envs import Source, Step
from rlctl.learning._roster import Roster

Callbacks = dict[str, Callable[[Step], Any]]
_ARRAYS = ("obs", "reward", "terminated", "truncated", "next_obs", "mask", "next_mask")


class Joiner:
    """Puts the rows of some seats' steps under each other, in arrays that stay in place.

    The seat at place `i` has the streams from `i * num_envs` on. With `ids`, an observation
    becomes a pair of itself and that place.
    """

    def __init__(self, seats: list[str], space: Any, num_envs: int, ids: bool) -> None:
        self._seats, self._space, self._num_envs, self._ids = seats, space, num_envs, ids
        self._views: dict[int, Step] = {}
        self._parts: list[Step | None] = []
        self._copiers: dict[bool, Callable[[], None]] = {}
        self.spans: list[tuple[str, slice]] = []  # of each seat, in the latest step

    def join(self, steps: Mapping[str, Step], is_taken: bool) -> Step | None:
        """What there is to act on, or if the step `is_taken`, what came of it."""
        parts = [*map(steps.get, self._seats)]
        if parts == self._parts:  # A seat that plays everywhere always has the same arrays.
            (self._copiers.get(is_taken) or self._copier(is_taken))()
        elif any(parts):
            self._write(parts, is_taken)
        else:
            return None
        view, offset = self._view, 0
        view.first, view.last = [], []
        for step in parts:
            if step and (step.first or step.last):
                view.first += [row + offset for row in step.first]
                view.last += [row + offset for row in step.last]
            offset += self._num_envs
        return view

    def _make_room(self, like: Step) -> None:
        size, flags = (
            len(self._seats) * self._num_envs,
            0 if like.mask is None else like.mask.shape[1],
        )
        self._whole = self._own = whole = Step.zeros(self._space, range(size), flags)
        self._places, who = (
            np.arange(size).reshape(-1, self._num_envs) // self._num_envs,
            [whole.rows],
        )
        if self._ids:
            self._own = replace(whole, obs=whole.obs[0], next_obs=whole.next_obs[0])
            who += [whole.obs[1], whole.next_obs[1]]
        self._write_who = _core.column_writer(who)
        self._writers = [_core.column_writer(_arrays(self._own, x)) for x in (False, True)]

    def _write(self, parts: list[Step | None], is_taken: bool) -> None:
        present = [(place, step) for place, step in enumerate(parts) if step]
        if not self._views:
            self._make_room(present[0][1])
        self._parts, self._copiers, self.spans, size = parts, {}, [], 0
        for place, step in present:
            ids = self._places[place, : step.count]
            self._write_who(size, step.count, (step.rows + place * self._num_envs, ids, ids))
            self._writers[is_taken](size, step.count, _arrays(step, is_taken))
            self.spans.append((self._seats[place], slice(size, size := size + step.count)))
        if size not in self._views:
            self._views[size] = _first_rows(self._whole, size)
        self._view = self._views[size]
        self._view.count = len({row for _, step in present for row in step.rows.tolist()})

    def _copier(self, is_taken: bool) -> Callable[[], None]:
        sources = [array for step in self._parts if step for array in _arrays(step, is_taken)]
        targets = [array[span] for _, span in self.spans for array in _arrays(self._own, is_taken)]
        return self._copiers.setdefault(is_taken, _core.array_copier(sources, targets))


def _arrays(step: Step, is_taken: bool) -> list[Any]:
    fields = [step.obs, step.mask]
    if is_taken:
        fields += step.reward, step.terminated, step.truncated, step.next_obs, step.next_mask
    if type(step.obs) is np.ndarray:
        return [array for array in fields if array is not None]
    return [*leaves(fields, np.ndarray)]


def _first_rows(step: Step, size: int) -> Step:
    cut = map_leaves(itemgetter(slice(size)), [getattr(step, n) for n in _ARRAYS], np.ndarray)
    return Step(step.rows[:size], *cut)


class Seating:
    """Stands between a source and the loop, and gives a step for each learner, not each seat."""

    def __init__(self, source: Source, roster: Roster) -> None:
        self._source, self._roster = source, roster
        self._joiners = self._joiners_for(roster)

    def _joiners_for(self, roster: Roster) -> dict[str, Joiner]:
        return {
            name: Joiner(
                seats,
                roster.agents[name].task.observation_space,
                self._source.num_envs,
                roster.has_ids(name),
            )
            for name, seats in roster.groups.items()
        }

    def callbacks(self) -> tuple[Callbacks, ...]:
        return self._roster.callbacks()

    def observe(self) -> dict[str, Step]:
        return joined(self._joiners, self._source.observe(), is_taken=False)

    def step(self, actions: Mapping[str, Any]) -> dict[str, Step]:
        by_seat = {
            seat: rows_in(given, span)
            for name, given in actions.items()
            for seat, span in self._joiners[name].spans
        }
        return joined(self._joiners, self._source.step(by_seat), is_taken=True)


def rows_in(actions: Any, span: slice) -> Any:
    is_nested = isinstance(actions, dict | tuple)
    return map_leaves(itemgetter(span), actions, np.ndarray) if is_nested else actions[span]


def joined(
    joiners: Mapping[Any, Joiner], steps: Mapping[str, Step], is_taken: bool
) -> dict[Any, Step]:
    return {name: step for name, each in joiners.items() if (step := each.join(steps, is_taken))}
