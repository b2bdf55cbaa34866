"""The scores of hindsight and of recurrent agents, with no setting but the one named.

python benchmarks/goals_and_memory.py [ROW ...]

It needs: pip install popgym gymnasium-robotics "mujoco==3.3.7"
"""

import statistics
import sys
import tempfile
import warnings

import rlctl

SEEDS = (11, 12, 13)  # No default was chosen on these.
BITS, ROBOTS = "rlctl.bench._tasks:BitFlipping", "gymnasium_robotics:"
FIRST = "popgym:popgym-RepeatFirstEasy-v0"
CARTPOLE = "popgym:popgym-PositionOnlyCartPoleEasy-v0"
PARTLY_SEEN = "rlctl.bench._tasks:partly_seen"
RECURRENT = {"recurrent": True}
VELOCITY = RECURRENT | {"env_args": {"id": "Pendulum-v1", "seen": [2]}}
ROWS = {
    "bits-20": ("dqn", BITS, 100_000, {}),
    "bits-40": ("dqn", BITS, 100_000, {"env_args": {"bits": 40}}),
    "fetch": ("sac", f"{ROBOTS}FetchReach-v4", 20_000, {}),
    "u-maze": ("sac", f"{ROBOTS}PointMaze_UMaze-v3", 100_000, {}),
    "medium-maze": ("sac", f"{ROBOTS}PointMaze_Medium-v3", 100_000, {}),
    "dqn-first": ("dqn", FIRST, 300_000, RECURRENT),
    "ppo-first": ("ppo", FIRST, 300_000, RECURRENT),
    "dqn-cartpole": ("dqn", CARTPOLE, 300_000, RECURRENT),
    "ppo-cartpole": ("ppo", CARTPOLE, 300_000, RECURRENT),
    "sac-pendulum": ("sac", PARTLY_SEEN, 50_000, VELOCITY),
    "td3-pendulum": ("td3", PARTLY_SEEN, 50_000, VELOCITY),
}


def trial(agent, env, steps, settings, seed):
    """The return and success of the best policy on 100 new episodes, and the run's seconds."""
    with tempfile.TemporaryDirectory() as out:
        run = rlctl.train(agent, env, out=out, steps=steps, seed=seed, **settings)
        played = rlctl.evaluate(out, episodes=100, trust_code=True)
    success = played.info.get("is_success", played.info.get("success"))
    return {"return": played.return_mean, "success": success, "seconds": run.train_seconds}


def main(names):
    warnings.simplefilter("ignore", rlctl.RlctlWarning)
    for name in names or ROWS:
        trials = [trial(*ROWS[name], seed) for seed in SEEDS]
        for figure in trials[0]:
            if None not in (values := [each[figure] for each in trials]):
                listed = " ".join(f"{value:.3g}" for value in values)
                print(f"{name}: {figure} {statistics.median(values):.3g} ({listed})", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
