# ruff: noqa: F811 (the fixture is imported)
import json
import shlex
import signal
from pathlib import Path

import pytest

import rlctl
from rlctl.checking import _instances, _judging, _survey
from tests.checking import toys
from tests.cli.in_process import SHORT, shell  # noqa: F401

TOYS = "tests.checking.toys"


@pytest.fixture(autouse=True)
def short_surveys(monkeypatch):
    """Steps end a survey, and not the clock, so that a busy machine finds the same."""
    toys.WORLD.clear()
    limits = {"ENOUGH_STEPS": 150, "MOST_WITH_NO_END": 1000}
    for name, value in (limits | {"OPENING_STEPS": 30}).items():
        monkeypatch.setattr(_survey, f"_{name}", value)
    monkeypatch.setattr(_survey, "SECONDS", 60)


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(_survey, "SECONDS", 0.15)


def kinds(findings):
    return [finding.kind for finding in findings]


def follow(shell, line, more=SHORT):
    """Checks, and then pastes the last line. Gives that, and the check's output."""
    status, out, _ = shell(line)
    command = out.splitlines()[-1].strip()
    assert status == 0 and shell(f"{command} {more}").status == 0
    return command, out


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        ("CartPole-v1", "dqn"),
        ("Pendulum-v1", "sac"),
        ("FrozenLake-v1", "dqn"),
        ("Taxi", "dqn"),
        ("rlctl.examples.stock:Stock", "sac"),
        ("rlctl.examples.battery:Battery", "sac"),
        ("rlctl.examples.admission:Admission", "dqn"),
        (toys.GlobalDraws, "dqn"),
    ],
)
def test_healthy_environments_have_no_problems(env, agent):
    report = rlctl.check(env=env)
    assert (report.can_train, report.agent, report.problems, report.notes) == (True, agent, [], [])
    assert (report.seeding, report.instances, report.fixes) == ("works", "independent", {})
    assert max(map(len, str(report).splitlines())) <= 80


def test_it_reports_what_the_environment_does():
    report = rlctl.check(toys.Telling, info={"[red]day": "sum"})
    episodes, (part,) = report.episodes, report.observations
    assert (episodes.shortest, episodes.longest, episodes.terminated) == (12, 12, 0)
    assert part.items[1] == ((0, 11), (-99, 99)) and part.treatment == "numbers, normalised"
    assert report.rewards.high <= 0 and report.rewards.nonzero_share == 1
    figures = {name: (each.kind, each.mean) for name, each in report.info.items()}
    assert figures == {"[red]day": ("sum", 78), "late": ("last", 1)}
    assert report.step_seconds > 0 and report.reset_seconds > 0


def test_each_part_has_its_treatment():
    camera, day = rlctl.check(toys.Parts, buffer_size=100).observations
    assert "pixels" in camera.treatment and camera.seen == (0, 240)
    assert (day.name, day.treatment, day.declared) == ("obs['day']", "choices, one-hot", (0, 12))


def test_only_legal_and_listed_actions_are_played():
    report = rlctl.check(toys.Guarded)
    assert (report.problems, report.legal_share) == ([], 0.25)
    assert rlctl.check(toys.Fragile, actions=[1]).can_train
    assert not rlctl.check(toys.Fragile).can_train


@pytest.mark.parametrize(
    ("env", "seeding"),
    [
        (toys.Still, "deterministic"),
        (toys.Unseeded, "does not repeat"),
        (toys.Wearing, "carries state"),
    ],
)
def test_seeding(env, seeding):
    report = rlctl.check(env)
    assert report.can_train and report.seeding == seeding and not report.fixes
    assert kinds(report.problems) == ["seeding"] * (seeding != "deterministic")


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("Shared", "shared"),
        ("NoisyShared", "shared"),
        ("Tidy", "closed together"),
        ("Rig", "only one"),
    ],
)
def test_instances_that_disturb_each_other_get_single_env(name, found, shell):
    report = json.loads(shell(f"rlctl check --env {TOYS}:{name} --json").out)
    assert (report["instances"], report["can_train"]) == (found, True)
    assert report["command"] == f"rlctl train dqn --env {TOYS}:{name} --set single_env=true"


@pytest.mark.parametrize("name", ["Tidy", "Rig"])
def test_following_single_env(name, shell):
    command, _ = follow(shell, f"rlctl check --env {TOYS}:{name} --set num_envs=2")
    assert "--set num_envs=1" in command


def test_a_second_instance_that_waits_for_ever(monkeypatch):
    monkeypatch.setattr(_instances, "LEAST_PATIENCE", 0.05)
    report = rlctl.check(toys.PatientRig)
    assert report.instances == "only one" and "still waiting" in report.problems[0].text
    assert signal.getsignal(signal.SIGALRM) is signal.SIG_DFL


@pytest.mark.parametrize("env", [toys.Rig, toys.Unseeded])
def test_single_env_builds_one_instance(env):
    report = rlctl.check(env, single_env=True)
    assert toys.WORLD["built"] == 1 and report.can_train and report.instances is None


def test_single_env_with_several_copies_is_refused():
    report = rlctl.check(toys.Walk, single_env=True, num_envs=2)
    assert toys.WORLD["built"] == 1 and "Leave out num_envs" in report.problems[0].text


def test_held_out_arguments_are_tried():
    assert rlctl.check(toys.Walk, eval_env_args={"length": 5}).can_train
    assert "no argument size" in str(rlctl.check(toys.Walk, eval_env_args={"size": 5}))
    assert not rlctl.check(toys.Shared, eval_env_args={"length": 5}).can_train


def test_an_endless_environment_gets_a_time_limit(shell):
    line = "rlctl check --env Pendulum-v1 --env-arg max_episode_steps=-1 --set eval_max_steps=50"
    command, out = follow(shell, line)
    assert "had not ended" in out and command.endswith("--env-arg max_episode_steps=50")
    assert "No problems" in shell(command.replace("train sac", "check")).out


def test_long_episodes_get_room_in_evaluation(shell):
    line = f"rlctl check --env {TOYS}:Walk --env-arg length=30 --set eval_max_steps=20"
    command, _ = follow(shell, line)
    assert command.endswith("--set eval_max_steps=30")


def test_a_slow_environment_is_cut_short_and_advised(shell, hurried):
    line = f"rlctl check --env {TOYS}:Slow --env-arg length=-1 --set steps=1e6 --json"
    report = json.loads(shell(line).out)
    assert report["steps"] < 30 and not report["problems"] and not report["fixes"]
    no_end, slow = (note["text"] for note in report["notes"])
    assert "--env-arg max_episode_steps=N" in no_end
    assert "--set max_seconds=600" in slow and "--set num_envs=4 --set workers=true" in slow
    advice = (
        "--env-arg max_episode_steps=2 --set max_seconds=600 --set num_envs=4 --set workers=true"
    )
    assert shell(f"{report['command']} {advice} {SHORT}").status == 0


def test_an_environment_that_keeps_to_a_clock(shell, hurried):
    line = f"rlctl check --env {TOYS}:Paced --env-arg length=3"
    command, _ = follow(shell, line, f"{SHORT} --steps 6 --set learning_starts=3")
    assert command.endswith("--set train_between_episodes=true")


@pytest.mark.parametrize(
    ("name", "words", "code"),
    [
        ("Crashing", "ZeroDivisionError", "1 / 0"),
        ("Leaving", "exit(0)", "sys.exit(0)"),
        ("Unbuildable", "no such [bold]licence", 'open("no such'),
        ("Unclosable", "close() failed", "it is jammed"),
    ],
)
def test_an_error_is_a_finding_with_its_line(name, words, code, shell):
    status, out, err = shell(f"rlctl check --env {TOYS}:{name} --set single_env=true")
    lines = Path(toys.__file__).read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if code in line)
    assert (status, err) == (1, "") and words in " ".join(out.split())
    assert f"toys.py, line {number}," in out and "rlctl train" not in out


def test_a_file_that_does_not_parse(shell):
    Path("broken.py").write_text("import gymnasium\nclass Env(:\n")
    status, out, _ = shell("rlctl check --env broken.py:Env")
    assert status == 1 and "broken.py, line 2" in out


@pytest.mark.parametrize(
    ("env", "agent"), [(toys.NotANumber, "dqn"), (toys.Worded, "dqn"), (toys.Unbounded, "sac")]
)
def test_it_refuses_what_training_does(env, agent, tmp_path):
    report = rlctl.check(env, agent=agent)
    with pytest.raises((rlctl.InputError, rlctl.RunError)) as refusal:
        rlctl.train(agent, env, out=tmp_path / "run", steps=20, eval_every=0)
    assert not report.can_train and str(refusal.value) in report.problems[0].text


@pytest.mark.parametrize(
    "words",
    [
        "--json",
        "--env CartPole-v9",
        "--env nowhere.py:Env",
        "--env CartPole-v1 --env-arg colour=red",
        "--env CartPole-v1 --set learning_rate=1",
    ],
)
def test_bad_input(words, shell):
    status, out, err = shell(f"rlctl check {words}")
    assert (status, out) == (2, "") and err.startswith("Error: ")


@pytest.mark.parametrize(
    ("env", "kind", "words"),
    [
        (toys.Straying, "bounds", "obs[1] reached 11 (declared 0 to 5)"),
        (toys.Wild, "wild values", "obs[1] reached -1e+30"),
        (toys.Unpaid, "constant reward", "The reward was 0"),
        (toys.Blind, "constant observation", "was the same"),
    ],
)
def test_problems_that_let_training_start(env, kind, words, monkeypatch):
    monkeypatch.setattr(_judging, "_STEPS_TO_BE_SURE", 100)
    monkeypatch.setattr(_survey, "_MOST_STEPS", 200)
    report = rlctl.check(env)
    assert report.can_train and kinds(report.problems) == [kind]
    assert words in report.problems[0].text


def test_a_time_limit_that_is_called_an_end():
    assert kinds(rlctl.check(toys.Clocked, env_args={"length": 30}).notes) == ["terminates on time"]


def test_gymnasiums_checker_is_passed_on_without_its_needless_advice():
    (note,) = rlctl.check(toys.Dated).notes
    assert "Gymnasium" in note.text and "options" in note.text
    assert "super().reset" in rlctl.check(toys.Unseeded).notes[0].text


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector(mode):
    args = {"id": "CartPole-v1", "num_envs": 6, "vectorization_mode": "sync"}
    args["vector_kwargs"] = {"autoreset_mode": mode}
    report = rlctl.check("gymnasium:make_vec", env_args=args)
    assert (report.num_envs, report.problems, report.seeding) == (6, [], "works")
    assert report.episodes.terminated == report.episodes.count and report.rewards.low == 1


def test_a_team(shell):
    pytest.importorskip("mpe2")
    command, out = follow(
        shell, "rlctl check --env mpe2:simple_adversary_v3 --env-arg max_cycles=5"
    )
    assert "team of 3" in out and "adversary_0: obs" in out and "No problems" in out
    assert command.startswith("rlctl train dqn")


def test_a_district(tmp_path):
    pytest.importorskip("citylearn")
    from tests.envs.district import write_district

    write_district(tmp_path)
    report = rlctl.check(f"citylearn:{tmp_path}")
    assert (report.agent, report.problems, report.seeding) == ("ddpg", [], "deterministic")


def test_the_users_arguments_are_kept_and_their_text_stays_text(shell):
    wrappers = shlex.quote('wrappers=[{name = "TimeLimit", max_episode_steps = 4}]')
    line = f"rlctl check --env {TOYS}:Telling --set {wrappers} --set agent=expected-sarsa"
    command, out = follow(shell, line)
    assert "[red]day" in out and "4 steps:" in out
    assert command.startswith("rlctl train expected-sarsa") and wrappers in command
