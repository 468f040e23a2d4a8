"""Fixtures for every end-to-end test. pytest finds the package in build/python."""

import os
import signal
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_works():
    """A shell's background jobs ignore SIGINT, and tests that send it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def repository():
    return ROOT


@pytest.fixture(scope="session")
def lamina_bin():
    """The path of the `lamina` command under test."""
    path = Path(os.environ.get("LAMINA_BIN", ROOT / "build/bin/lamina")).resolve()
    assert path.is_file(), f"{path} is missing: run `make build`, or set LAMINA_BIN"
    return path


@pytest.fixture(scope="session")
def test_data():
    """The folder of public models and inputs, which are not part of the repository."""
    folder = os.environ.get("LAMINA_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LAMINA_TEST_DATA does not name the folder of public test data")
    return Path(folder)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A folder for a sweep, with locks of its own. Whatever it starts ends with the test."""
    from sweep_support import Lab

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    lab = Lab(tmp_path)
    yield lab
    lab.close()
