import shutil

import pytest

from tests.release.stored import RELEASE, unpack


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    unpack(RELEASE / "stored.tar.xz", folder)
    return folder


@pytest.fixture
def among_stored_files(unpacked, tmp_path, monkeypatch):
    """The working directory is a copy of them."""
    monkeypatch.chdir(shutil.copytree(unpacked, tmp_path / "stored"))
