import os

import pytest

from handrail import App
from handrail.testing import ManualClock
from tests.shop import Shop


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


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def runtime(app, database, clock):
    async with app.open(database, clock=clock) as runtime:
        yield runtime


@pytest.fixture
def finish(runtime):
    """Start a task, and give its status once it has ended or parked."""

    async def finish(task, **inputs):
        return await runtime.wait(await runtime.start(task.__name__, inputs))

    return finish
