"""Joins the steps of seats that share a learner, so that one forward pass serves them all."""

from collections.abc import Callable, Mapping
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
        self._places = np.repeat(np.arange(len(seats)), num_envs).reshape(-1, num_envs)
        self._views: dict[int, Step] = {}
        self._whole: Step | None = None
        self._was_whole = False
        self.spans: list[tuple[str, slice]] = []  # of each seat, in the latest step

    def _make_room(self, like: Step) -> Step:
        flags = 0 if like.mask is None else like.mask.shape[1]
        whole = Step.zeros(self._space, range(self._places.size), flags)
        obs, next_obs = whole.obs, whole.next_obs
        if self._ids:
            (obs, ids), (next_obs, next_ids) = obs, next_obs
        self._is_flat = isinstance(obs, np.ndarray)
        outcome = whole.reward, whole.terminated, whole.truncated, next_obs, whole.next_mask
        self._write_shown = _core.column_writer(_arrays((obs, whole.mask)))
        self._write_taken = _core.column_writer(
            _arrays((*outcome[:4], obs, whole.mask, outcome[4]))
        )
        self._write_who = _core.column_writer([whole.rows, *([ids, next_ids] if self._ids else [])])
        return whole

    def join(self, steps: Mapping[str, Step], is_taken: bool) -> Step | None:
        """What there is to act on, or if the step `is_taken`, what came of it."""
        parts = [(i, name, steps[name]) for i, name in enumerate(self._seats) if name in steps]
        if not parts:
            return None
        if self._whole is None:
            self._whole = self._make_room(parts[0][2])
        size, first, last, width = 0, [], [], self._num_envs
        write = self._write_taken if is_taken else self._write_shown
        for place, _, step in parts:
            if is_taken:
                values: Any = step.reward, step.terminated, step.truncated, step.next_obs
                values += step.obs, step.mask, step.next_mask
            else:
                values = step.obs, step.mask
            write(size, step.count, values if self._is_flat else _arrays(values))
            size += step.count
            if step.first:
                first += [row + place * width for row in step.first]
            if step.last:
                last += [row + place * width for row in step.last]
        if size != self._places.size or not self._was_whole:
            self._note_who(parts, is_whole=size == self._places.size)
        if size not in self._views:
            self._views[size] = _first_rows(self._whole, size)
        view = self._views[size]
        view.first, view.last, view.count = first, last, self._count
        return view

    def _note_who(self, parts: list[tuple[int, str, Step]], is_whole: bool) -> None:
        """While every seat plays in every environment, this stays the same."""
        self.spans, size = [], 0
        for place, name, step in parts:
            ids = self._places[place, : step.count]
            self._write_who(size, step.count, (step.rows + place * self._num_envs, ids, ids))
            self.spans.append((name, slice(size, size := size + step.count)))
        rows = [step.rows for *_, step in parts]
        self._count = len(rows[0]) if len(rows) == 1 else len(np.unique(np.concatenate(rows)))
        self._was_whole = is_whole


def _arrays(nesting: Any) -> list[Any]:
    return [*leaves(nesting, np.ndarray)]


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
