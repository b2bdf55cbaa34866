"""An environment that gives its process trouble."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch
from gymnasium.envs.classic_control import CartPoleEnv


class Trouble(CartPoleEnv):
    """At step `at` it leaves its process id in a file, and calls the method named `does`."""

    child = None

    def __init__(self, does="nothing", at=10, simulator=False):
        super().__init__()
        self.does, self.at, self.simulator, self.steps = does, at, simulator, 0

    def step(self, action):
        self.steps += 1
        if self.steps == self.at:
            if self.simulator:
                self.child = subprocess.Popen(["sleep", "100"])
                Path(f"{self.child.pid}.pid").touch()
            Path(f"{os.getpid()}.pid").touch()
            getattr(self, self.does)()
        return super().step(action)

    def close(self):
        if self.child:
            self.child.kill()

    def nothing(self):
        pass

    def chatter(self):
        print("chatter\n" * 10_000, flush=True)
        print("chatter", file=sys.stderr)

    def hang_in_python(self):
        time.sleep(100)

    def retry_for_ever(self):
        while True:
            with contextlib.suppress(BaseException):
                time.sleep(100)

    def hang_natively(self):
        """It holds the interpreter's lock, and goes on after a signal."""
        library, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
        library.pthread_mutex_lock(mutex)
        library.pthread_mutex_lock(mutex)

    def segfault(self):
        ctypes.string_at(0)

    def leave(self):
        sys.exit(0)

    def leave_natively(self):
        ctypes.CDLL(None).exit(0)

    def hang_up(self):
        signal.raise_signal(signal.SIGHUP)

    def hear_an_echo_in_a_slow_step(self):
        signal.raise_signal(signal.SIGTERM)
        subprocess.run(["sh", "-c", f"sleep 0.1; kill {os.getpid()}"], check=True)
        time.sleep(1.3)

    def multiply(self):
        (torch.ones(10**6) * 2).sum()

    def have_a_child(self):
        child = multiprocessing.Process(target=time.sleep, args=(100,))
        child.start()
        child.terminate()
        child.join()
