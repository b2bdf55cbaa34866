"""Takes the advice out of a message, as a reader would."""

import re

from rlctl.settings._catalogue import AGENTS
from tests.advice import worlds

WORLDS = worlds.__file__
QUICK = (
    "--steps 12 --set hidden=4 --set batch_size=4 --set engine=eager --set preset=false "
    "--set eval_every=0 --set eval_episodes=1 --set final_episodes=0"
)


def refusal(shell, line):
    result = shell(line)
    assert result.status in (1, 2), result
    assert result.err.startswith("Error: "), result.err
    return result.err


def succeeds(shell, line):
    result = shell(line)
    assert result.status == 0, (line, result.err)
    return result


def flags_in(message):
    """The indented line of flags, which is there to be pasted."""
    found = re.search(r"(?m)^  (--.*)", message)
    return found[1] if found else ""


def agents_in(advice):
    return [word for word in re.findall(r"[\w-]+", advice) if word in AGENTS]
