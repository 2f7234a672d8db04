"""Refusals, failed posts, moved chats and kept posts, through a backup and retention."""

import asyncio

import pytest

from handrail.bot.maintenance import backups
from handrail.bot.maintenance.retention import DAY, prune
from handrail.bot.settings.schema import Retention
from handrail.storage.database import database_at
from tests.support.delivery_records import goes_on_in, rows_of, with_delivery_records

pytestmark = pytest.mark.slow


@pytest.fixture
async def chat(app, telegram):
    return await with_delivery_records(app, telegram)


async def test_a_restore_has_them_all(app, chat, database, tmp_path):
    await chat.stop()
    backup, *_ = await asyncio.to_thread(backups.back_up, database_at(database), tmp_path)
    await asyncio.to_thread(backups.restore, backup, database_at(tmp_path / "new.db"), is_latest=True)
    await goes_on_in(tmp_path / "new.db", chat, app, database)


async def test_retention_keeps_each_for_its_own_time_and_a_move_for_good(chat, database):
    async def left_after(days, **settings):
        await prune(chat.store, chat.clock.now() + days * DAY, Retention(**settings))
        rows = await rows_of(database)
        return [len(rows[name]) for name in ("refusals", "failed_posts", "moved_chats", "outbox")]

    assert await left_after(29) == [2, 1, 1, 1]
    assert await left_after(31) == [1, 0, 1, 1]
    assert await left_after(31, runs_days=30) == [0, 0, 1, 1]
    assert await chat.runtime.runs() == []
