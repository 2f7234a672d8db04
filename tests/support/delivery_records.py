"""A database with refusals, failed posts, a moved chat and a kept post, and a check that another has them all."""

from handrail.storage import export
from handrail.storage.store import Store
from tests.support.chats import FINANCE, MEMBER, STRANGER, Chat

OLD, NEW = "telegram:-4001", "telegram:-1000000004001"
TABLES = ("refusals", "failed_posts", "moved_chats", "dead_chats", "outbox", "inbox")


async def with_delivery_records(app, chat):
    """R1 has moved and ended, two people have been refused, and an answer is kept for a chat that refuses it."""

    @app.task("Nap")
    async def nap(run):
        await run.sleep("nap", 7200)

    await chat.run("nap", chat=OLD, mention=True)
    chat.fake.migrate(OLD, NEW)
    await chat.posts_after(chat.fake.acknowledged(await chat.fake.announce_migration(OLD, "to")))
    for person in (STRANGER, FINANCE):
        await chat.say("/stop R1", chat=NEW, person=person)
    chat.clock.advance(7200)
    await chat.settle("R1")
    chat.fake.make_read_only(chat.group)
    await chat.say("/whoami", chat=chat.group)
    return chat


async def rows_of(database):
    def read(tx):
        tables = (table for table in export.layouts() if table.name in TABLES)
        return {table.name: [tuple(row) for page in export.pages(tx, table) for row in page] for table in tables}

    async with Store.open(database) as store:
        return await store.read(read)


async def goes_on_in(target, chat, app, database):
    """The new database has every row, and a service on it posts what was kept and copies nothing again."""
    rows = await rows_of(database)
    assert all(rows[name] for name in TABLES) and await rows_of(target) == rows
    chat.fake.heal()
    again = Chat(chat.fake, app, target, chat.clock)
    try:
        kept, _ = await again.say("/tasks", chat=chat.group)
        assert (kept.chat, chat.fake.person(MEMBER) in kept.text) == (chat.group, True)
        assert {post.chat for post in await again.say("/whoami", chat=OLD)} == {NEW}
    finally:
        await again.stop()
