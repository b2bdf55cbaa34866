import codecs

import pytest

from rlctl._errors import InputError
from rlctl.settings._files import read_settings

EXPECTED = {"lr": 0.0001, "steps": 1e6, "hidden": [64, 64], "env": {"city": "Zürich", "on": True}}
SAMPLES = {
    "toml": 'lr = 1e-4 # é\nsteps = 1e6\nhidden = [64, 64]\n[env]\ncity = "Zürich"\non = true\n',
    "yaml": "lr: 1e-4  # café\nsteps: 1e6\nhidden: [64, 64]\nenv:\n  city: Zürich\n  on: true\n",
    "json": '{"lr":1e-4,\n"steps":1e6,\n"hidden":[64,64],\n"env": {"city": "Zürich", "on": true}}',
}
SAVED_AS = {
    "plain": str.encode,
    "utf-8 mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "fenced": lambda text: f"```text\n{text}\n```\n".encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(suffix, content):
        file = tmp_path / f"settings.{suffix}"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_settings(file)

    return read


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("suffix", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(read, suffix, saved):
    assert read(suffix, SAVED_AS[saved](SAMPLES[suffix])) == EXPECTED


@pytest.mark.parametrize(
    ("suffix", "content", "expected"),
    [
        ("json", " \n", {}),
        ("yaml", "# nothing\n---\n", {}),
        ("TOML.txt", "a = 1", {"a": 1}),
        ("toml", "a = 1  # café".encode("cp1252"), {"a": 1}),
        ("yaml", "a: 1  # café".encode("cp1252"), {"a": 1}),
        ("toml", 'a = "\ufffd"', {"a": "\ufffd"}),
        ("yaml", "a: &x 1\nb: &x 007\nc: [*x, !!str 08]", {"a": 1, "b": 7, "c": [7, "08"]}),
        ("toml", "day = 2026-01-02", {"day": "2026-01-02"}),
        ("toml", 'a = "x\xa0y"', {"a": "x\xa0y"}),
        (
            "yaml",
            "a: 50_000\nb: 010\nc: 12:30\nd: '1e3'",
            {"a": 50000, "b": 10, "c": "12:30", "d": "1e3"},
        ),
        ("yaml", "a: no\nb:\nc: -.inf", {"a": False, "b": None, "c": float("-inf")}),
        (
            "yml",
            "a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}",
            {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}},
        ),
    ],
)
def test_values(read, suffix, content, expected):
    assert read(suffix, content) == expected


def laughs(levels):
    lines = [f"l{i}: &l{i} [{', '.join([f'*l{i - 1}'] * 9)}]" for i in range(1, levels)]
    return "\n".join(["l0: &l0 [1]", *lines])


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("toml", "lr = 1\nlr = 2", "line 2: lr is given twice"),
        ("toml", "[a]\n[b]\n[a]\n", r"line 3: \[a\] is given twice"),
        ("yaml", "a:\n  lr: 1\n  lr: 2", "line 3: lr is given twice"),
        ("json", '{"a": {"lr": 1},\n"lr": 1,\n"lr": 2}', "lr is given twice"),
        ("toml", "a = 1\nlr = 0,001", "line 2: 0,001 is ambiguous"),
        ("yaml", "a: 1\nlr: 0,001", "line 2: 0,001 is ambiguous"),
        ("yaml", "a: {gamma: 0,99}", "line 1: The comma before 99 is ambiguous"),
        ("yaml", "lr: [0,001]", "ambiguous"),
        ("json", '{\n"lr": 0,001}', "line 2: 0,001 is ambiguous"),
        ("json", '{"a": 1,\n}', "(?s)line .*comma"),
        ("json", '{\n// note\n"a": 1}', "(?s)line 2: .*JSON allows no comments"),
        ("toml", "activation = relu", "text in quotes"),
        ("toml", "activation = “relu”", "curly quotes"),
        ("toml", r'network = "C:\Users\net.py:Net"', "backslash"),
        ("yaml", "a:\n\tb: 1", "line 2: .* has a tab"),
        ("yaml", "a: !!python/name:math.pi", "line 1: the tag .* is not plain data"),
        ("yaml", "a: 1\n---\nb: 2", "line 3: a second document"),
        ("yaml", "a: &a [*a]", "line 1: found undefined alias 'a'"),
        ("yaml", "- 1", "settings by name"),
        ("yaml", "lr = 1", "settings by name"),
        ("yaml", laughs(12), "more than 50,000 values"),
        ("toml", "a = {" + "b." * 100_000 + "c = 1}", "nested more than 16 deep"),
        ("toml", 'a = "' + '\\"' * 100_000, "line 1: unterminated string"),
        ("yaml", "a: " + "[" * 100_000, "nested more than 16 deep"),
        ("json", "[" * 100_000, "nested more than 16 deep"),
        ("toml", "a = " + "[" * 100_000, "nested more than 16 deep"),
        ("toml", "a." * 100_000 + "a = 1", "nested more than 16 deep"),
        ("toml", "#" * (2**20 + 1), "too large"),
        ("toml", 'a = 1\ncity = "Zürich"'.encode("cp1252"), "line 2: .* Save the file as UTF-8"),
        ("toml", "a = 1".encode("utf-16")[:-1], "can't decode .* truncated data"),
        ("yaml", r'a: "\UFFFFFFFF"', "too large"),
        ("json", b"PK\x03\x04\0\0", "not a text file"),
        ("ini", "a = 1", "must end in .toml"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_is_refused_with_its_cause(read, suffix, content, message):
    with pytest.raises(InputError, match=message):
        read(suffix, content)


def test_a_name_with_no_ending_is_toml(tmp_path):
    (tmp_path / "settings").write_text("eval_every = 5000")
    assert read_settings(tmp_path / "settings") == {"eval_every": 5000}


def test_aliases_do_not_share_their_values(read):
    settings = read("yaml", "a: &x [1]\nb: *x")
    settings["a"].append(2)
    assert settings["b"] == [1]


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_settings(tmp_path / "absent.toml")
    with pytest.raises(InputError, match="cannot be read"):
        read_settings(tmp_path)
