"""Environments in the worker processes of Gymnasium's AsyncVectorEnv."""

import contextlib
import functools
import multiprocessing.util
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from rlctl._errors import RunError
from rlctl.envs._global_random import seeded_reset
from rlctl.envs._streams import MASK_KEY

_CLOSE_SECONDS = 3.0


class WorkerPool:
    """Talks to workers through `call` alone.

    A vector `step` moves every environment, which a replay must not, and it batches observations
    before they can be checked, which a team's cannot be.
    """

    def __init__(self, build: Callable[[int], Any], count: int) -> None:
        carriers: list[Any] = [functools.partial(_Carrier, build, i) for i in range(count)]
        self._vector = gymnasium.vector.AsyncVectorEnv(carriers, shared_memory=False)
        # At exit, this must run before multiprocessing waits on a SIGTERM that workers ignore.
        self._stop = multiprocessing.util.Finalize(self, _stop, (self._vector,), exitpriority=0)
        self._call("open", dict.fromkeys(range(count)))

    def reset(self, seeds: Mapping[int, int]) -> list[Any]:
        return self._call("reset", seeds)

    def step(self, actions: Mapping[int, Any]) -> list[Any]:
        return self._call("step", actions)

    def render(self) -> Any:
        return self._call("render", {0: None})[0]

    def close(self) -> None:
        self._stop()

    def _call(self, method: str, arguments: Mapping[int, Any]) -> list[Any]:
        try:
            answers = self._vector.call("serve", method, arguments)
        except (EOFError, ConnectionError):
            raise RunError(
                "An environment's worker process died. Run without workers to see why."
            ) from None
        for answer in answers:
            if isinstance(answer, _Raised):
                raise answer.rebuild() from WorkerError(f"\n{answer.trace}")
        return [answers[index] for index in arguments]


class WorkerError(Exception):
    """The traceback from a worker, shown as the cause of the error that it raised."""


@dataclass
class _Raised:
    pickled: bytes
    summary: str
    trace: str

    @classmethod
    def of(cls, error: Exception) -> "_Raised":
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = pickle.dumps(error)
        return cls(pickled, f"{type(error).__name__}: {error}", traceback.format_exc())

    def rebuild(self) -> Exception:
        try:
            return pickle.loads(self.pickled)
        except Exception:  # Not every exception survives pickling.
            return RuntimeError(self.summary)


class _Carrier(gymnasium.Env):
    """Holds the real environment in a worker. Gymnasium also makes one, unopened, in the parent."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, build: Callable[[int], Any], index: int) -> None:
        self._build = build
        self._index = index
        self._env: Any = None

    def serve(self, method: str, arguments: Mapping[int, Any]) -> Any:
        if self._index not in arguments:
            return None
        argument = arguments[self._index]
        try:
            if method == "step":
                return self._trimmed(self._env.step(argument))
            if method == "reset":
                return self._trimmed(seeded_reset(self._env, argument))
            if method == "render":
                return self._env.render()
            # Terminals and schedulers signal every process. The parent finishes its step, saves,
            # and then closes the workers.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._env = self._build(self._index)
            return None
        except Exception as error:
            return _Raised.of(error)

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
        if self._env is not None and isinstance(sys.exception(), ConnectionError):
            raise SystemExit(1)  # The parent was killed. A traceback from each worker helps nobody.

    def _trimmed(self, result: Any) -> Any:
        """Only the mask is read from an info, and the rest may be large or impossible to send."""
        solo = isinstance(self._env, gymnasium.Env)
        if solo and isinstance(result, tuple) and result and isinstance(result[-1], Mapping):
            info = result[-1]
            return *result[:-1], {MASK_KEY: info[MASK_KEY]} if MASK_KEY in info else {}
        return result


def _stop(vector: gymnasium.vector.AsyncVectorEnv) -> None:
    # Gymnasium's own close waits without limit for a worker that is stuck or dead.
    vector.closed = True
    for pipe in vector.parent_pipes:
        with contextlib.suppress(OSError, AttributeError):
            pipe.send(("close", None))
    for process in vector.processes:
        process.join(_CLOSE_SECONDS)
        process.kill()
        process.join()
