"""One sitting of a run: the loop with its trackers, its checkpoint, and how it ends."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rlctl._errors import InputError, RunError
from rlctl.agents._team import Team
from rlctl.deploy._player import Player
from rlctl.engine._engine import Engine
from rlctl.envs import World, open_world
from rlctl.runs._checkpoint import write_checkpoint
from rlctl.runs._config import Config
from rlctl.runs._folder import RunFolder
from rlctl.runs._opening import load_weights
from rlctl.training._episodes import play
from rlctl.training._evaluate import fresh_seed
from rlctl.training._evaluator import Callback, Evaluator
from rlctl.training._loop import Loop, Tracker
from rlctl.training._metrics import Metrics
from rlctl.training._process import torch_state
from rlctl.training._samples import Samples
from rlctl.training._timers import Progress, Reporter, Saver


@dataclass(frozen=True)
class Run:
    """`return_mean` is that of the best checkpoint, on `episodes` episodes that did not choose it.

    With final_episodes=0, or where all episodes are the same, it is the score that chose it.
    """

    path: Path
    steps: int
    updates: int
    train_seconds: float
    engine: str
    device: str
    return_mean: float
    episodes: int
    best_step: int

    def __fspath__(self) -> str:
        return str(self.path)


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, and it was saved."""

    def __init__(self, path: Path, step: int, signal: int) -> None:
        super().__init__(f"Stopped at step {step:,}. rlctl.resume({str(path)!r}) goes on.")
        self.path, self.step, self.signal = path, step, signal


class Training:
    def __init__(
        self, config: Config, folder: RunFolder, world: World, team: Team, threads: int
    ) -> None:
        self.config, self.folder, self.team = config, folder, team
        self.loop = Loop(world, team, config.run.steps)
        self._threads = threads
        self._metrics = Metrics(folder.metrics_file, config.run.log_every, config.run.tensorboard)
        self._samples = Samples()
        self._evaluator = Evaluator(config, folder, team, self._metrics, self._samples)
        self._reporter = Reporter(self._evaluator)
        self._trackers: dict[str, Tracker] = {
            "samples": self._samples,
            "metrics": self._metrics,
            "evaluator": self._evaluator,
            "reporter": self._reporter,
        }
        self._torch_streams: dict[str, torch.Tensor] = {}

    @property
    def is_finished(self) -> bool:
        return self._evaluator.latest_step >= self.loop.total

    def run(
        self, callback: Callback | None = None, progress: Callable[[Progress], None] | None = None
    ) -> Run:
        self._evaluator.callback, self._reporter.listener = callback, progress
        device = self.team.engine.device.type
        with torch_state(self.config.run.seed, self._threads, device):
            if not self.is_finished:
                self._train()
            return self._result()

    def _train(self) -> None:
        loop = self.loop
        self._set_torch_streams()
        self._metrics.open(loop.step)
        try:
            with loop.requests:
                saver = Saver(self.config.run.checkpoint_every, loop.step, self.save)
                loop.run([*self._trackers.values(), saver])
                if not loop.requests.signal:
                    self._run_last_trackers()
                self.save()
        finally:
            self._metrics.close()
        if loop.requests.signal:
            raise Interrupted(self.folder.path, loop.step, loop.requests.signal)

    def _run_last_trackers(self) -> None:
        for tracker in (self._samples, self._metrics):
            if tracker.due <= self.loop.step:
                tracker.run(self.loop)
        self._reporter.run(self.loop)
        if self._evaluator.latest_step < self.loop.step:
            self._evaluator.run(self.loop)

    def _result(self) -> Run:
        loop, run, engine = self.loop, self.config.run, self.team.engine
        facts = (loop.step, self.team.updates, loop.seconds, engine.in_use, engine.device.type)
        score, episodes = self._evaluator.best_return, 0
        if run.final_episodes and not loop.world.deterministic:
            load_weights(self.team, self.folder, "best")
            acting = Engine(engine.name, engine.device)
            players = {n: Player(agent.policy(), acting) for n, agent in self.team.learners.items()}
            with open_world(
                self.config.source, seed=fresh_seed(run.seed), evaluation=True
            ) as world:
                episodes = run.final_episodes
                evaluation = play(
                    world, players, step=0, episodes=episodes, max_steps=run.eval_max_steps
                )
                score = evaluation.return_mean
        return Run(self.folder.path, *facts, score, episodes, self._evaluator.best_step)

    def save(self) -> None:
        loop, engine = self.loop, self.team.engine
        self.team.check()
        streams = {"cpu": torch.get_rng_state()}
        if engine.device.type == "cuda":
            streams["cuda"] = torch.cuda.get_rng_state()
        try:
            state = {
                "step": loop.step,
                "seconds": loop.seconds,
                "agents": self.team.state_dict(),
                "samples": self._samples.kept,
                "world": loop.world.state(),
                "trackers": {
                    name: tracker.state_dict() for name, tracker in self._trackers.items()
                },
                "torch_streams": streams,
                "device": engine.device.type,
                "threads": self._threads,
                "engine": engine.name,
                "recorded": engine.state_dict(),
            }
            write_checkpoint(self.folder.last, state)
        except OSError as error:
            raise RunError(
                f"Cannot save step {loop.step:,} to {self.folder.last}: {error.strerror or error}. "
                "The earlier checkpoint is kept."
            ) from None

    def restore(self, state: dict[str, Any]) -> None:
        try:
            self.team.load_state_dict(state["agents"])
        except (RuntimeError, ValueError) as error:
            detail = str(error).strip().splitlines()[-1].strip()
            raise InputError(
                f"{self.folder.config_file} no longer fits its run: {detail}"
            ) from None
        self.team.engine.load_state_dict(state["recorded"])
        self.loop.resume_from(state["step"], state["seconds"])
        self._samples.kept, self._torch_streams = state["samples"], state["torch_streams"]
        for name, tracker in self._trackers.items():
            tracker.load_state_dict(state["trackers"][name])
        if not (self.is_finished or self.loop.world.restore(state["world"])):
            self.team.forget_episodes()

    def _set_torch_streams(self) -> None:
        if "cpu" in self._torch_streams:
            torch.set_rng_state(self._torch_streams["cpu"])
        if "cuda" in self._torch_streams and self.team.engine.device.type == "cuda":
            torch.cuda.set_rng_state(self._torch_streams["cuda"])
