"""Evaluates from time to time, in an environment of its own, and keeps the best policy."""

import math
from collections.abc import Callable
from typing import Any

from rlctl.agents._team import Team
from rlctl.deploy._player import Player
from rlctl.engine._engine import Engine
from rlctl.envs import open_world
from rlctl.runs._checkpoint import has_checkpoint, read_checkpoint, write_checkpoint
from rlctl.runs._config import Config
from rlctl.runs._folder import RunFolder
from rlctl.training._episodes import Evaluation, play
from rlctl.training._loop import Loop, Tracker, next_multiple
from rlctl.training._metrics import Metrics
from rlctl.training._process import torch_state
from rlctl.training._samples import Samples

Callback = Callable[[Evaluation], bool | None]


class _StoppedError(Exception):
    pass


class Evaluator(Tracker):
    def __init__(
        self, config: Config, folder: RunFolder, team: Team, metrics: Metrics, samples: Samples
    ) -> None:
        self._config, self._folder = config, folder
        self._metrics, self._samples = metrics, samples
        engine = Engine(team.engine.name, team.engine.device)
        self._players = {n: Player(agent.policy(), engine) for n, agent in team.learners.items()}
        self.callback: Callback | None = None
        self.due = next_multiple(0, config.run.eval_every)
        self.latest_step = -1
        self.latest_return: float | None = None
        self.best_step, self.best_return = 0, -math.inf
        if has_checkpoint(folder.best):  # it may be newer than the checkpoint being resumed
            best = read_checkpoint(folder.best)
            self.best_step, self.best_return = best["step"], best["return_mean"]

    def run(self, loop: Loop) -> None:
        loop.team.check()
        try:
            evaluation = self._evaluate(loop)
        except _StoppedError:
            return  # still due, so a resumed run begins with it
        self.latest_step, self.latest_return = loop.step, evaluation.return_mean
        self.due = next_multiple(loop.step, self._config.run.eval_every)
        if evaluation.return_mean >= self.best_return:  # of two equals, the one that learned more
            self.best_step, self.best_return = loop.step, evaluation.return_mean
            best = {"step": loop.step, "return_mean": self.best_return}
            policy = {"agents": loop.team.weights(), "samples": self._samples.kept}
            write_checkpoint(self._folder.best, best | policy)
        figures = {"return_mean": evaluation.return_mean, "return_std": evaluation.return_std}
        agents = {"agents": evaluation.agents} if evaluation.agents else {}
        seconds = {"seconds": round(loop.seconds, 3)}
        self._metrics.write("eval", loop.step, figures | seconds | agents | evaluation.details)
        if self.callback and self.callback(evaluation):
            loop.ended_early = True

    def _evaluate(self, loop: Loop) -> Evaluation:
        def stop_if_asked() -> None:
            if loop.requests.signal:
                raise _StoppedError

        run = self._config.run
        # A new environment each time: some carry state past a reset, which no checkpoint holds.
        world = open_world(self._config.source, seed=run.seed, evaluation=True)
        with world, torch_state(run.seed, run.threads):
            return play(
                world,
                self._players,
                step=loop.step,
                episodes=1 if world.deterministic else run.eval_episodes,
                max_steps=run.eval_max_steps,
                each_step=stop_if_asked,
            )

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.latest_step, "return_mean": self.latest_return}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.latest_step, self.latest_return = state["step"], state["return_mean"]
        self.due = next_multiple(max(self.latest_step, 0), self._config.run.eval_every)
