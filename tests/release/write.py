"""Writes what the tests here hold later versions to. Run it once for each release, with that
release installed and its source in SOURCE:

    python -m tests.release.write SOURCE

What it wrote for a release is never written again by a later version.
"""

import contextlib
import io
import json
import pickle
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces

import rlctl
from rlctl import buffers
from tests.release import interface, readings
from tests.release.readings import ENV, REPLAY, SMALL
from tests.release.user_code import Drift, Hoarder, Pair, Plain

BOX = {"env_args": {"box": True}}
NARROWED = {"env_args": {"box": True, "flags": 3}, "actions": [4, 0, 2]}
REORDERED = {"env_args": {"flags": 5}, "actions": [4, 3, 2, 1, 0]}
EPISODES = SMALL | {"warmup_episodes": 2, "round_episodes": 1, "updates": 3, "max_episodes": 5}
RUNS = {
    "priorities": ("dqn", Drift, REPLAY | {"prioritized": True}),
    "n-step": ("sac", Drift, REPLAY | BOX | {"n_step": 3}),
    "frame-stack": ("expected-sarsa", Drift, REPLAY | {"frame_stack": 3}),
    "ou-noise": ("ddpg", Drift, REPLAY | BOX | {"noise": "ou", "reward_scale": 0.1}),
    "several-envs": ("td3", Drift, REPLAY | BOX | {"num_envs": 3, "n_step": 2}),
    "masks": ("dqn", Drift, REPLAY | NARROWED),
    "masks-reordered": ("dqn", Drift, REPLAY | REORDERED),
    "grid": ("action-q", Drift, REPLAY | BOX),
    "team": ("dqn", Pair, REPLAY),
    "udrl": ("udrl", Drift, EPISODES),
    "own-agent": (Plain, Drift, REPLAY),
    "own-agent-with-lists": (Hoarder, Drift, REPLAY),
}


def stop(evaluation):
    return True


def write_runs():
    """Each stops within an episode and its schedules. A copy goes on, for what is expected."""
    for name, (agent, env, settings) in RUNS.items():
        run = Path("kept/runs", name)
        for seed in range(100):  # A policy that always acts alike would show little.
            shutil.rmtree(run, ignore_errors=True)
            rlctl.train(agent, env, out=run, callback=stop, seed=seed, **settings)
            acting = readings.acting(run)
            if len(set(map(repr, acting["last"]))) > 2:
                break
        resumed = rlctl.resume(shutil.copytree(run, f"resumed/{name}"), 110, trust_code=True)
        expect(f"runs/{name}", acting=acting, resumed=readings.outcome(resumed))


def write_sweeps():
    """Of the grid's four runs, one is finished, one is stopped, and two have not begun."""
    with contextlib.chdir("kept"):
        folder = readings.grid_sweep(seeds=1).path
        readings.search_sweep(trials=1)
        run = max(folder.glob("*/*/seed-0"))
        shutil.move(run, "../finished")
        rlctl.train(config="../finished/config.toml", out=run, callback=stop)
        for name in ("best.toml", "results.json", "results.csv", "runs.csv"):
            (folder / name).unlink()
    with contextlib.chdir(shutil.copytree("kept", "gone-on")):
        grid, search = readings.grid_sweep(seeds=2), readings.search_sweep(trials=1)
        found = {"grid": readings.runs_of(grid), "search": readings.runs_of(search)}
    expect("sweeps", path=str(grid.path), **found)


def write_buffers():
    box, random = spaces.Box(-9, 9, (2,)), np.random.default_rng(0)
    nested = spaces.Dict(image=spaces.Box(0, 255, (2, 2), np.uint8), arm=spaces.Tuple([box]))
    nested.seed(0)
    action, options = spaces.Discrete(3), {"n_step": 2, "frame_stack": 2, "num_envs": 2, "seed": 1}
    made = [
        buffers.ReplayBuffer(12, nested, action, extras={"p": box}, **options),
        buffers.PrioritizedReplayBuffer(12, nested, action, extras={"p": box}, **options),
        buffers.EpisodeBuffer(3, box, action, seed=1),
        buffers.FrameStack(box, 3),
        buffers.SumTree(20, seed=1),
    ]
    uniform, ranked, episodes, stack, tree = made
    for buffer in (uniform, ranked):
        seen = [nested.sample(), nested.sample()]
        for step in range(21):
            env, after = step % 2, nested.sample()
            ends = step % 7 == 6, step == 15
            buffer.add(seen[env], step % 3, step / 4, after, *ends, env=env, p=[step, 1])
            seen[env] = nested.sample() if any(ends) else after
    ranked.update_priorities([10, 15, 20], [0.1, 7.0, 2.0])
    for length in (3, 5, 2, 4):
        episodes.add(random.random((length, 2)), [1] * length, random.random(length))
    stack.reset([1, 2])
    stack.push([3, 4])
    tree.update([2, 3, 17], [1.0, 0.5, 4.0])
    Path("kept/buffers").mkdir()
    for buffer in made:
        name = f"buffers/{type(buffer).__name__}"
        buffer.save(f"kept/{name}.buffer")
        Path(f"kept/{name}.pickle").write_bytes(pickle.dumps(buffer))
        expect(name, contents=readings.contents(buffer))
    batches = [uniform.sample(4), uniform.sample_sequences(2, 3), episodes.sample(4)]
    Path("kept/buffers/batches.pickle").write_bytes(pickle.dumps(batches))
    expect("buffers/batches", contents=readings.plain(batches))


def write_own_loop():
    torch.save(readings.own_loop()[0], "kept/own-loop.pt")
    state = torch.load("kept/own-loop.pt", weights_only=False)
    expect("own-loop", actions=readings.own_loop(state)[1])


def write_loops_with_defaults(target):
    Path("loops").mkdir()
    for name in ("dqn", "expected-sarsa", "action-q", "udrl", "ddpg", "td3", "sac"):
        agent, env = readings.with_defaults(name)
        readings.drive(agent, env)
        saved = {"state": agent.state_dict(), "weights": agent.weights()}
        torch.save(saved | {"actions": readings.greedy_actions(agent)}, f"loops/{name}.pt")
    pack(Path("loops"), target / "loops.tar.xz")


def write_template():
    text = readings.command("config", "ddpg", "--env", ENV, "--set", "critic_lr=0.02")
    Path("kept/template.toml").write_text(text, "utf-8")
    run = rlctl.train(config="kept/template.toml", out="templated", steps=20, **BOX)
    expect("template", settings=readings.settings(run))


def write_policies():
    """torch notes the source file of each operation, which is blanked here."""
    for suffix in ("pt", "pt2", "onnx"):
        path = Path(rlctl.export("kept/runs/masks", f"kept/policy.{suffix}"))
        if suffix == "onnx":
            path.write_bytes(without_paths(path.read_bytes()))
            continue
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                if not name.endswith(".debug_pkl"):
                    archive.writestr(name, without_paths(content))


def without_paths(content):
    return re.sub(rb"(/[\w.-]+){2,}\.py", lambda found: b"_" * len(found[0]), content)


def write_programs(source):
    shutil.copytree(source / "examples", "kept/examples", ignore=shutil.ignore_patterns("__*"))
    for page in pages(source):
        if blocks := re.findall(r"(?s)```python\n.*?```", page.read_text("utf-8")):
            copy = Path("kept/manual", page.relative_to(source))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text("\n".join(blocks), "utf-8")


def pages(source):
    return [source / "README.md", *sorted(source.glob("docs/**/*.md"))]


def expect(name, **found):
    path = Path("kept/expected", f"{name}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(found), "utf-8")


def documented(parts, source):
    """Without the members of agents and results that neither the manual nor an example uses."""
    text = "".join(page.read_text("utf-8") for page in pages(source)) + rlctl.engine.record.__doc__
    words = {*re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`.*?`", text)))}
    words |= {*re.findall(r"\w+", "".join(p.read_text() for p in source.glob("examples/*.py")))}
    member = re.compile(r"(?:rlctl\.(?:agents|engine)\.\w+|\S+\)\S*)\.([a-z]\w*)")
    return {n: f for n, f in parts.items() if not (m := member.fullmatch(n)) or m[1] in words}


def pack(folder, target):
    with tarfile.open(target, "w:xz") as archive:
        for path in sorted(p for p in folder.rglob("*") if p.is_file()):
            content = path.read_bytes()
            for place in (
                sys.prefix,
                Path.cwd(),
                Path(rlctl.__file__).parent,
                Path(__file__).parent,
            ):
                assert bytes(Path(place)) not in content, f"{path} names {place}"
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def write_table(file, table):
    lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in table.items()]
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def main(source):
    target = Path(__file__).resolve().with_name(rlctl.__version__)
    target.mkdir(exist_ok=True)
    sys.argv = ["rlctl"]  # a run records it
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        parts = documented(interface.describe(), source)
        write_table(target / "interface.json", parts)
        write_table(target / "defaults.json", interface.defaults())
        write_table(target / "district.json", interface.describe_district())
        write_runs()
        write_sweeps()
        write_buffers()
        write_own_loop()
        write_loops_with_defaults(target)
        write_template()
        write_policies()
        write_programs(source)
        pack(Path("kept"), target / "stored.tar.xz")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
