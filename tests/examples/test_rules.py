"""What holds for all three tasks."""

import functools
import inspect
import itertools
import shutil

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlctl
from benchmarks.rules import SEEDS, TASKS, returns

FRESH_SEEDS = range(60)


@pytest.mark.parametrize("name", TASKS)
def test_a_rule_is_at_its_optimum_within_noise(name):
    kind, rule, parameters = TASKS[name]
    assert not set(FRESH_SEEDS) & set(SEEDS)
    tuned = {key: inspect.signature(rule).parameters[key].default for key in parameters}
    own = returns(kind(), rule, FRESH_SEEDS)

    def gain_in_errors(shifts):
        moved = {key: tuned[key] + shift * parameters[key][1] for key, shift in shifts}
        gains = returns(kind(), functools.partial(rule, **moved), FRESH_SEEDS) - own
        return gains.mean() / (gains.std(ddof=1) / np.sqrt(len(gains)))

    for key, shift in itertools.product(parameters, (-1, 1)):
        assert gain_in_errors([(key, shift)]) < 3
        assert gain_in_errors([(key, 6 * shift)]) < -1  # The noise is small enough to tell.


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize(("name", "length"), [("stock", 100), ("battery", 168), ("admission", 200)])
def test_a_task_keeps_gymnasiums_rules_and_ends_by_truncation(name, length):
    kind, rule, _ = TASKS[name]
    env = kind()
    check_env(env, skip_render_check=True)
    obs, _ = env.reset(seed=0)
    for step in range(1, length + 1):
        obs, _, terminated, truncated, _ = env.step(rule(obs))
        assert obs in env.observation_space
        assert (terminated, truncated) == (False, step == length)


@pytest.mark.parametrize(
    ("name", "agent"), [("stock", "sac"), ("battery", "sac"), ("admission", "dqn")]
)
def test_a_copy_of_the_file_trains(name, agent, tmp_path):
    kind = TASKS[name][0]
    copy = shutil.copy(inspect.getfile(kind), tmp_path / f"my_{name}.py")
    short = {"steps": 20, "eval_every": 0, "eval_episodes": 1, "final_episodes": 1}
    run = rlctl.train(agent, f"{copy}:{kind.__name__}", out=tmp_path / "run", **short)
    assert run.steps == 20
    assert abs(run.return_mean) > 1000
