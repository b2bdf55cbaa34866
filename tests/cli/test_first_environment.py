# ruff: noqa: F811 (the fixture is imported)
"""The mistakes that people make in their first environment."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.cli.in_process import SHORT, shell  # noqa: F401

WALK = """
import gymnasium
from gymnasium.spaces import Box, Discrete

class Walk(gymnasium.Env):
    def __init__(self):
        self.observation_space = Box(0, 1, (1,))
        self.action_space = Discrete(2)

    def reset(self, seed=None, options=None):
        return [0], {}

    def step(self, action):
        return [0], 1.0, True, False, {"at": 0}
"""


def train(shell, right="", wrong="", more="", env="walk.py:Walk"):
    assert right in WALK
    Path("walk.py").write_text(WALK.replace(right, wrong))
    return shell(f"rlctl train dqn --env {env} {SHORT} --set eval_max_steps=5 {more}")


@pytest.mark.parametrize(
    ("right", "wrong", "status", "message"),
    [
        (", seed=None, options=None", "", 2, "def reset(self, *, seed=None, options=None):"),
        ("(gymnasium.Env)", "", 2, "Derive it from gymnasium.Env."),
        ("Discrete(2)", "2", 2, "Set self.action_space in __init__"),
        ("__init__(self)", "__init__(self, size)", 2, "--env-arg size=VALUE"),
        ("[0], {}", "[0]", 1, "reset() did not return (observation, info)"),
        ("True, False,", "True,", 1, "Gym's done is now two flags"),
        ('False, {"at": 0}', '{"at": 0}, False', 1, "terminated, truncated, info)"),
        ("True, False", "False, False", 0, "--env-arg max_episode_steps=N"),
    ],
)
def test_a_mistake_gets_its_way_out(right, wrong, status, message, shell):
    result = train(shell, right, wrong)
    assert result.status == status and message in result.err and "Traceback" not in result.err


@pytest.mark.parametrize("wrong", ["import gymnasium(", "import gym_of_old"])
def test_a_file_that_cannot_be_imported_shows_only_its_own_line(wrong, shell):
    status, _, err = train(shell, "import gymnasium", wrong)
    assert status == 1 and re.findall(r'File ".*?([^/]*)", line (\d+)', err) == [("walk.py", "2")]


@pytest.mark.parametrize(("env", "hint"), [("walk", "walk.py:Name"), ("walk.Walk", "walk.py:Walk")])
def test_a_file_named_as_python_would(env, hint, shell):
    status, _, err = train(shell, env=env)
    assert status == 2 and hint in err


def test_the_first_line_names_the_file_as_it_was_typed(shell):
    assert train(shell).err.startswith("dqn on walk.py:Walk (")


def test_a_run_too_short_to_learn_says_so(shell, judged):
    assert "learned nothing" not in train(shell).err
    assert "learned nothing" in train(shell, more="--steps 20").err


def test_the_example_is_learned(shell):
    example = shlex.quote(f"{Path(__file__).parents[2]}/examples/my_env.py:Corridor")
    run = json.loads(shell(f"rlctl train dqn --env {example} --steps 4000 --json").out)
    assert -10 <= run["return_mean"] <= -6  # the shortest ways from the five starts
