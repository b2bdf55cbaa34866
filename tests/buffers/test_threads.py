import copy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium.spaces import Box

from rlctl.buffers import PrioritizedReplayBuffer, ReplayBuffer
from tests.buffers.counting import ACTION

FRAME = Box(0, np.inf, (4096,))


@pytest.fixture
def switch_interval():
    before = sys.getswitchinterval()
    yield sys.setswitchinterval
    sys.setswitchinterval(before)


def add_step(buffer, step):
    obs = np.full(FRAME.shape, step, np.float32)
    buffer.add(obs, 0, step, obs + 1, False, False)


@pytest.mark.parametrize("capacity", [20, None])
def test_samples_are_whole_while_another_thread_adds(capacity, switch_interval):
    switch_interval(1e-5)
    buffer, stop = (
        PrioritizedReplayBuffer(capacity, FRAME, ACTION, frame_stack=2),
        threading.Event(),
    )
    add_step(buffer, 0)

    def check():
        while not stop.is_set():
            batch = (copy.deepcopy(buffer) if capacity else buffer).sample(16)
            assert (batch.obs[:, 1] == batch.reward[:, None]).all()
            batch = buffer.sample(16)
            assert (batch.next_obs[:, 1] == batch.id[:, None] + 1).all()
            buffer.update_priorities(batch.id, batch.reward)

    with ThreadPoolExecutor() as pool:
        checks = [pool.submit(check) for _ in range(2)]
        try:
            for step in range(1, 1500):
                add_step(buffer, step)
        finally:
            stop.set()
        for done in checks:
            done.result()


def test_a_large_copy_lets_other_threads_run(switch_interval):
    buffer, go, ran = ReplayBuffer(1, FRAME, ACTION), threading.Event(), []
    add_step(buffer, 0)
    out = buffer.empty_batch(512)
    switch_interval(1000)  # Now the GIL only moves when it is given up.
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    other.start()
    go.set()
    for _ in range(1000):
        if not ran:
            buffer.sample(512, out=out)
    ran_meanwhile = bool(ran)
    other.join()
    assert ran_meanwhile


def test_the_interpreter_exits_cleanly_while_a_daemon_thread_samples():
    code = """
import threading, gymnasium
from rlctl.buffers import ReplayBuffer
space = gymnasium.spaces.Box(0, 1, (4096,))
buffer, busy = ReplayBuffer(1, space, space), threading.Event()
buffer.add(space.low, space.low, 0, space.low, False, False)
def sample():
    while buffer.sample(64):
        busy.set()
threading.Thread(target=sample, daemon=True).start()
busy.wait()
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
