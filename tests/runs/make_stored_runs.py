"""Makes the small runs in stored/, which every later version must open.

    python -m tests.runs.make_stored_runs

After a release, leave those as they are: a new format gets a folder of its own.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import rlctl
from rlctl.runs._catalogue import AGENTS
from rlctl.runs._folder import FORMAT, RunFolder
from tests.training.short_runs import BOX_AGENTS, train

STORED = Path(__file__).with_name("stored")


def actions_of(run, observations):
    policy = rlctl.load(run, "last")
    return [np.asarray(policy.act(np.array(obs))).tolist() for obs in observations]


def make(agent, run):
    """Takes the first seed whose actions vary, since a constant policy would show little."""
    env = "Pendulum-v1" if agent in BOX_AGENTS else "CartPole-v1"
    own = {} if agent == "udrl" else {"buffer_size": 16, "prioritized": agent in ("dqn", "td3")}
    own |= {"hidden": [4], "steps": 100, "env_args": {"max_episode_steps": 15}}
    for seed in range(100):
        shutil.rmtree(run, ignore_errors=True)
        train(run, agent, env=env, seed=seed, normalize_obs=True, **own)
        size = RunFolder(run).seats[""].observation_space.shape[0]
        observations = np.random.default_rng(0).uniform(-1, 1, (12, size)).round(2).tolist()
        actions = actions_of(run, observations)
        if len(np.unique(actions)) > 1:
            break
    else:
        raise SystemExit(f"{agent} takes one action everywhere.")
    expected = {"observations": observations, "actions": actions}
    (run / "expected.json").write_text(json.dumps(expected))
    shutil.make_archive(str(STORED / f"format-{FORMAT}" / agent), "xztar", run)


if __name__ == "__main__":
    sys.argv = ["make_stored_runs"]  # a run records it
    with tempfile.TemporaryDirectory() as folder:
        for name in AGENTS:
            make(name, Path(folder, name))
