"""Times a team's training outside its environment, with independent learners and with `shared`.

    python benchmarks/shared.py [STEPS] [preset]

It trains ddpg on simple_spread with no evaluation or checkpoint, and no preset unless asked. The
two runs take turns of 500 steps, so that both meet the same machine.
"""

import sys
import tempfile
import time
from contextlib import ExitStack

from rlctl.training._starting import started

TURN = 500


class Timed:
    def __init__(self, training):
        self.loop, self.metrics, self.inside = training.loop, training._metrics, 0.0
        env = self.loop.source.pool.envs[0].env  # PettingZoo's own, without rlctl's checks
        env.step, env.reset = self.timed(env.step), self.timed(env.reset)
        self.metrics.open(0)

    def timed(self, function):
        def call(*arguments, **keywords):
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            self.inside += time.perf_counter() - start
            return result

        return call

    def run_to(self, step):
        self.loop.total = step
        self.loop.run([self.metrics])


if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
    settings = {"agent": "ddpg", "env": "mpe2:simple_spread_v4", "steps": steps}
    settings |= {"preset": "preset" in sys.argv, "env_args": {"continuous_actions": True}}
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        runs = [
            Timed(
                stack.enter_context(started([settings, {"shared": shared}], f"{folder}/{shared}"))
            )
            for shared in (False, True)
        ]
        for step in range(TURN, steps + 1, TURN):
            for run in runs:
                run.run_to(step)
    apart, together = (run.loop.seconds - run.inside for run in runs)
    print(f"Outside the environment: {apart:.1f} s independent, and {together:.1f} s shared")
    print(
        f"That is {together / apart:.2f} of the time. The environment took {runs[1].inside:.0f} s"
    )
