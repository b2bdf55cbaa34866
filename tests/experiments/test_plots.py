from xml.etree import ElementTree

import pytest

import rlctl
from rlctl.experiments._curves import read_panels
from tests.experiments.toys import PAYS, TINY, write_run


def curves(path, x="steps", y="return"):
    (panel,) = read_panels([path], x, y)
    return panel.curves


def test_seeds_make_one_line_with_a_band(tmp_path):
    for seed, value in enumerate([0, 2, 4, 1000]):
        write_run(tmp_path / f"a/{seed}", [0, value], seed=seed, lr=0.1)
    write_run(tmp_path / "b", [0, 1], seed=0, lr=0.2)
    many, one = curves(tmp_path)
    assert (many.caption, one.caption) == ("lr=0.1 (4 runs)", "lr=0.2")
    assert (list(many.x), list(many.y)) == ([100, 200], [0, 3])
    assert many.low[1] < 3 < many.high[1] and one.low[1] == one.high[1] == 1


def test_a_seed_that_ends_a_little_early_counts_to_the_end(tmp_path):
    for seed, returns in enumerate([[0] * 19, [30] * 20, [30] * 20]):
        write_run(tmp_path / "near" / str(seed), returns, seed=seed)
        write_run(tmp_path / "far" / str(seed), returns if seed else [0] * 5, seed=seed)
    assert curves(tmp_path / "near")[0].y.tolist() == [20] * 20
    assert curves(tmp_path / "far")[0].y[-1] == 30


def test_a_run_from_anothers_weights_is_no_seed_of_one_from_scratch(tmp_path):
    write_run(tmp_path / "a", [1], seed=0)
    for seed in range(2):
        run = write_run(tmp_path / f"b{seed}", [9], seed=seed)
        (run / "rlctl.json").write_text(f'{{"format": 1, "init_from": "/runs/{seed}"}}')
    captions = [curve.caption for curve in curves(tmp_path)]
    assert captions == ["init_from=true (2 runs)", "init_from=false"]


def test_labels_leave_out_what_follows_from_other_settings(tmp_path):
    write_run(tmp_path / "a", [3], steps=10, eval_every=1, lr=0.1, actor_lr=0.1, gamma=0.9)
    write_run(tmp_path / "b", [2], steps=20, eval_every=2, lr=0.2, actor_lr=0.2, gamma=0.9)
    write_run(tmp_path / "c", [1], agent="sac", steps=30, gamma=0.5)
    labels = [curve.label for curve in curves(tmp_path)]
    assert labels == ["dqn steps=10 lr=0.1", "dqn steps=20 lr=0.2", "sac"]


def test_each_environment_has_a_panel(tmp_path):
    for name, env in enumerate(["ALE/Pong-v5", "/home/me/maze.py:Maze"]):
        write_run(tmp_path / str(name), [1], env=env)
    panels = read_panels([tmp_path, tmp_path / "0"], "steps", "return")
    assert [(p.env, p.curves[0].runs) for p in panels] == [("ALE/Pong-v5", 1), ("maze.py:Maze", 1)]


def test_a_run_in_progress_is_drawn_as_far_as_it_has_come(tmp_path):
    run = write_run(tmp_path / "a", [1, 2, 3], seed=0, seconds_a_step=0.5)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"event": "episode", "step": 400, "ret')
    (write_run(tmp_path / "b", [], seed=1) / "metrics.jsonl").unlink()
    (curve,) = curves(tmp_path, x="seconds")
    assert (list(curve.x), list(curve.y)) == ([50, 100, 150], [1, 2, 3])


def test_many_episodes_are_averaged(tmp_path):
    (curve,) = curves(write_run(tmp_path / "a", [0, 10] * 1000))
    assert len(curve.x) == 100 and curve.y == pytest.approx(5)


def test_too_many_curves_leave_the_best(tmp_path):
    for value in range(10):
        write_run(tmp_path / str(value), [value], n_step=value)
    with pytest.warns(rlctl.RlctlWarning, match="Of 10 curves"):
        assert [curve.y[0] for curve in curves(tmp_path)] == [9, 8, 7, 6, 5, 4, 3, 2]


@pytest.mark.parametrize(
    ("name", "axes", "message"),
    [
        ("run", {"y": "los"}, "Did you mean loss"),
        ("run", {"y": "eval"}, "no evaluation return yet"),
        ("run", {"x": "second"}, "Did you mean seconds"),
        ("rum", {}, "no run in .*rum. Did you mean .*run"),
    ],
)
def test_what_cannot_be_drawn_is_explained(tmp_path, name, axes, message):
    write_run(tmp_path / "run", [1])
    with pytest.raises(rlctl.InputError, match=message):
        curves(tmp_path / name, **axes)


def test_pictures_of_a_real_run(tmp_path):
    pytest.importorskip("matplotlib")
    run = rlctl.train("dqn", PAYS, out=tmp_path / "run", env_args={"pay": 4}, **TINY)
    figure = rlctl.plot(run, tmp_path / "new/curve.PNG", y="eval")
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[20, 4], [40, 4], [60, 4]]
    assert (tmp_path / "new/curve.PNG").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(rlctl.InputError, match=r"end in \.png"):
        rlctl.plot(run, tmp_path / "run/config.toml")


def test_text_in_a_picture_is_not_taken_for_mathematics(tmp_path):
    pytest.importorskip("matplotlib")
    write_run(tmp_path / "a", [1, 2], env="$\\nope$", agent="_$\\nope$<")
    figure = rlctl.plot([tmp_path / "a"], tmp_path / "a.svg")
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == ["_$\\nope$<"]
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
