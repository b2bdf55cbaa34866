import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlctl._errors import InputError
from rlctl.settings._literals import parse_assignments, parse_literal


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-4", 0.0001),
        ("1e6", 1e6),
        ("50_000", 50000),
        (" -.5 ", -0.5),
        ("True", True),
        ("none", None),
        ("[64,64]", [64, 64]),
        ("64,64", [64, 64]),
        ("256,256", [256, 256]),
        ("0.9,0.999", [0.9, 0.999]),
        ("(64,)", [64]),
        ("64,", [64]),
        ("[]", []),
        ("[0,1]", [0, 1]),
        ("0,1,2", [0, 1, 2]),
        ("[[0,1],[1,0]]", [[0, 1], [1, 0]]),
        ("[0,1],[1,0]", [[0, 1], [1, 0]]),
        ('[{name = TimeLimit, "steps": 5}]', [{"name": "TimeLimit", "steps": 5}]),
        ("'64,64'", "64,64"),
        ('"true"', "true"),
        (r'"C:\new\net.py:Net"', r"C:\new\net.py:Net"),
        (r"C:\my files\net.py:Net", r"C:\my files\net.py:Net"),
        ("[ClipAction, wrap.py:Mine]", ["ClipAction", "wrap.py:Mine"]),
        ("4x4", "4x4"),
        ("2**10", "2**10"),
        ("print('hello')", "print('hello')"),
    ],
)
def test_literals(text, value):
    assert repr(parse_literal(text)) == repr(value)


@pytest.mark.parametrize(
    "text", ["0,001", "0,99", "-0,5", "50,000", "1,000,000", "2,5e-4", "[0,001]"]
)
def test_a_comma_in_a_number_is_not_taken_for_a_list(text):
    with pytest.raises(InputError, match="ambiguous"):
        parse_literal(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[64,64", "Expected a comma or ]"),
        ("[64,,64]", "Expected a value"),
        ("[64 64]", "Expected a comma"),
        ("{a=1,a=2}", "a is given twice"),
        ("'open", "Expected a closing '"),
        ("[" * 5000, "nested 16 deep"),
        ("1" * 200_000, "100,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_literal_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_literal(text)


def test_assignments_nest_and_the_last_wins():
    items = ["lr=1", "noise.kind=ou", "noise.scale = 0.1", "lr=2", "note=a=b"]
    expected = {"lr": 2, "noise": {"kind": "ou", "scale": 0.1}, "note": "a=b"}
    assert parse_assignments(items, "--set") == expected


@pytest.mark.parametrize("item", ["lr", "=1", "a..b=1", "lr=", "lr=0,001"])
def test_a_bad_assignment_names_its_flag(item):
    with pytest.raises(InputError, match=r"^--env-arg "):
        parse_assignments([item], "--env-arg")


WORDS = st.text("ab ,:[", max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, database=None)
@given(VALUES)
def test_json_reads_back(value):
    assert parse_literal(json.dumps(value)) == value
