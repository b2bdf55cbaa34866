"""Each agent, kind of space and format, in one process that cannot import rlctl."""

import importlib.util
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import rlctl
from rlctl._values import leaf_spaces
from rlctl.deploy._export import export_files
from rlctl.deploy._usage import usage
from tests.deploy.shapes import CASES, enliven, noise_run

SIZES = (1, 7, 1000)
HAS_ONNX = all(importlib.util.find_spec(name) for name in ("onnxscript", "onnxruntime"))
SUFFIXES = [".pt", ".pt2", *[".onnx"] * HAS_ONNX]


def random_inputs(signature):
    random, arrays = np.random.default_rng(1), []
    for (_, space), port in zip(leaf_spaces(signature.space), signature.leaves, strict=True):
        space.seed(1)
        draws = [space.sample() for _ in range(max(SIZES) * signature.policy.features.frames)]
        arrays.append(np.array(draws).reshape(-1, *port.shape))
    for port in signature.extras:
        values = random.integers(0, 2 if port.dtype == "bool" else 99, (max(SIZES), *port.shape))
        arrays.append(values.astype(port.dtype))
    return arrays


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each case the trained policy's actions, and the folder with those of its files."""
    root, jobs, wanted = tmp_path_factory.mktemp("formats"), [], {}
    for case, (agent, observations, actions, settings) in CASES.items():
        run = enliven(noise_run(root / case, agent, observations, actions, **settings))
        with warnings.catch_warnings(record=True) as shown:
            warnings.simplefilter("always")
            files = [
                export_files(run, run / f"p{suffix}", None, "best", {}, trust_code=False)[""]
                for suffix in SUFFIXES
            ]
        assert not [str(warning.message) for warning in shown]
        arrays = random_inputs(files[0].signature)
        np.savez(run / "inputs.npz", *arrays)
        with torch.no_grad():
            arguments = files[0].signature.nested([torch.from_numpy(array) for array in arrays])
            wanted[case] = rlctl.load(run).module(*arguments).numpy(), run
        job = {"inputs": str(run / "inputs.npz"), "sizes": SIZES}
        jobs += [job | {"file": str(file.path), "usage": usage(file)} for file in files]
    (root / "jobs.json").write_text(json.dumps(jobs))
    script = Path(__file__).with_name("without_rlctl.py")
    subprocess.run([sys.executable, "-I", script, root / "jobs.json"], check=True)
    return wanted


@pytest.mark.parametrize("suffix", [".pt", ".pt2", ".onnx"])
@pytest.mark.parametrize("case", CASES)
def test_a_file_gives_the_trained_actions_without_rlctl(outcomes, case, suffix):
    if suffix not in SUFFIXES:
        pytest.skip("needs the onnx extra")
    (wanted, run), (agent, _, space, _) = outcomes[case], CASES[case]
    found = np.load(run / f"p{suffix}.npz")
    assert len(np.unique(wanted, axis=0)) > 1, "a constant policy would prove little"
    continuous = isinstance(space, Box) and space.dtype.kind == "f" and agent != "action-q"
    allowed = 1e-5 * (space.high - space.low) if continuous else 0
    for size in SIZES:
        actions = found[str(size)]
        assert (actions.dtype, actions.shape) == (space.dtype, (size, *space.shape))
        assert (np.abs(actions - wanted[:size]) <= allowed).all()
    assert all(space.contains(np.asarray(action)) for action in (*found["7"], *found["usage"]))
