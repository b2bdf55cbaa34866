"""Compiling against libtorch is slow, so this runs only with RLCTL_TEST_CPP=1."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import rlctl
from tests.deploy.shapes import enliven, noise_run, vector

EXAMPLE = Path(__file__).parents[2] / "examples/deploy"


@pytest.mark.skipif(not os.environ.get("RLCTL_TEST_CPP"), reason="set RLCTL_TEST_CPP=1")
def test_the_cpp_example_gives_the_trained_actions(tmp_path):
    run = enliven(noise_run(tmp_path / "run", "sac", vector(), Box(0, 10, (2,))))
    build, prefix = tmp_path / "build", f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}"
    subprocess.run(["cmake", "-S", EXAMPLE, "-B", build, prefix], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    observations = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
    lines = "\n".join(" ".join(map(str, obs)) for obs in observations)
    printed = subprocess.check_output([build / "act", rlctl.export(run)], input=lines, text=True)
    policy = rlctl.load(run)
    wanted = [policy.act(obs) for obs in observations]
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()), wanted, rtol=0, atol=1e-4)
