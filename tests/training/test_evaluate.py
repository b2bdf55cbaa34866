import os
import shutil
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from scipy import stats

import rlctl
from rlctl.training._playing import Evaluation
from tests.deploy.shapes import Noise, enliven, tiny_run, vector


def masked():
    return Noise(vector(), Discrete(3, start=-1), masked=True)


def smooth():
    return Noise(vector(), Box(-1, 1, (1,)))


class Slider(gymnasium.Env):
    """A red square moves right by 4 pixels a step, over a picture with odd sides."""

    def __init__(self, render_mode=None, fps=10, fault=""):
        self.metadata = {"render_modes": ["rgb_array", "human"], "render_fps": fps}
        self.observation_space, self.action_space = Discrete(7), Discrete(2)
        self.render_mode, self.fault = render_mode, fault
        self.picture = np.zeros((21, 33, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        if self.fault == "raises" and self.time == 3:
            raise KeyError("lost the slider")
        return self.time, float(self.render_mode == "human"), self.time == 6, False, {}

    def render(self):
        self.picture[:] = (0, 0, 200)
        self.picture[8:16, 4 * self.time : 4 * self.time + 8] = (255, 0, 0)
        faulty = {
            "none": None,
            "grows": self.picture[: self.time + 1],
            "floats": self.picture / 255,
        }
        return faulty.get(self.fault, self.picture)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    return {
        "udrl": enliven(tiny_run(root / "udrl", "udrl", masked, frame_stack=2)),
        "sac": tiny_run(root / "sac", "sac", smooth),
        "slider": tiny_run(root / "slider", "dqn", Slider),
    }


@pytest.mark.parametrize("count", [2, 3, 10, 100, 20_000])
def test_the_interval_is_students(count):
    returns = np.random.default_rng(count).normal(0, 5, count)
    wanted = stats.ttest_1samp(returns, 0).confidence_interval(0.95)
    assert Evaluation(0, list(returns), []).return_interval == pytest.approx(wanted, rel=1e-4)


def test_one_episode_has_no_interval():
    assert Evaluation(0, [3.0], [1]).return_interval is None


def test_sampling_follows_the_seed_and_leaves_the_callers_stream(runs):
    def returns(**options):
        return rlctl.evaluate(runs["sac"], 2, env=smooth, **options).returns

    state = torch.get_rng_state()
    assert returns(sample=True) == returns(sample=True) != returns()
    assert returns(seed=1) != returns()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_command_replaces_only_the_part_that_is_given(runs):
    own = rlctl.evaluate(runs["udrl"], 1, env=masked).command
    assert own[1] == 5
    assert rlctl.evaluate(runs["udrl"], 1, env=masked, desired_return=0.1).command == (0.1, 5)
    assert rlctl.evaluate(runs["udrl"], 1, env=masked, horizon=9).command == (own[0], 9)


def test_the_command_reaches_the_policy_as_it_counts_down(runs):
    taken = []

    class Logged(Noise):
        def step(self, action):
            taken.append((self.seen, self.info()["action_mask"], action))
            self.seen, *rest = super().step(action)
            return self.seen, *rest

        def reset(self, **options):
            self.seen, info = super().reset(**options)
            return self.seen, info

    def env():
        return Logged(vector(), Discrete(3, start=-1), masked=True)

    policy, played = rlctl.load(runs["udrl"]), []
    for desired in (-900, 900):
        taken.clear()
        rlctl.evaluate(runs["udrl"], 1, env=env, desired_return=desired, horizon=3)
        policy.reset()
        for horizon, (obs, mask, action) in zip([3, 2, 1, 1, 1], taken, strict=True):
            assert policy.act(obs, mask, (desired, horizon)) == action
            desired -= action
        played.append([action for *_, action in taken])
    assert played[0] != played[1]


@pytest.mark.parametrize("file_format", ["torchscript", "pt2", "onnx"])
def test_an_exported_file_plays_as_the_run_does_without_its_checkpoints(
    runs, tmp_path, file_format
):
    if file_format == "onnx":
        pytest.importorskip("onnxscript")
    rlctl.export(runs["udrl"], tmp_path, format=file_format)
    bare = shutil.copytree(runs["udrl"], tmp_path / "run", ignore=lambda *_: ["best", "last"])
    played = rlctl.evaluate(bare, 5, env=masked, policy=tmp_path)
    assert played == rlctl.evaluate(runs["udrl"], 5, env=masked)


def test_a_file_that_is_not_this_runs_policy_is_refused(runs, tmp_path):
    other = rlctl.export(runs["slider"], tmp_path / "other.pt")
    content = rlctl.export(runs["sac"], tmp_path / "own.pt").read_bytes()
    (tmp_path / "short.pt").write_bytes(content[:-200])
    (tmp_path / "altered.pt").write_bytes(content.replace(b'"sac"', b'"sad"'))
    (tmp_path / "empty.onnx").touch()
    torch.save({"weights": torch.ones(1)}, tmp_path / "pickled.pt")
    damaged = dict.fromkeys(["short.pt", "altered.pt", "empty.onnx", "pickled.pt"], "is damaged")
    for name, message in {other.name: "does not fit", "no.pt": "no policy file", **damaged}.items():
        with pytest.raises(rlctl.InputError, match=message):
            rlctl.evaluate(runs["sac"], 1, env=smooth, policy=tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes must be"),
        ({"episodes": 2.5}, "episodes must be"),
        ({"seed": -1}, "seed must be"),
        ({"sample": True}, "no distribution"),
        ({"horizon": 5}, "Only udrl"),
        ({"horizon": 0}, "at least 1"),
        ({"desired_return": float("nan")}, "finite"),
        ({"policy": "p.pt", "sample": True}, "never samples"),
        ({"video": "v.avi"}, r"\.gif or \.mp4"),
        ({"video": "v.gif", "render": True}, "a video or a window"),
        ({"video": "v.gif", "env_args": {"fault": "none"}}, "returned NoneType"),
        ({"video": "v.gif"}, r"pip install \"rlctl\[video\]\""),
        ({"video": "v.mp4"}, r"pip install \"rlctl\[video\]\""),
        ({"plot": "load.png", "week": 1}, "only for the plot of a CityLearn"),
        ({"week": 2}, "for a plot"),
    ],
)
def test_bad_input_is_refused(runs, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(rlctl.InputError, match=message):
        rlctl.evaluate(runs["slider"], env=Slider, **options)
    assert not os.listdir()


@pytest.mark.parametrize(
    ("arguments", "places", "milliseconds"),
    [
        ({}, [0, 4, 8, 12, 16, 20, 24], 700),
        ({"fault": "floats"}, [0, 4, 8, 12, 16, 20, 24], 700),
        ({"fps": 100}, [0, 8, 16, 24], 80),
        ({"fps": 1000}, [0], 20),
    ],
)
def test_a_gif_shows_the_episode_in_real_time(runs, tmp_path, arguments, places, milliseconds):
    pytest.importorskip("imageio_ffmpeg")
    image, sequence = (pytest.importorskip(f"PIL.{name}") for name in ("Image", "ImageSequence"))
    played = rlctl.evaluate(
        runs["slider"], env=Slider, env_args=arguments, video=tmp_path / "v.gif"
    )
    assert played.episodes == 1
    with image.open(tmp_path / "v.gif") as gif:
        frames = [(np.array(f.convert("RGB")), f.info["duration"]) for f in sequence.Iterator(gif)]
    assert sum(duration for _, duration in frames) == milliseconds
    slider = Slider()
    for (frame, _), place in zip(frames, places, strict=True):
        slider.time = place // 4
        np.testing.assert_array_equal(frame, slider.render())


def test_an_mp4_holds_every_episode(runs, tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    path = tmp_path / "-a: b%d.MP4"
    rlctl.evaluate(runs["slider"], 2, env=Slider, video=path)
    about, *frames = ffmpeg.read_frames(f"file:{path}")
    assert (about["fps"], about["size"]) == (10, (34, 22))
    reds = np.frombuffer(b"".join(frames), np.uint8).reshape(-1, 22, 34, 3)[:, 12, :, 0]
    places = np.argmax(reds > 128, axis=1).tolist()
    assert places == pytest.approx([*range(0, 25, 4), *range(4, 25, 4)], abs=1)


@pytest.mark.parametrize("name", ["v.gif", "v.mp4"])
@pytest.mark.parametrize(("fault", "error"), [("raises", KeyError), ("grows", rlctl.RunError)])
def test_a_failed_video_keeps_the_earlier_one(runs, tmp_path, name, fault, error):
    pytest.importorskip("imageio_ffmpeg")
    (tmp_path / name).write_text("earlier")
    with pytest.raises(error):
        rlctl.evaluate(runs["slider"], env=Slider, env_args={"fault": fault}, video=tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_window_needs_a_display(runs, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert rlctl.evaluate(runs["slider"], env=Slider, render=True).returns == [6]
    for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    if sys.platform == "linux":
        with pytest.raises(rlctl.InputError, match="no display"):
            rlctl.evaluate(runs["slider"], env=Slider, render=True)
