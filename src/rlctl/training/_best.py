"""Evaluates from time to time, in an environment of its own, and keeps the best policy."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch

from rlctl.deploy._player import Player
from rlctl.engine._engine import Engine
from rlctl.envs import GlobalRandomKept, open_source
from rlctl.learning._roster import Roster
from rlctl.learning._state import require_keys
from rlctl.runs._checkpoint import has_checkpoint, read_checkpoint, write_checkpoint
from rlctl.runs._folder import RunFolder
from rlctl.runs._weights import load_weights, refusing
from rlctl.runs._weights_format_1 import lacks_policy
from rlctl.runs._witness import actions_on
from rlctl.settings._config import Config
from rlctl.training._evaluate import fresh_seed
from rlctl.training._loop import Loop, Tracker, next_multiple
from rlctl.training._metrics import Metrics
from rlctl.training._playing import Evaluation, play
from rlctl.training._process import torch_state
from rlctl.training._samples import Samples

Callback = Callable[[Evaluation], bool | None]
_PARTS_OF_BEST = ("format", "step", "return_mean", "agents", "samples")


class _StoppedError(Exception):
    """Ends an evaluation once the run is asked to stop."""


class Evaluator(Tracker):
    """Scores the policy from time to time, and saves the best one so far."""

    def __init__(
        self, config: Config, folder: RunFolder, roster: Roster, metrics: Metrics, samples: Samples
    ) -> None:
        self._config, self._folder = config, folder
        self._metrics, self._samples = metrics, samples
        self._device = roster.engine.device.type
        engine = Engine(roster.engine.name, roster.engine.device)
        engine.steady = roster.engine.steady
        self._players = {n: Player(agent.policy(), engine) for n, agent in roster.agents.items()}
        self.callback: Callback | None = None
        self.due = next_multiple(0, config.run.eval_every)
        self.latest_step = -1
        self.latest_return: float | None = None
        self.best_step, self.best_return = 0, -math.inf
        self._best_is_lost = False
        if has_checkpoint(folder.best):  # it may be newer than the checkpoint being resumed
            best = read_checkpoint(folder.best)
            with refusing(f"{folder.best} is not whole"):
                require_keys(best, _PARTS_OF_BEST + ("actions",) * (best["format"] > 1))
                self.best_step, self.best_return = best["step"], best["return_mean"]
                self._best_is_lost = lacks_policy(roster, best)

    def run(self, loop: Loop) -> None:
        def stop_if_asked() -> None:
            if loop.signal:
                raise _StoppedError

        loop.roster.require_finite(loop.step)
        try:
            evaluation = self._play_to_choose(loop, stop_if_asked)
        except _StoppedError:
            return  # still due, so a resumed run begins with it
        self.latest_step, self.latest_return = loop.step, evaluation.return_mean
        self.due = next_multiple(loop.step, self._config.run.eval_every)
        # Of two equals, the one that learned more.
        if evaluation.return_mean >= self.best_return or self._best_is_lost:
            self._keep_best(loop.roster, loop.step, evaluation.return_mean, self._samples.kept)
        figures = {"return_mean": evaluation.return_mean, "return_std": evaluation.return_std}
        agents = {"agents": evaluation.agents} if evaluation.agents else {}
        seconds = {"seconds": round(loop.seconds, 3)}
        self._metrics.write("eval", loop.step, figures | seconds | agents | evaluation.details)
        if self.callback:
            with GlobalRandomKept(), torch.random.fork_rng(devices=[]):
                loop.ended_early = bool(self.callback(evaluation))

    def _keep_best(self, roster: Roster, step: int, score: float, samples: dict[str, Any]) -> None:
        self.best_step, self.best_return, self._best_is_lost = step, score, False
        best = {"step": step, "return_mean": score, "agents": roster.weights(), "samples": samples}
        write_checkpoint(self._folder.best, best | {"actions": actions_on(samples, roster)})

    def score_best(self, roster: Roster) -> Evaluation:
        """On episodes that did not choose it. The team is left with those weights."""
        run = self._config.run
        step = load_weights(roster, self._folder, "best")["step"]
        return self._play(
            fresh_seed(run.seed), step, 20 if run.final_episodes == "auto" else run.final_episodes
        )

    def score_best_again(self, loop: Loop) -> None:
        """In a changed environment, whose scores cannot be set against those of the old one."""
        if not has_checkpoint(self._folder.best) or self._best_is_lost:
            return
        current = copy.deepcopy(loop.roster.weights())
        best = load_weights(loop.roster, self._folder, "best")
        score = self._play_to_choose(loop).return_mean
        self._keep_best(loop.roster, best["step"], score, best["samples"])
        loop.roster.load_state_dict(current)

    def _play_to_choose(
        self, loop: Loop, each_step: Callable[[], None] | None = None
    ) -> Evaluation:
        run = self._config.run
        episodes = (
            1
            if loop.source.deterministic
            else 10
            if run.eval_episodes == "auto"
            else run.eval_episodes
        )
        return self._play(run.seed, loop.step, episodes, each_step)

    def _play(
        self, seed: int, step: int, episodes: int, each_step: Callable[[], None] | None = None
    ) -> Evaluation:
        run = self._config.run
        # A new environment each time: some carry state past a reset, which no checkpoint holds.
        with (
            torch_state(run.seed, run.threads, self._device),
            open_source(self._config.recipe_for(episodes), seed=seed, evaluation=True) as source,
        ):
            return play(
                source,
                self._players,
                step=step,
                episodes=episodes,
                max_steps=run.eval_max_steps,
                each_step=each_step,
            )

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.latest_step, "return_mean": self.latest_return}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.latest_step, self.latest_return = state["step"], state["return_mean"]
        self.due = next_multiple(max(self.latest_step, 0), self._config.run.eval_every)
