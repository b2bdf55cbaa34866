"""What the checks between calls cost a user's agent, beside the same run without them.

python benchmarks/guards.py [RUNS]
"""

import statistics
import sys
import tempfile
from pathlib import Path
from unittest import mock

import rlctl
from rlctl.runs import _building
from rlctl.training._trainer import Run

AGENT = f"{Path(__file__).parent.parent / 'examples' / 'my_agent.py'}:MyAgent"


def train(guarded: bool) -> Run:
    """Without guards it is traced once and replayed blindly, as rlctl's own agents are."""
    with (
        mock.patch.object(_building, "_learns_with_our_code_alone", lambda config: not guarded),
        tempfile.TemporaryDirectory() as folder,
    ):
        run = rlctl.train(AGENT, "CartPole-v1", out=Path(folder) / "run")
    assert run.engine == "native"
    return run


def main(runs: int) -> None:
    ratios = []
    for number in range(runs):
        order = (True, False) if number % 2 else (False, True)
        pair = {guarded: train(guarded) for guarded in order}
        assert pair[True].return_mean == pair[False].return_mean, "the two did not do the same work"
        seconds = {guarded: run.train_seconds for guarded, run in pair.items()}
        ratios.append(seconds[True] / seconds[False])
        print(f"{seconds[True]:.2f} s with guards, {seconds[False]:.2f} s without")
    print(f"Ratio of training times: median {statistics.median(ratios):.3f}, ", end="")
    print(f"from {min(ratios):.3f} to {max(ratios):.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 7)
