"""A copy into PostgreSQL has the records of what was refused, moved and kept."""

import pytest

from handrail.bot.maintenance.copy import copy_into
from handrail.storage.database import database_at
from tests.support.chats import chat_fixture
from tests.support.delivery_records import goes_on_in, with_delivery_records

pytestmark = [pytest.mark.cluster, pytest.mark.sqlite]
chat = chat_fixture("telegram")


async def test_a_service_goes_on_from_the_copy(app, chat, database, postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    await with_delivery_records(app, chat)
    await chat.stop()
    await copy_into(database_at(url := postgres.new_database()), database_at(database))
    await goes_on_in(url, chat, app, database)
