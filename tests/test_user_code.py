import pickle
import sys
import traceback

import pytest

from rlctl._errors import InputError
from rlctl._user_code import absolute, load_named, names_code


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = tmp_path / "my files: v2"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def test_a_file_is_imported_once_with_its_siblings_and_dataclasses(folder):
    (folder / "user_sizes.py").write_text("WIDTH = 7")
    (folder / "user_net.py").write_text(
        "from __future__ import annotations\n"
        "from dataclasses import dataclass\n"
        "from user_sizes import WIDTH\n"
        "@dataclass\n"
        "class Net:\n"
        "    width: int = WIDTH\n"
    )
    net = load_named("user_net.py:Net", "network")
    assert pickle.loads(pickle.dumps(net())).width == 7
    assert load_named(f"{folder}/../{folder.name}/user_net.py:Net", "network") is net
    assert load_named("user_net:Net", "network") is net


def test_a_file_hides_no_other_module(folder):
    for place in ("a", "b"):
        (folder / place).mkdir()
        (folder / place / "random.py").write_text(f"import random\nplace = {place!r}")
    assert [load_named(f"{place}/random.py:place", "agent") for place in "ab"] == ["a", "b"]
    assert hasattr(sys.modules["random"], "shuffle")


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("user_agents.py:MyAgnt", r"no agent named MyAgnt. Did you mean MyAgent\?"),
        ("user_agent.py:MyAgent", r"does not exist. Did you mean user_agents.py\?"),
        ("user_agents.py", "file.py:Name"),
        (r"C:\code\user_agents.py", "file.py:Name"),
        ("user_agents.py:", "file.py:Name"),
        ("absent.inner:MyAgent", "no module absent"),
        ("some/folder:MyAgent", "neither a .py file nor"),
    ],
)
def test_a_wrong_reference_is_explained(folder, reference, message):
    (folder / "user_agents.py").write_text("class MyAgent: pass")
    with pytest.raises(InputError, match=message):
        load_named(reference, "agent")


@pytest.mark.parametrize("reference", ["user_broken.py:Agent", "user_broken:Agent"])
def test_an_error_in_the_file_keeps_its_traceback(folder, reference):
    (folder / "user_broken.py").write_text("import missing_dependency")
    for _ in range(2):
        with pytest.raises(ModuleNotFoundError) as caught:
            load_named(reference, "agent")
        assert "user_broken.py" in "".join(traceback.format_exception(caught.value))


def test_only_files_are_made_absolute(folder):
    assert absolute("net.py:Net") == f"{folder / 'net.py'}:Net"
    assert [absolute(name) for name in ("package.net:Net", "dqn")] == ["package.net:Net", "dqn"]


def test_built_in_names_are_not_code():
    assert all(map(names_code, [r"C:\my code\net.py:Net", "package:Net", "net.py"]))
    assert not any(map(names_code, ["dqn", "ALE/Pong-v5"]))
