"""One timed run of one case by one contender, in a process of its own. It prints JSON."""

import json
import sys
from typing import Any

from rlctl.bench._speed_cases import EAGER, PEER_MODULES, RL_TOOLS, Case

PROFILE = "profile"


def layer_of(case: Case, contender: str, seed: int, device: str) -> dict[str, Any]:
    """No contender evaluates or saves while it trains, except in the case that is a default."""
    quiet = {"eval_every": 0, "eval_episodes": 1, "final_episodes": 0, "checkpoint_every": 0}
    named = {"agent": case.agent, "env": case.env, "seed": seed, "device": device}
    engine = {"engine": "eager"} if contender == EAGER else {}
    return (quiet if case.settings else {}) | case.settings | named | engine


def main(case: Case, contender: str, seed: int, device: str, out: str) -> None:
    if contender in PEER_MODULES:
        from rlctl.bench._speed_peers import train_peer

        figures = train_peer(contender, case, seed, device)
    elif contender == RL_TOOLS:
        from rlctl.bench._speed_rl_tools import train_rl_tools

        figures = train_rl_tools(case, seed)
    else:
        from rlctl.bench._speed_profile import profile
        from rlctl.training._starting import started

        with started([layer_of(case, contender, seed, device)], out) as training:
            figures = profile(training)
    sys.stdout.write("\n" + json.dumps(figures))


if __name__ == "__main__":
    fields, *arguments = json.loads(sys.argv[1])
    main(Case(**fields), *arguments)
