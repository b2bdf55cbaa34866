"""Environments in worker processes, each at the end of a pipe."""

import contextlib
import functools
import multiprocessing
import multiprocessing.util
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

import gymnasium
from gymnasium.vector.utils import CloudpickleWrapper, clear_mpi_env_vars

from rlctl import _core
from rlctl._children import as_worker, cause_of_death, end
from rlctl._errors import InputError, RunError
from rlctl._faults import exit_error
from rlctl._nested import merged
from rlctl._signals import leave_signals_to_parent
from rlctl._values import MASK_KEY
from rlctl.buffers._hindsight import has_goals
from rlctl.envs._global_random import seeded_reset
from rlctl.envs._goals import small_arrays_in

_PROCESS_NAME = "rlctl environment"
_SECONDS_TO_CLOSE, _SECONDS_TO_ANSWER = 3.0, 1.0
_UNGUARDED_SCRIPT = 78  # a worker's exit status


class WorkerPool:
    """Copies of an environment that step side by side, and are called by index.

    Gymnasium's AsyncVectorEnv does not fit: its `step` moves every environment, which a replay must
    not, and it batches observations before they can be checked, which a team's cannot be.
    """

    def __init__(self, build: Callable[[int], Any], count: int) -> None:
        if _is_importing_main_script():
            os._exit(_UNGUARDED_SCRIPT)  # The parent says why, and says it once.
        self._workers: list[_Worker] = []
        self.envs: Sequence[Any] = self._workers
        # At exit, this must run before multiprocessing waits for its children.
        self._stop = multiprocessing.util.Finalize(self, _stop, (self._workers,), exitpriority=0)
        try:
            for index in range(count):
                self._workers.append(_Worker(functools.partial(build, index)))
            self._call("open", dict.fromkeys(range(count)))
        except BaseException:
            self.close()
            raise

    def reset(self, rows: Sequence[int], seeds: Sequence[int]) -> list[Any]:
        return self._call("reset", dict(zip(rows, seeds, strict=True)))

    def send(self, rows: Sequence[int], actions: Any) -> None:
        outcomes = self._call("step", {row: actions[row] for row in rows})
        for row, outcome in zip(rows, outcomes, strict=True):
            self._workers[row].outcome = outcome

    def render(self) -> Any:
        return self._call("render", {0: None})[0]

    def close(self) -> None:
        self._stop()

    def _call(self, method: str, arguments: Mapping[int, Any]) -> list[Any]:
        for index, argument in arguments.items():
            self._workers[index].ask(method, argument)
        answers = [self._workers[index].answer() for index in arguments]
        for answer in answers:
            if isinstance(answer, _Raised):
                raise answer.rebuild() from WorkerError(f"\n{answer.trace}")
        return answers


class _Worker:
    """The parent's side of one process. It is no daemon, which could have no children."""

    def __init__(self, build: Callable[[], Any]) -> None:
        context = multiprocessing.get_context()
        self._pipe, theirs = context.Pipe()
        _keep_from_children(self._pipe)
        self.is_busy, self.outcome = False, None
        arguments = (CloudpickleWrapper(build), theirs)
        self.process = context.Process(target=_serve, args=arguments, name=_PROCESS_NAME)
        with theirs, clear_mpi_env_vars():
            self.process.start()

    def step(self, action: Any) -> Any:
        """What came of the action, which the pool has sent already."""
        return self.outcome

    def ask(self, method: str, argument: Any) -> None:
        self.is_busy = True
        try:
            self._pipe.send((method, argument))
        except ConnectionError:
            raise self._death() from None

    def answer(self) -> Any:
        try:
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise self._death() from None
        self.is_busy = False
        return answer

    def dismiss(self) -> None:
        with self._pipe, contextlib.suppress(OSError):
            self._pipe.send(None)

    def _death(self) -> Exception:
        end(self.process, _SECONDS_TO_CLOSE)
        if self.process.exitcode == _UNGUARDED_SCRIPT:
            return InputError(
                "Each worker imports your script, which then starts workers itself. "
                'Put the calls of rlctl under `if __name__ == "__main__":`.'
            )
        cause = cause_of_death(self.process.exitcode)
        return RunError(f"An environment's worker process died. {cause}")


def _is_importing_main_script() -> bool:
    """A worker that is not forked does so once it has its name, and before it has a parent."""
    is_worker = multiprocessing.current_process().name == _PROCESS_NAME
    return is_worker and multiprocessing.parent_process() is None


def _keep_from_children(pipe: Connection) -> None:
    """Or its other end would not learn of this process's death."""
    multiprocessing.util.register_after_fork(pipe, Connection.close)


def _stop(workers: list[_Worker]) -> None:
    start = time.monotonic()
    for worker in workers:
        worker.dismiss()
    for worker in workers:
        seconds = _SECONDS_TO_ANSWER if worker.is_busy else _SECONDS_TO_CLOSE
        end(worker.process, start + seconds - time.monotonic())


class WorkerError(Exception):
    """The traceback from a worker, shown as the cause of the error that it raised."""


class _Raised:
    """An error from a worker, in a form that always survives the pipe."""

    def __init__(self, error: Exception) -> None:
        self.summary, self.trace = f"{type(error).__name__}: {error}", traceback.format_exc()
        self.pickled = b""
        with contextlib.suppress(Exception):
            self.pickled = pickle.dumps(error)

    def rebuild(self) -> Exception:
        try:
            return pickle.loads(self.pickled)
        except Exception:  # Not every exception survives pickling.
            return RuntimeError(self.summary)


def _serve(build: Callable[[], Any], pipe: Connection) -> None:
    leave_signals_to_parent()
    _keep_from_children(pipe)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP would wait for ever for threads that a fork left behind.
    with (
        as_worker(),
        contextlib.ExitStack() as stack,
        contextlib.suppress(EOFError, ConnectionError),  # The parent has gone.
    ):
        open_env = functools.cache(lambda: stack.enter_context(contextlib.closing(build())))
        while request := pipe.recv():
            pipe.send_bytes(_answer(open_env, *request))


def _answer(open_env: Callable[[], Any], method: str, argument: Any) -> bytes:
    """Pickled, since that too can fail on what an environment returns."""
    try:
        return pickle.dumps(_result(open_env(), method, argument))
    except Exception as error:
        return pickle.dumps(_Raised(error))
    except SystemExit as stop:
        return pickle.dumps(_Raised(exit_error(stop)))


def _result(env: Any, method: str, argument: Any) -> Any:
    if method == "open":
        return None
    if method == "render":
        return env.render()
    result = env.step(argument) if method == "step" else seeded_reset(env, argument)
    if isinstance(env, gymnasium.Env):
        return _sendable(result, has_goals(env.observation_space))
    views = result if method == "step" else (result,)  # a team's, by name
    sent = tuple(
        {name: _sendable(each) for name, each in view.items()} if isinstance(view, dict) else view
        for view in views
    )
    return sent if method == "step" else sent[0]


def _sendable(result: Any, has_goal: bool = False) -> Any:
    """Only numbers and the mask are read from an info. The rest may be large, or not pickle."""
    if not (isinstance(result, tuple) and result and isinstance(info := result[-1], Mapping)):
        return result
    mask = {MASK_KEY: info[MASK_KEY]} if MASK_KEY in info else {}
    arrays = small_arrays_in(info) if has_goal else {}  # which its functions may ask for
    return *result[:-1], merged(_core.numbers_in(dict(info)), arrays) | mask
