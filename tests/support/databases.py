"""Spares each test the making of the schema and the syncs to the disk, which cost more than many tests do."""

import shutil
import threading

import pytest

from handrail.storage.sqlite import connection
from tests.support import ROOT

AS_IN_PRODUCTION = (ROOT / "tests" / "storage", ROOT / "tests" / "system" / "compatibility")


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "handrail.db"
    connection.connect(path, writer=True).close()
    return path


@pytest.fixture(autouse=True)
def quick_databases(request, empty_database, monkeypatch):
    """A new SQLite file is a copy of an empty one. A process that a test starts is not affected."""
    connect, creating = connection.connect, threading.Lock()

    def connect_quickly(path, *, writer):
        with creating:
            if writer and not path.exists():
                shutil.copyfile(empty_database, path)
        opened = connect(path, writer=writer)
        opened.execute("PRAGMA synchronous = OFF")  # only the process dies here, never the machine
        return opened

    if not any(folder in request.path.parents for folder in AS_IN_PRODUCTION):
        monkeypatch.setattr(connection, "connect", connect_quickly)
