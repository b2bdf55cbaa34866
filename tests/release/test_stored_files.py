"""The release's buffers, agent states, settings files and exported policies open whole."""

import pickle
from pathlib import Path

import pytest
import torch

import rlctl
from rlctl import buffers
from tests.release import readings
from tests.release.stored import differences, expected, names_in

pytestmark = pytest.mark.usefixtures("among_stored_files")


@pytest.mark.parametrize("kind", [name for name in names_in("buffers") if name != "batches"])
def test_a_buffer_goes_on_from_its_file_and_from_its_pickle(kind):
    loaded = getattr(buffers, kind).load(f"buffers/{kind}.buffer")
    for buffer in (loaded, pickle.loads(Path(f"buffers/{kind}.pickle").read_bytes())):
        assert type(buffer) is getattr(buffers, kind)
        assert differences(readings.contents(buffer), expected(f"buffers/{kind}")["contents"]) == []


def test_pickled_batches():
    batches = pickle.loads(Path("buffers/batches.pickle").read_bytes())
    assert differences(readings.plain(batches), expected("buffers/batches")["contents"]) == []


def test_an_agent_in_a_users_loop_goes_on_from_its_state_dict():
    _, actions = readings.own_loop(torch.load("own-loop.pt", weights_only=False))
    assert differences(actions, expected("own-loop")["actions"]) == []


def test_a_template_gives_the_settings_that_it_gave():
    run = rlctl.train(config="template.toml", steps=20, env_args={"box": True})
    assert expected("template")["settings"].items() <= readings.settings(run).items()


@pytest.mark.parametrize("suffix", ["pt", "pt2", "onnx"])
def test_an_exported_policy_plays_the_same(suffix):
    if suffix == "onnx":
        pytest.importorskip("onnxruntime")
    played = rlctl.evaluate("runs/masks", 3, policy=f"policy.{suffix}", trust_code=True)
    assert differences(played.returns, expected("runs/masks")["acting"]["returns"]) == []
