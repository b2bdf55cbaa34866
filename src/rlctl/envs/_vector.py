"""A Gymnasium vector environment that the user made, in any of its autoreset modes."""

import copy
import math
from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium import Wrapper
from gymnasium.spaces import Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from rlctl import _values
from rlctl._masks import choice_sizes, choices_in
from rlctl._nested import leaves, map_leaves
from rlctl._values import LARGEST_REWARD, MASK_KEY, BadValueError
from rlctl.envs._figures import with_zeros
from rlctl.envs._global_random import seeded_reset
from rlctl.envs._source import (
    Episode,
    ReplayError,
    Seat,
    Source,
    Step,
    as_info,
    episode_seed,
    five_values,
    has_mask,
    split_start,
)

# Actions are kept for a replay up to these limits, which bound the time to resume and to save.
LOG_LIMIT, LOG_BYTES = 100_000, 16_000_000


class Vector(Source):
    """A vector environment, whose arrays are checked and passed on whole.

    It resets its parts by itself, so only the whole can be seeded, and a replay starts from the
    last reset of the whole. Evaluation plays the first episode of each part after such a reset.
    """

    def __init__(self, env: VectorEnv, **options: Any) -> None:
        self.env, count = env, env.num_envs
        self._mode = AutoresetMode(
            getattr(env.unwrapped, "autoreset_mode", None)
            or env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        )
        if self._mode is AutoresetMode.SAME_STEP and isinstance(env.unwrapped, SyncVectorEnv):
            env.unwrapped.envs = [_KeepLastStep(part) for part in env.unwrapped.envs]
        seed = episode_seed(options["seed"], 0, 0, options["evaluation"])
        start = split_start(seeded_reset(env, seed))
        seat = Seat(env.single_observation_space, env.single_action_space, has_mask(start[1]))
        super().__init__({"": seat}, num_envs=count, metadata=env.metadata, **options)
        self._track = self._tracks[""]
        self._read_obs = _values.reader(seat.observation_space, "the observation", (count,))
        self._read_actions = _values.reader(seat.action_space, "the action", (count,))
        if isinstance(seat.action_space, Discrete):  # `_put` takes none that is out of range
            self._read_actions = np.copy
        self._set_obs = _values.setter(seat.observation_space, self._track.step.next_obs)
        # A part that does not play gets its last action again, or else this one.
        self._actions = _values.stack(seat.action_space, [_any_of(seat.action_space)] * count)
        size = sum(array.nbytes for array in leaves(self._actions, np.ndarray))
        self._log_limit = max(min(LOG_LIMIT, LOG_BYTES // size), LOG_LIMIT // count)
        self._restarts, self._wanted = 0, count
        self._history: list[Any] | None
        self._due: Any  # a flag for each part whose episode begins at the next `observe`
        self._start: Any  # their observations and info, unless those have been written
        self._restart_from(start)

    def observe(self) -> dict[str, Step]:
        try:
            if self._needs_restart:
                self._restart(self._restarts + 1)
            self._begin_due()
        except BadValueError as error:
            raise self._failure(error) from None
        self._track.turn_over()
        self._live = (~self._over).nonzero()[0]
        return {"": self._track.step[self._live]} if len(self._live) else {}

    def step(self, actions: Mapping[str, Any]) -> dict[str, Step]:
        try:
            if actions:
                self._put(actions[""])
            if self._evaluation and self._track.seat.masked:
                self._keep_idle_parts_legal()
            self._advance()
        except BadValueError as error:
            raise self._failure(error) from None
        return {"": self._track.step[self._live]} if actions else {}

    def _put(self, actions: Any) -> None:
        if isinstance(actions, list):  # from an agent that is asked row by row
            space = self._track.seat.action_space
            actions = _values.stack(space, [*map(self._track.read_action, actions)])
        arrays = (leaves(each, np.ndarray) for each in (self._actions, actions))
        for array, given in zip(*arrays, strict=True):
            array[self._live] = given

    def _keep_idle_parts_legal(self) -> None:
        space, flags = self._track.seat.action_space, self._track.step.mask[self._over]
        sizes = choice_sizes(space)
        if self._track.masks.reader.is_by_choice(flags.shape[1]):
            columns = [part.argmax(axis=1) for part in np.split(flags, np.cumsum(sizes[:-1]), 1)]
        elif sizes and space.shape is not None and flags.shape[1] == math.prod(sizes):
            columns = [*np.unravel_index(flags.argmax(axis=1), sizes)]
        else:
            return
        for path, leaf in _values.leaf_spaces(space):
            if count := len(starts := choices_in(leaf)[1]):
                chosen, columns = np.transpose(columns[:count]) + starts, columns[count:]
                _values.pick(self._actions, path)[self._over] = chosen.reshape(-1, *leaf.shape)

    def _advance(self) -> None:
        step, track, live = self._track.step, self._track, ~self._over
        if self._history is not None:
            self._history.append(map_leaves(np.copy, self._actions, np.ndarray))
            self._history = self._history if len(self._history) <= self._log_limit else None
        outcome = five_values(self.env.step(self._read_actions(self._actions)))
        obs, reward, terminated, truncated, info = outcome
        if type(info) is not dict:
            info = as_info(info, "the info")
        for array, given, name in (
            (step.reward, reward, "reward"),
            (step.terminated, terminated, "terminated flag"),
            (step.truncated, truncated, "truncated flag"),
        ):
            array[...] = _values.one_for_each(given, self.num_envs, f"the {name}")
        if not np.abs(step.reward).max() < LARGEST_REWARD:
            _values.read_reward(step.reward[np.abs(step.reward).argmax()], "the reward")
        ended = step.terminated | step.truncated
        step.last = (last := (ended & live).nonzero()[0]).tolist()
        self._write(obs, info, ~ended)
        if self._mode is AutoresetMode.SAME_STEP:
            for row in step.last:
                track.write_obs(row, info["final_obs"][row])
            if track.seat.masked:
                self._write_masks(info.get("final_info", {}), ~ended, ended)

        if info:
            self._add_figures(info, live, ended)
        if self.goals:
            final = info.get("final_info", {}) if self._mode is AutoresetMode.SAME_STEP else info
            self.goals.infos[:] = (_row(final if x else info, row) for row, x in enumerate(ended))
        np.add(track.totals, step.reward, out=track.totals, where=live)
        self._lengths += live
        self.steps += int(np.count_nonzero(live))
        if self._delays:
            track.delay_rewards()
        self.finished += self._episodes(last)
        self._await_reset(ended, ~live, (obs, info))

    def _add_figures(self, info: dict[Any, Any], live: Any, ended: Any) -> None:
        if self._mode is AutoresetMode.SAME_STEP:  # There, an ended part's info is its reset's.
            self._track.figures.add_rows(info.get("final_info", {}), live & ended)
            live = live & ~ended
        self._track.figures.add_rows(info, live)

    def _episodes(self, rows: Any) -> list[Episode]:
        track, self._over[rows] = self._track, True
        columns: list[Any] = [track.totals[rows].tolist(), self._lengths[rows].tolist()]
        if track.figures.kinds or self.events:
            infos = map(track.figures.of_episode, rows.tolist())
            columns += [repeat(None), (with_zeros(info, self.events) for info in infos)]
        return [*map(Episode, *columns)]

    def _await_reset(self, ended: Any, was_over: Any, shown: tuple[Any, Any]) -> None:
        """Notes which parts begin an episode at the next `observe`, and with what."""
        self._is_resetting = self._mode is AutoresetMode.NEXT_STEP and ended.any()
        self._due, self._start = ended, shown
        if self._mode is AutoresetMode.NEXT_STEP:
            self._due, self._start = was_over, None
        elif self._mode is AutoresetMode.DISABLED and ended.any():
            self._start = split_start(self.env.reset(options={"reset_mask": ended.copy()}))
        if self._evaluation:
            if self._start and self._track.seat.masked:
                self._write_masks(self._start[1], going_on=ended, only=ended)
            self._due, self._needs_restart = None, bool(self._over.all())

    def _begin_due(self) -> None:
        due, self._due = self._due, None
        if due is not None and len(rows := due.nonzero()[0]):
            if self._start:
                obs, info = self._start
                self._write(obs, info, going_on=due, only=self._over)
            self._open_episodes(rows)
            self._track.has_played[rows] = True
            self._track.arrivals += rows.tolist()

    def _write(self, obs: Any, info: Any, going_on: Any, only: Any = True) -> None:
        """The mask of a part that is `going_on` must allow an action."""
        self._set_obs(self._read_obs(obs))
        if self._track.seat.masked:
            self._write_masks(info, going_on, only)
        else:
            self._track.masks.warn_if_late(info)

    def _write_masks(self, info: Any, going_on: Any, only: Any) -> None:
        track, masks = self._track, info.get(MASK_KEY)
        given = np.ones(self.num_envs, bool) & info.get(f"_{MASK_KEY}", masks is not None)
        is_table = isinstance(masks, np.ndarray) and masks.dtype.kind in "biu"
        if is_table and masks.shape == np.shape(track.step.mask):
            allows = given & track.masks.reader.allowing(masks)
            flags = np.logical_or(masks, ~allows[:, None])
            np.copyto(track.step.next_mask, flags, where=np.reshape(only, (-1, 1)))
            only = given & ~allows & going_on  # which are refused below
        # Gymnasium leaves lists and tuples as they are, one for each part.
        for row in np.broadcast_to(only, given.shape).nonzero()[0].tolist():
            track.masks.read(
                row, {MASK_KEY: _row(masks, row)} if given[row] else {}, not going_on[row]
            )

    def play_at_most(self, episodes: int) -> int:
        self._wanted = min(episodes, self.num_envs)
        self._over[self._wanted :] = True
        self._track.arrivals = [row for row in self._track.arrivals if row < self._wanted]
        return self._wanted

    def abandon(self) -> list[Episode]:
        self._needs_restart = True
        return self._episodes((~self._over).nonzero()[0])

    @property
    def is_one_instance(self) -> bool:
        return True

    def lent(self, seed: int) -> Source:
        return Vector(self.env, **self._lending(seed))

    def render(self) -> Any:
        frames = self.env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.env.close()

    def state(self) -> dict[str, Any]:
        return super().state() | {"restarts": self._restarts}

    def _marks(self) -> list[Any]:
        self._begin_due()
        return super()._marks()

    def _restart(self, restarts: int) -> None:
        self._restarts = restarts
        seed = episode_seed(self._seed, restarts, 0, self._evaluation)
        if self._is_resetting and _forgets_its_reset(self.env):
            # The other parts are reset first, so that this step does not end their episodes.
            seeded_reset(self.env, seed)
            self.env.step(self._read_actions(self._actions))
        self._restart_from(split_start(seeded_reset(self.env, seed)))

    def _restart_from(self, start: tuple[Any, Any]) -> None:
        self._needs_restart = self._is_resetting = False
        self._history = None if self._evaluation else []
        self._track.arrivals, self._over[...] = [], True
        self._due = np.arange(self.num_envs) < self._wanted
        self._start = start
        self._begin_due()

    def _log(self) -> Any:
        if self._history is None or self._needs_restart:
            return None
        space = self._track.seat.action_space
        return _values.stack(space, self._history)  # it joins the steps' rows end to end

    def _replay(self, state: Mapping[str, Any]) -> None:
        if state["log"] is None:
            raise ReplayError(
                "a vector environment is replayed from its start, and this one outgrew the log "
                f"of {self._log_limit * self.num_envs:,} steps"
            )
        if state["restarts"]:
            self._restart(state["restarts"])
        logs = [*leaves(state["log"], np.ndarray)]
        for first in range(0, len(logs[0]), self.num_envs):
            for array, log in zip(leaves(self._actions, np.ndarray), logs, strict=True):
                array[...] = log[first : first + self.num_envs]
            self.observe()
            self._advance()

    def _start_over(self, state: Mapping[str, Any]) -> None:
        self._restart(state.get("restarts", 0) + 1)


class _KeepLastStep(Wrapper):
    """Copies a final observation, which Gymnasium keeps as it is and the reset may overwrite."""

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            obs = copy.deepcopy(obs)
        return obs, reward, terminated, truncated, info


def _row(masks: Any, row: int) -> Any:
    """Gymnasium turns the parts' dicts into one, with a flag `_key` for those that had a key."""
    if not isinstance(masks, dict):
        return masks[row]
    had = {
        key: masks.get(f"_{key}")
        for key in masks
        if str(key)[1:] not in map(str, masks) or str(key)[0] != "_"
    }
    return {key: _row(masks[key], row) for key, flags in had.items() if flags is None or flags[row]}


def _any_of(space: Any) -> Any:
    space = copy.deepcopy(space)
    space.seed(0)
    return space.sample()


def _forgets_its_reset(env: VectorEnv) -> bool:
    """Such a worker spends the step after an episode's end on a reset, even after `reset`."""
    return isinstance(env.unwrapped, AsyncVectorEnv) and not env.unwrapped.shared_memory
