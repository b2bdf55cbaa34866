"""What a finished run amounts to."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, what it took, and its score.

    `return_mean` is that of the best checkpoint, on `episodes` episodes that did not choose it.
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
