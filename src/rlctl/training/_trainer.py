"""A run while it trains: the loop with its trackers, its checkpoint, and how it ends."""

from collections.abc import Callable
from pathlib import Path
from signal import SIGINT
from typing import Any

import torch

from rlctl._errors import warn
from rlctl._signals import excused, handled, terminations
from rlctl.envs import Source, corrections_since
from rlctl.learning._roster import Roster
from rlctl.runs._checkpoint import write_checkpoint
from rlctl.runs._folder import RunFolder
from rlctl.runs._result import Run, write_result
from rlctl.runs._weights import refusing
from rlctl.settings._config import Config
from rlctl.training._best import Callback, Evaluator
from rlctl.training._loop import Loop, Tracker
from rlctl.training._metrics import Metrics
from rlctl.training._process import torch_state
from rlctl.training._samples import Samples
from rlctl.training._saved_run import checked, state_of
from rlctl.training._timers import Progress, Reporter, Saver


class Interrupted(KeyboardInterrupt):
    """Raised once a run that a signal has stopped is saved."""

    def __init__(self, path: Path, step: int, signal: int) -> None:
        super().__init__(f"Stopped at step {step:,}. rlctl.resume({str(path)!r}) goes on.")
        self.path, self.step, self.signal = path, step, signal


class Trainer:
    """Takes a run from new agents, or restored ones, to its last checkpoint."""

    def __init__(self, config: Config, folder: RunFolder, source: Source, roster: Roster) -> None:
        self.config, self.folder, self.roster = config, folder, roster
        self.loop = Loop(source, roster, config.run.steps)
        self.saved_step = 0
        self._metrics = Metrics(folder.metrics_file, config.run.log_every, config.run.tensorboard)
        self._samples = Samples(roster)
        self.evaluator = Evaluator(config, folder, roster, self._metrics, self._samples)
        self._reporter = Reporter(self.evaluator)
        self._trackers: dict[str, Tracker] = {
            "samples": self._samples,
            "metrics": self._metrics,
            "evaluator": self.evaluator,
            "reporter": self._reporter,
        }
        self._torch_streams: dict[str, torch.Tensor] = {}

    @property
    def is_finished(self) -> bool:
        return self.evaluator.latest_step >= self.loop.total

    def run(
        self, callback: Callback | None = None, progress: Callable[[Progress], None] | None = None
    ) -> Run:
        self.evaluator.callback, self._reporter.listener = callback, progress
        device = self.roster.engine.device.type
        with torch_state(self.config.run.seed, self.config.run.threads, device):
            if not self.is_finished:
                self._train()
            write_result(run := self._result())
            return run

    def _train(self) -> None:
        loop = self.loop
        self.roster.warn_of_unsaved()
        self._set_torch_streams()
        self._metrics.open(loop.step)
        try:
            with handled([SIGINT, *terminations()], loop.take_signal):
                saver = Saver(self.config.run.checkpoint_every, loop.step, self.save)
                loop.run([*self._trackers.values(), saver])
                if loop.signal:
                    self.save()
                else:
                    self._finish()
        finally:
            self._metrics.close()
        if loop.signal:
            raise Interrupted(self.folder.path, loop.step, loop.signal)

    def _finish(self) -> None:
        """Saves before the closing evaluation, so that no fault in that can lose the policy."""
        for tracker in (self._samples, self._metrics):
            if tracker.due <= self.loop.step:
                tracker.run(self.loop)
        self.save()
        self.roster.engine.audit()
        if self.evaluator.latest_step < self.loop.step:
            self.evaluator.run(self.loop)
            self.save(same_buffers=True)
        self._reporter.run(self.loop)

    def _result(self) -> Run:
        loop, engine, evaluator = self.loop, self.roster.engine, self.evaluator
        facts = (loop.step, self.roster.updates, loop.seconds, engine.in_use, engine.device.type)
        if not self.config.run.final_episodes or loop.source.deterministic:
            return Run(self.folder.path, *facts, evaluator.best_return, 0, evaluator.best_step)
        best = evaluator.score_best(self.roster)
        return Run(self.folder.path, *facts, best.return_mean, best.episodes, best.step)

    @excused()
    def save(self, same_buffers: bool = False) -> None:
        loop = self.loop
        state = state_of(self.roster, loop.step, self.config.run.threads) | {
            "seconds": loop.seconds,
            "samples": self._samples.kept,
            "world": loop.source.state(),
            "trackers": {name: tracker.state_dict() for name, tracker in self._trackers.items()},
        }
        write_checkpoint(self.folder.last, state, same_buffers)
        self.saved_step = loop.step

    def restore(self, state: dict[str, Any], keep_fallbacks: bool = True) -> None:
        with refusing(f"{self.folder.last} does not fit {self.folder.config_file}"):
            state = checked(state, self.loop, self._trackers)
            self.roster.load_state_dict(state["agents"])
            self.loop.resume_from(state["step"], state["seconds"])
            self._samples.kept, self._torch_streams = state["samples"], state["torch_streams"]
            for name, tracker in self._trackers.items():
                tracker.load_state_dict(state["trackers"][name])
        self.saved_step = self.loop.step
        if keep_fallbacks and state["engine"] == self.roster.engine.name:
            self.roster.engine.load_state_dict(state["recorded"])
        if self.is_finished:
            return
        for reason in {each.fallback_reason for each in self.roster.engine.recorded} - {None}:
            warn(f"As before, a function runs in eager torch, because {reason}.")
        if state["world"] is None:  # It is from a user's loop, whose episodes cannot go on here.
            self.loop.source.steps = self.loop.step
            self.roster.agents[""].learning = True
            return self.roster.forget_episodes()
        if corrections := corrections_since(state["world"], self.config.recipe):
            warn(
                f"An earlier rlctl began this run. From here on, {'; and '.join(corrections)}. "
                "Returns will not compare with earlier ones, so the best policy is scored again."
            )
            self.evaluator.score_best_again(self.loop)
        if not self.loop.source.restore(state["world"]):
            self.roster.forget_episodes()

    def _set_torch_streams(self) -> None:
        if "cpu" in self._torch_streams:
            torch.set_rng_state(self._torch_streams["cpu"])
        if "cuda" in self._torch_streams and self.roster.engine.device.type == "cuda":
            torch.cuda.set_rng_state(self._torch_streams["cuda"])
