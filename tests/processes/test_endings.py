"""How a command or a call ends when it is signalled, or its environment crashes, hangs or exits."""

import faulthandler
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import rlctl
from rlctl import _core
from rlctl.runs._checkpoint import read_checkpoint, write_checkpoint
from tests.processes.watching import (
    FLAGS,
    SETTINGS,
    TROUBLE,
    command,
    forked,
    linux_only,
    status_of,
    troubled,
    wait_until,
)

pytestmark = linux_only


def train(does, more=""):
    return command(
        f"rlctl train dqn --env {TROUBLE} {FLAGS} --out run --env-arg does={does} {more}"
    )


def train_in_python(does, **more):
    return rlctl.train("dqn", TROUBLE, out="run", env_args={"does": does}, **SETTINGS | more)


def evaluate(does):
    train_in_python("nothing")
    Path(f"{os.getpid()}.pid").unlink()
    return command(f"rlctl eval run --trust-code --env-arg does={does}")


WAYS = {
    "train": train,
    "workers": lambda does: train(does, "--set workers=true"),
    "eval": evaluate,
    "python": lambda does: lambda: train_in_python(does),
}


def log():
    return Path("log").read_text()


def test_sighup_saves():
    with forked(train("hang_up")) as process:
        assert status_of(process) == 129
    assert read_checkpoint(Path("run/last"))["step"] == 10


def test_sighup_stays_ignored_under_nohup():
    def under_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        train("hang_up")()

    with forked(under_nohup) as process:
        assert status_of(process) == 0


@pytest.mark.parametrize("more", ["", "--json", "--set workers=true"])
def test_a_run_goes_on_when_its_pipe_is_closed(more):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb"), forked(train("chatter", more), writer) as process:
        assert status_of(process) == 0
    assert read_checkpoint(Path("run/last"))["step"] == 60


def test_a_run_saves_when_its_terminal_has_gone():
    emulator, terminal = os.openpty()

    def on_the_terminal():
        os.close(emulator)
        train("nothing", "--steps 1e9")()

    with open(terminal, "wb"), forked(on_the_terminal, terminal) as process:
        wait_until(troubled)
        os.close(emulator)
        os.kill(process.pid, signal.SIGHUP)
        assert status_of(process) == 129
    assert read_checkpoint(Path("run/last"))["step"] >= 10


def test_output_that_is_lost_to_a_full_disk_is_a_failure():
    with open("/dev/full", "wb") as full, forked(command("rlctl list"), full.fileno()) as process:
        assert status_of(process) != 0


@pytest.mark.parametrize("way", WAYS)
def test_a_segfault_prints_a_stack(way):
    with forked(WAYS[way]("segfault")) as process:
        assert status_of(process) == (1 if way == "workers" else -signal.SIGSEGV)
    assert "in segfault" in log()
    assert ("ended by SIGSEGV" in log()) == (way == "workers")


@pytest.mark.parametrize("does", ["leave", "leave_natively"])
@pytest.mark.parametrize("way", WAYS)
def test_an_exit_is_no_success(way, does):
    with forked(WAYS[way](does)) as process:
        assert status_of(process) == 1
    assert "called exit(" in log() and does in log()


def test_a_callback_may_exit():
    with pytest.raises(SystemExit):
        train_in_python("nothing", callback=lambda _: sys.exit(0))


def test_the_callers_signal_handler_may_exit():
    run = train_in_python("nothing")
    before = signal.signal(signal.SIGHUP, lambda *_: sys.exit(7))
    try:
        with pytest.raises(SystemExit, match="7"):
            rlctl.evaluate(run, trust_code=True, env_args={"does": "hang_up"})
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(
    ("way", "does", "number"),
    [
        ("train", "hang_in_python", signal.SIGTERM),
        ("train", "retry_for_ever", signal.SIGTERM),
        ("train", "hang_natively", signal.SIGINT),
        ("workers", "hang_natively", signal.SIGTERM),
        ("eval", "hang_natively", signal.SIGTERM),
        ("python", "hang_natively", signal.SIGTERM),
    ],
)
def test_a_second_signal_ends_a_hang_and_shows_where(way, does, number):
    with forked(WAYS[way](does)) as process:
        wait_until(troubled)
        for _ in range(2):
            time.sleep(0.15)
            os.kill(process.pid, number)
        assert status_of(process) == 128 + number
        assert not troubled()
    assert f"in {does}" in log()


def test_a_second_sigterm_lets_a_long_save_finish(monkeypatch):
    def slowly(*arguments):
        for seconds in (0.1, 1.5):
            signal.raise_signal(signal.SIGTERM)
            time.sleep(seconds)
        write_checkpoint(*arguments)

    monkeypatch.setattr("rlctl.training._trainer.write_checkpoint", slowly)
    with forked(train("nothing")) as process:
        assert status_of(process) == 143
    assert Path("run/last").exists() and "stuck" not in log()


def test_a_signal_that_is_passed_on_is_not_a_second_one():
    with forked(train("hear_an_echo_in_a_slow_step")) as process:
        assert status_of(process) == 143
    assert read_checkpoint(Path("run/last"))["step"] == 10


def test_the_callers_handlers_are_left_as_they_were():
    def handlers():
        numbers = sorted(signal.valid_signals())
        return [(signal.getsignal(n), _core.handler_of(n)) for n in numbers]

    def call():
        signal.signal(signal.SIGTERM, print)
        faulthandler.register(signal.SIGHUP)  # which Python's `signal` knows nothing of
        before = handlers()
        rlctl.evaluate(train_in_python("nothing"), 1, trust_code=True)
        assert handlers() == before and not faulthandler.is_enabled()

    with forked(call) as process:
        assert status_of(process) == 0, log()


def test_atari_ends_with_no_report_of_leaks():
    pytest.importorskip("ale_py")
    line = f"train dqn --env ALE/Pong-v5 {FLAGS} --steps 2 --set eval_max_steps=2"
    words = [sys.executable, "-m", "rlctl_cli", *line.split()]
    assert "leak" not in subprocess.run(words, capture_output=True, text=True, check=True).stderr
