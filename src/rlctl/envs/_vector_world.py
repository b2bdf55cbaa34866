"""A Gymnasium vector environment that the user made, in any of its autoreset modes."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Wrapper
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from rlctl.envs._global_random import seeded_reset
from rlctl.envs._source import LOG_LIMIT, Source, episode_seed
from rlctl.envs._streams import MASK_KEY, Driver, Seat, has_mask, split_start
from rlctl.envs._values import BadValueError, reader, stack, unstack


class VectorWorld(Source):
    """Such an environment resets its parts by itself, so only the whole can be seeded.

    A replay therefore starts from the last reset of the whole. Evaluation plays the first part,
    and resets the whole for each episode.
    """

    def __init__(self, env: VectorEnv, *, seed: int, evaluation: bool, delay_reward: bool) -> None:
        self._env = env
        self._mode = AutoresetMode(
            getattr(env.unwrapped, "autoreset_mode", None)
            or env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        )
        if self._mode is AutoresetMode.SAME_STEP and isinstance(env.unwrapped, SyncVectorEnv):
            env.unwrapped.envs = [_KeepLastStep(part) for part in env.unwrapped.envs]
        start = split_start(seeded_reset(env, episode_seed(seed, 0, 0, evaluation)))
        seat = Seat(env.single_observation_space, env.single_action_space, has_mask(start[1]))
        super().__init__(
            {"": seat},
            streams=1 if evaluation else env.num_envs,
            seed=seed,
            evaluation=evaluation,
            delay_reward=delay_reward,
            metadata=env.metadata,
        )
        self._read_action = reader(seat.action_space, "the action")
        self._restarts = 0
        self._begin_all(start)

    def step(self, drivers: Mapping[str, Driver]) -> int:
        before = self._steps
        try:
            if self._needs_restart or (self._evaluation and self._streams[0].over):
                self._restart(self._restarts + 1)
            while self._steps == before:  # A step may consist of nothing but resets.
                for stream in self._streams:
                    if not stream.over:
                        self._actions[stream.index] = stream.choose(drivers)
                self._advance(drivers)
        except BadValueError as error:
            raise self._failure(error) from None
        return self._steps - before

    def abandon_episode(self) -> Any:
        self._needs_restart = True
        return super().abandon_episode()

    def render(self) -> Any:
        frames = self._env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._env.close()

    def state(self) -> dict[str, Any]:
        return super().state() | {"restarts": self._restarts}

    def _restart(self, restarts: int) -> None:
        self._restarts = restarts
        seed = episode_seed(self._seed, restarts, 0, self._evaluation)
        if self._reset_pending and _forgets_its_reset(self._env):
            self._spend_pending_resets(seed)
        self._begin_all(split_start(seeded_reset(self._env, seed)))

    def _spend_pending_resets(self, seed: int) -> None:
        """The other parts are reset first, so that this step does not end their episodes."""
        seeded_reset(self._env, seed)
        self._env.step(self._batch())

    def _begin_all(self, start: tuple[Any, Any]) -> None:
        self._needs_restart = self._reset_pending = False
        self._actions: list[Any] = [None] * self.streams
        self._history: list[Any] | None = None if self._evaluation else []
        self._begin(start, np.ones(self.streams, dtype=bool))

    def _begin(self, start: tuple[Any, Any], chosen: Any) -> None:
        observations = self._split(start[0])
        for index in np.flatnonzero(chosen).tolist():
            self._streams[index].begin((observations[index], _part(start[1], index)), False)

    def _advance(self, drivers: Mapping[str, Driver]) -> None:
        """Step with `_actions`. A part that only resets repeats its last action."""
        env = self._env
        if self._history is not None:
            self._history.extend(self._actions)
            if len(self._history) > LOG_LIMIT:
                self._history = None
        obs, rewards, terminations, truncations, infos = env.step(self._batch())

        was_over = [stream.over for stream in self._streams]
        for stream, seen in zip(self._streams, self._split(obs), strict=False):
            index, info = stream.index, infos
            if stream.over:
                continue
            flags = terminations[index], truncations[index]
            if self._mode is AutoresetMode.SAME_STEP and any(flags):
                seen, info = infos["final_obs"][index], infos.get("final_info", {})
            stream.absorb(drivers, (seen, rewards[index], *flags, _part(info, index)))
            self._steps += 1
            if stream.over:
                self.finished.append(stream.episode())

        ended = np.logical_or(terminations, truncations)
        self._reset_pending = self._mode is AutoresetMode.NEXT_STEP and ended[: self.streams].any()
        if self._mode is AutoresetMode.DISABLED and ended.any():
            obs, infos = env.reset(options={"reset_mask": ended.copy()})
        fresh = was_over if self._mode is AutoresetMode.NEXT_STEP else ended
        if any(fresh) and not self._evaluation:
            self._begin((obs, infos), fresh)

    def _batch(self) -> Any:
        space, parts = self._env.single_action_space, self._env.num_envs
        empty: Any = create_empty_array(space, parts)
        return concatenate(
            space, self._actions * parts if self._evaluation else self._actions, empty
        )

    def _split(self, observations: Any) -> list[Any]:
        return list(iterate(self._env.observation_space, observations))

    def _log(self) -> Any:
        if self._history is None or self._needs_restart:
            return None
        return stack(self._env.single_action_space, self._history)

    def _replay(self, state: Mapping[str, Any]) -> None:
        if state["restarts"]:
            self._restart(state["restarts"])
        actions = unstack(self._env.single_action_space, state["log"])
        for first in range(0, len(actions), self.streams):
            self._actions = [self._read_action(a) for a in actions[first : first + self.streams]]
            self._advance({"": _Deaf()})

    def _start_over(self, state: Mapping[str, Any]) -> None:
        self._restart(state.get("restarts", 0) + 1)


class _KeepLastStep(Wrapper):
    """Gymnasium keeps `final_obs` without a copy, and the reset may overwrite that array."""

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            obs = copy.deepcopy(obs)
        return obs, reward, terminated, truncated, info


class _Deaf:
    def act(self, *_: Any) -> Any:
        raise AssertionError("A replay supplies the actions itself.")

    def observe(self, *_: Any) -> None:
        pass


def _forgets_its_reset(env: VectorEnv) -> bool:
    """Such a worker spends the step after an episode's end on a reset, even after `reset`."""
    return isinstance(env.unwrapped, AsyncVectorEnv) and not env.unwrapped.shared_memory


def _part(infos: Mapping[str, Any], index: int) -> dict[str, Any]:
    """The mask of one environment, out of a vector environment's info."""
    given = infos.get(f"_{MASK_KEY}")
    if not has_mask(infos) or (given is not None and not given[index]):
        return {}
    return {MASK_KEY: infos[MASK_KEY][index]}
