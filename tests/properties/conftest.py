import pytest

from handrail.storage import sqlite


@pytest.fixture
def empty_database(tmp_path):
    sqlite.connect(tmp_path / "empty.db", writer=True).close()
    return tmp_path / "empty.db"
