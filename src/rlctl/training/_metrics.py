"""metrics.jsonl: a row for each episode, each evaluation, and the training figures."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlctl._errors import import_optional
from rlctl._writing import cannot_write, writing
from rlctl.envs import Episode
from rlctl.training._loop import Loop, Tracker, next_multiple


def tensorboard_writer_class() -> Any:
    return import_optional(
        "torch.utils.tensorboard", "tensorboard=true", "tensorboard"
    ).SummaryWriter


class Metrics(Tracker):
    """Writes metrics.jsonl, and the same figures for TensorBoard if that is asked for."""

    def __init__(self, file: Path, every: int, tensorboard: bool) -> None:
        self._path, self._every, self._tensorboard = file, every, tensorboard
        self._size = 0
        self._file: Any = None
        self._board: Any = None
        self.due = every

    def open(self, step: int) -> None:
        """Rows beyond the checkpoint that a run resumes from are dropped: they will come again."""
        with writing(self._path):
            self._file = self._path.open("ab")
            self._file.truncate(min(self._size, self._path.stat().st_size))
            self._file.seek(0, os.SEEK_END)
            if self._tensorboard:
                folder = str(self._path.parent / "tensorboard")
                self._board = tensorboard_writer_class()(folder, purge_step=step + 1)

    def close(self) -> None:
        """Rows that cannot be written now are beyond the last checkpoint, and will come again."""
        with suppress(OSError), self._file:
            if self._board:
                self._board.close()

    def write(self, event: str, step: int, *rows: dict[str, Any]) -> None:
        lines = json.dumps([{"event": event, "step": step, **figures} for figures in rows])
        try:
            # One call encodes many rows in a third of the time. Quotes within text are escaped.
            self._file.write(lines[1:-1].replace(', {"event": ', '\n{"event": ').encode() + b"\n")
            if event != "episode":
                self._file.flush()
            for figures in rows if self._board else ():
                self._draw(event, step, figures)
        except OSError as error:
            raise cannot_write(self._path, error) from None

    def _draw(self, tag: str, step: int, figure: Any) -> None:
        if isinstance(figure, dict):
            for name, part in figure.items():
                self._draw(f"{tag}/{name}", step, part)
        elif isinstance(figure, int | float):
            self._board.add_scalar(tag, figure, step)

    def add_episodes(self, step: int, episodes: list[Episode]) -> None:
        rows = (
            {"return": total, "length": length}
            | ({"agents": by_agent} if by_agent else {})
            | ({"info": info} if info else {})
            for total, length, by_agent, info in episodes
        )
        self.write("episode", step, *rows)

    def run(self, loop: Loop) -> None:
        figures = {}
        for name, agent in loop.roster.agents.items():
            agent._reported_figures.check(agent.steps, wait=True)
            figures[name] = agent._reported_figures.take()
        progress = {"updates": loop.roster.updates, "seconds": round(loop.seconds, 3)}
        self.write("train", loop.step, {**progress, **figures.get("", {"agents": figures})})
        self.due = next_multiple(loop.step, self._every)

    def state_dict(self) -> dict[str, Any]:
        if self._file:
            with writing(self._path):
                self._file.flush()
                os.fsync(self._file.fileno())
            self._size = self._file.tell()
        return {"size": self._size, "due": self.due}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._size, self.due = state["size"], state["due"]
