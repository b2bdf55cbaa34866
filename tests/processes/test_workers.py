import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import rlctl
from rlctl.envs import EnvRecipe, open_source
from tests.envs.toys import play
from tests.processes.trouble import Trouble
from tests.processes.watching import (
    SETTINGS,
    TROUBLE,
    forked,
    linux_only,
    status_of,
    troubled,
    wait_until,
)

pytestmark = linux_only


def train(does, **more):
    return rlctl.train("dqn", TROUBLE, env_args={"does": does}, **SETTINGS | more)


@pytest.mark.parametrize("does", ["hang_natively", "nothing"])
def test_workers_and_their_children_end_with_a_parent_that_is_killed(does):
    def parent():
        recipe = EnvRecipe(Trouble, {"does": does, "simulator": True})
        with open_source(recipe, seed=0, num_envs=2, workers=True) as source:
            play(source, 10)
            Trouble().hang_in_python()

    with forked(parent) as process:
        wait_until(lambda: len(troubled()) == 4)
        process.kill()
        wait_until(lambda: not troubled())


@pytest.mark.parametrize("workers", [False, True])
def test_an_environment_may_start_and_terminate_a_child(workers):
    with forked(lambda: train("have_a_child", workers=workers)) as process:
        assert status_of(process) == 0, Path("log").read_text()


def test_a_worker_may_use_torch_after_its_parent_has_used_threads():
    def parent():
        torch.set_num_threads(2)
        Trouble().multiply()
        train("multiply", workers=True, threads=2)

    # A fresh thread has no OpenMP threads from the tests before this one.
    def on_a_fresh_thread():
        with ThreadPoolExecutor(1) as thread:
            thread.submit(parent).result()

    with forked(on_a_fresh_thread) as process:
        assert status_of(process) == 0, Path("log").read_text()


def test_what_cannot_be_sent_is_named():
    class Odd(Trouble):
        def step(self, action):
            return (x for x in ()), 0.0, False, False, {}

    before = multiprocessing.active_children()
    with (
        pytest.raises(TypeError, match="cannot pickle 'generator'"),
        open_source(EnvRecipe(Odd), seed=0, workers=True) as source,
    ):
        play(source, 1)
    assert multiprocessing.active_children() == before


SCRIPT = """
import multiprocessing
from rlctl.envs import EnvRecipe, open_source
multiprocessing.set_start_method("spawn", force=True)
{}
    with open_source(EnvRecipe("CartPole-v1"), seed=0, num_envs=2, workers=True):
        print("opened")
"""


def test_a_script_whose_workers_are_spawned_is_told_of_the_guard_that_it_needs():
    def run(condition):
        Path("script.py").write_text(SCRIPT.format(condition))
        return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    errors = run("if True:").stderr
    assert errors.count("Traceback") == 1
    advised = run(errors.splitlines()[-1].split("`")[1])
    assert (advised.stdout, advised.stderr) == ("opened\n", "")
