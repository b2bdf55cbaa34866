"""Which files count as an installed package's, and which as the user's own."""

import json

import numpy as np

from rlctl._installed import is_installed


def test_python_and_its_packages_are_installed_and_a_users_file_is_not(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    assert is_installed(json.__file__)
    assert is_installed(np.__file__)
    assert not is_installed(str(tmp_path / "mine.py"))


def test_a_folder_of_packages_counts_unless_it_is_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "thing-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert is_installed(str(tmp_path / "thing.py"))
    monkeypatch.chdir(tmp_path)
    assert not is_installed(str(tmp_path / "other.py"))
