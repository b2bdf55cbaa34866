"""What a long run costs besides learning: resident memory, and the time spent saving. Linux only.

python benchmarks/memory.py flat      5 million steps through a buffer that is soon full
python benchmarks/memory.py saving    a gigabyte of frames, saved at the default interval
"""

import argparse
import gc
import json
import resource
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

from rlctl.training._starting import reopened, started


class Still(gymnasium.Env):
    """Costs next to nothing, so that all else weighs as much as it can."""

    def __init__(self, shape, dtype):
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.dtype(dtype))
        self.action_space = gymnasium.spaces.Discrete(2)
        self.obs = np.ones(shape, dtype)

    def reset(self, *, seed=None, options=None):
        self.left = 50 + seed % 300
        return self.obs, {}

    def step(self, action):
        self.left -= 1
        return self.obs, float(action), False, not self.left, {}


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def settings(steps, shape, dtype, **own):
    arguments = {"shape": shape, "dtype": dtype}
    return [
        {"agent": "dqn", "env": Still, "env_args": arguments, "steps": steps, "hidden": [16]},
        own,
    ]


def flat(folder, steps):
    resident = {}

    def note(evaluation):
        resident[evaluation.step] = round(resident_mb(), 1)

    own = {"buffer_size": 100_000, "prioritized": True, "n_step": 3, "train_every": 100}
    with started(settings(steps, [8], "float32", **own), folder) as training:
        run = training.run(note)
    return {"updates": run.updates, "resident_mb_by_step": resident}


def saving(folder, steps):
    own = {"buffer_size": 150_000, "learning_starts": steps, "eval_every": 0, "eval_episodes": 1}
    saves, before = [], resident_mb()
    with started(settings(steps, [84, 84], "uint8", final_episodes=0, **own), folder) as training:
        save = training.save

        def timed_save():
            start = time.perf_counter()
            save()
            saves.append(round(time.perf_counter() - start, 2))

        training.save = timed_save
        seconds = training.run().train_seconds
    training = save = None
    gc.collect()  # so that the peak shows a second copy only if loading makes one
    with reopened(folder, {}, trust_code=True):
        pass
    return {
        "train_seconds": round(seconds, 1),
        "save_seconds": saves[:-1],
        "share_saving": round(sum(saves[:-1]) / seconds, 3),
        "final_save_seconds": saves[-1],
        "buffer_file_mb": round(sum(f.stat().st_size for f in folder.glob("last/*.buffer")) / 1e6),
        "peak_growth_mb": round(peak_mb() - before),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("case", choices=["flat", "saving"])
    parser.add_argument("--steps", type=int, default=5_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure = flat if options.case == "flat" else saving
        print(json.dumps(measure(Path(folder), options.steps)))
