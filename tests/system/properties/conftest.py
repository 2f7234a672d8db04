import pytest

from handrail.storage.sqlite import connection


@pytest.fixture
def empty_database(tmp_path):
    connection.connect(tmp_path / "empty.db", writer=True).close()
    return tmp_path / "empty.db"
