import gc
import os

import pytest

from handrail import App
from handrail.bot.service.interpreter import exempt_start_up_from_collection
from handrail.testing import ManualClock
from tests.support.databases import empty_database, quick_databases
from tests.support.shop import Shop


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    """A developer's own tokens and proxies must never reach a test."""
    for name in list(os.environ):
        if name.upper().startswith("HANDRAIL_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def app():
    return App()


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="give tests a PostgreSQL database in place of a file")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The garbage collector would walk the imported libraries again and again, both now and during the tests."""
    gc.disable()
    try:
        return (yield)
    finally:
        exempt_start_up_from_collection()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    if config.getoption("postgres"):
        items[:] = [item for item in items if "database" in item.fixturenames and not item.get_closest_marker("sqlite")]


@pytest.fixture(scope="session")
def postgres():
    from tests.support.servers import Postgres

    with Postgres(syncs=False) as server:
        yield server


@pytest.fixture
def database(request, tmp_path, monkeypatch):
    if not request.config.getoption("postgres"):
        yield tmp_path / "handrail.db"
        return
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    server = request.getfixturevalue("postgres")
    yield (url := server.new_database())
    server.run(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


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
