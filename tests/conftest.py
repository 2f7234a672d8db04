import os

import pytest

from handrail import App
from tests.clock import ManualClock


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    """A developer's own tokens must never reach a test."""
    for name in list(os.environ):
        if name.upper().startswith("HANDRAIL_"):
            monkeypatch.delenv(name)


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def app():
    return App()


@pytest.fixture
def database(tmp_path):
    return tmp_path / "handrail.db"
