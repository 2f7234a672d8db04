"""A chat that gets a new id, and a role's channel that is a topic."""

import pytest

from handrail import Schedule
from handrail.adapters import registry
from handrail.adapters.messages import Move, Place
from handrail.bot.delivery.default_chats import configured_origin
from handrail.bot.delivery.moves import without_news_for_both_ids
from handrail.bot.settings.schema import Settings
from handrail.storage.export import layouts
from handrail.storage.records.chats import Outgoing
from handrail.storage.records.runs import Origin
from tests.support.chats import FINANCE, MEMBER, OPERATOR

OLD, NEW = "telegram:-4001", "telegram:-1000000004001"
HISTORY = {"events", "access_changes", "moved_chats", "inbox", "requests", "directory"}


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Refund")
    async def refund(run):
        await run.review("approve", {"amount": 40}, by="finance")
        return "Paid"

    @app.task("Paint {wall}")
    async def paint(run, wall: str):
        return await run.ask("blue", "Blue?", bool)

    @app.task("Nap")
    async def nap(run):
        await run.sleep("nap", 7200)


async def upgrade(chat, *sides):
    async def announcing():
        chat.fake.migrate(OLD, NEW)
        for side in sides:
            await chat.fake.acknowledged(await chat.fake.announce_migration(OLD, side))

    return await chat.posts_after(announcing())


async def tables_naming(chat, old):
    def read(tx):
        names = {table.name for table in layouts()} - HISTORY
        return {name for name in names if old in repr([tuple(row) for row in tx.rows(f"SELECT * FROM {name}")])}

    return await chat.store.read(read)


@pytest.mark.parametrize(
    "sides", [("from", "to", "from"), *(pytest.param(each, marks=pytest.mark.slow) for each in [("to",), ("from",)])]
)
async def test_stop_in_the_supergroup_finds_the_run(telegram, sides):
    chat = telegram
    [old_card] = await chat.run("nap", chat=OLD, mention=True)
    why, card = await upgrade(chat, *sides)
    assert "upgraded" in why.text and (card.chat, card.text, card.reply_to) == (NEW, old_card.text, "")
    await chat.say("/stop", chat=NEW)
    assert (await chat.settle("R1")).state == "stopped"
    await chat.fake.post_with("Stopped", NEW)
    edited = {call.arguments["message_id"] for call in chat.fake.calls_to("editMessageText") if call.chat == NEW}
    assert card.ref in edited and old_card.ref not in edited


@pytest.mark.slow
async def test_all_that_is_open_follows_and_can_be_acted_on(telegram):
    chat, fake = telegram, telegram.fake
    chat.settings["channels"] = {"finance": OLD}
    await chat.say("channel operator", chat=OLD, mention=True, person=OPERATOR)
    old_review = next(post for post in await chat.run("refund") if post.chat == OLD)
    await chat.run("paint wall=north", chat=OLD, mention=True)
    await chat.run("nap")
    await chat.say("takeover R3")
    await chat.settle("R3")
    await chat.run("nap")
    await chat.say("/takeover R4", chat=OLD, person=OPERATOR)
    await chat.settle("R4")
    await chat.say("/claim R4", chat=OLD, person=OPERATOR)
    await chat.say("/follow R2", chat=OLD, person=FINANCE)
    await chat.say("/run paint", chat=OLD)
    again = await upgrade(chat, "to", "from")
    assert await tables_naming(chat, OLD) == set()
    assert {post.chat for post in again} == {NEW}
    [review], [question], [top] = (
        [post for post in again if label in post.buttons] for label in ("Approve", "Yes", "Claim")
    )
    assert any(post.reply_to == top.ref for post in again)
    assert any("R4" in post.text and "Hand back" in post.buttons for post in again)

    # A message of the supergroup may have the id that the review had in the group.
    namesake = fake.message(NEW, MEMBER, message_id=int(old_review.ref))
    reply = fake.message(NEW, FINANCE, text="approve", reply_to_message=namesake)
    await fake.acknowledged(await fake.inject({"message": reply}))
    assert (await chat.settle("R1")).state == "waiting"

    await chat.press(old_review, "Approve", person=FINANCE)
    await chat.press(question, "Yes")
    await chat.say("south", reply_to=next(post for post in again if "Cancel" in post.buttons))
    assert [(await chat.settle(run)).state for run in ("R1", "R2")] == ["completed"] * 2
    assert "Approve" not in review.buttons
    in_new = {post.ref for post in fake.posts if post.chat == NEW}
    assert {call.arguments["message_id"] for call in fake.calls_to("editMessageText") if call.chat == NEW} <= in_new
    await fake.post_with("Paint south", NEW)


@pytest.mark.slow
async def test_settings_with_the_old_id_go_on_working_after_a_restart(app, telegram, caplog):
    @app.task("Report", schedule=Schedule("0 * * * *", to=OLD))
    async def report(run):
        return "All is well"

    chat = telegram
    chat.settings["channels"] = {"finance": OLD}
    chat.fake.join(OLD, FINANCE)
    await chat.start()
    assert await upgrade(chat, "from") == []
    caplog.clear()
    await chat.restart()
    assert f'Change channels.finance in the settings to "{NEW}"' in caplog.text
    assert f'Change `to` in the schedule of report to "{NEW}"' in caplog.text
    assert [post.chat for post in await chat.run("refund") if "Approve" in post.buttons] == [NEW]
    chat.clock.advance(3600)
    await chat.fake.post_with("All is well", NEW)
    run = await chat.runtime.start("nap", origin=Origin(chat=OLD, ref="7"))
    assert (await chat.settle(run)).chat == NEW
    assert not [call for call in chat.fake.calls_to() if call.chat == OLD]


async def test_a_refused_send_moves_the_chat_and_a_late_reply_keeps_its_run(telegram):
    chat = telegram
    first, _ = [(await chat.run("nap", chat=OLD, mention=True))[0] for _ in range(2)]
    chat.fake.migrate(OLD, NEW)
    posts = await chat.say("/whoami", chat=OLD)
    assert [(post.chat, post.reply_to) for post in posts] == [(NEW, "")] * 4
    await chat.say("stop", reply_to=first)
    assert [(await chat.settle(run)).state for run in ("R1", "R2")] == ["stopped", "waiting"]


@pytest.mark.slow
async def test_a_move_that_cannot_be_stored_is_not_acknowledged(telegram, monkeypatch):
    chat = telegram
    await chat.run("nap", chat=OLD, mention=True)
    chat.fake.migrate(OLD, NEW)
    with monkeypatch.context() as patch:
        patch.setattr("handrail.storage.tables.cards.move_chat", lambda *_: 1 / 0)
        said = await chat.fake.announce_migration(OLD, "to")
        await chat.fake.until(lambda: said.attempts)
        await chat.stop()
    assert not said.acknowledged
    await chat.start()
    await chat.fake.acknowledged(said)
    assert (await chat.settle("R1")).chat == NEW


@pytest.mark.slow
async def test_a_card_that_lands_during_the_move_is_posted_again(telegram, monkeypatch):
    chat = telegram
    await chat.start()
    [adapter] = chat.service._adapters
    send = adapter.send

    async def overtaken(place, part, **how):
        ref = await send(place, part, **how)
        if place.chat == OLD:
            await chat.service._accept(Move(OLD, NEW, keeps_messages=False))
        return ref

    monkeypatch.setattr(adapter, "send", overtaken)
    old, new = await chat.run("nap", chat=OLD, mention=True)
    await chat.say("/stop", chat=NEW)
    await chat.settle("R1")
    assert (old.chat, new.chat) == (OLD, NEW)
    assert {call.arguments["message_id"] for call in chat.fake.calls_to("editMessageText")} == {new.ref}


async def test_a_slack_channel_keeps_its_threads_and_cards(slack):
    chat, old, new = slack, "slack:G0OLD", "slack:C0NEW"
    chat.settings["channels"] = {"finance": old}
    chat.fake.join(old, FINANCE)
    card, review = await chat.run("refund", chat=old, mention=True)
    await chat.fake.acknowledged(said := await chat.fake.change_id(old, new))
    assert await chat.redeliver(said) == [] and await tables_naming(chat, old) == set()
    await chat.say("stop", reply_to=card)
    assert (await chat.settle("R1")).state == "stopped"
    assert "topped" in card.text and (chat.fake.posts[-1].chat, chat.fake.posts[-1].thread) == (new, review.thread)


async def test_roles_get_their_posts_in_their_topics(telegram):
    chat, group = telegram, telegram.group
    own, finance, operators = (chat.fake.new_thread(group) for _ in range(3))
    chat.settings["channels"] = {"finance": f"{group}/{finance}"}
    chat.fake.join(group, FINANCE)
    in_topic = {"chat": group, "thread": operators, "person": OPERATOR}
    assert f"{group}/{operators}" in await chat.ask("/channel operator", **in_topic)
    assert f"This topic is {group}/{operators}." in await chat.ask("/whoami", **in_topic)
    card, review = await chat.run("refund", chat=group, thread=own, mention=True)
    assert (card.thread, review.thread, review.reply_to) == (own, finance, "")
    await chat.say("/takeover R1", chat=group, thread=own)
    await chat.settle("R1")
    top, package = (post for post in chat.fake.posts[4:] if post.thread == operators)
    assert "Claim" in top.buttons and package.reply_to == top.ref
    topics = {post.ref: post.thread for post in chat.fake.posts}
    assert all(post.thread and topics.get(post.reply_to, post.thread) == post.thread for post in chat.fake.posts)


def test_a_topic_is_written_after_its_chat():
    settings = Settings(telegram={"token": "1:a"})
    assert configured_origin(settings, " Telegram:-1001/45", "chat") == Origin(chat="telegram:-1001", thread="45")
    assert registry.chat_id("telegram:-1001/1") == "telegram:-1001"
    assert registry.id_of(Place("slack:C1", "1.5")) == "slack:C1"
    for written in ("slack:C1/45", "telegram:-1001/", "telegram:-1001/general"):
        with pytest.raises(ValueError, match="Send whoami in the chat or topic"):
            registry.chat_id(written)


@pytest.mark.slow
@pytest.mark.parametrize("words", ["/stop", "/stop R1", "/status"])
async def test_the_first_command_in_the_supergroup_finds_a_move_that_was_not_announced(telegram, words):
    chat, other = telegram, "telegram:-4002"
    for group in (OLD, other):
        await chat.run("nap", chat=group, mention=True)
    chat.fake.migrate(OLD, NEW)
    await chat.say(words, chat=NEW)
    first, second = [await chat.settle(run) for run in ("R1", "R2")]
    assert (first.chat, first.state) == (NEW, "stopped" if "stop" in words else "waiting")
    assert (second.chat, second.state) == (other, "waiting")
    texts = [post.text for post in chat.fake.posts if post.chat == NEW]
    assert "R1" in texts[-1] and sum("Stopping" in text for text in texts) <= 1

    await chat.say("/whoami", chat=chat.group)
    asked = len(chat.fake.calls_to("getChatMember"))
    for group in (NEW, chat.group, other):
        await chat.say("/whoami", chat=group)
    assert len(chat.fake.calls_to("getChatMember")) == asked


@pytest.mark.slow
async def test_news_for_both_ids_is_posted_once_if_only_a_refused_post_shows_the_move(telegram):
    chat = telegram
    await chat.run("nap", chat=OLD, mention=True)
    chat.fake.migrate(OLD, NEW)
    chat.fake.fail(500, methods=["getChatMember"])
    await chat.say("/stop R1", chat=NEW)
    assert (await chat.settle("R1")).chat == NEW
    news = [post.versions[0] for post in chat.fake.posts if post.chat == NEW]
    assert len(news) == len(set(news)) and any("Stopped, as" in text for text in news)
    assert {call.outcome for call in chat.fake.calls_to("getChatMember")} == {500}


async def test_news_that_was_worded_just_before_a_move_is_queued_for_one_id(telegram):
    await telegram.run("nap", chat=OLD, mention=True)
    telegram.fake.migrate(OLD, NEW)
    await telegram.say("/whoami", chat=NEW)
    old, new, other = (
        Outgoing(run_id=1, chat=chat, purpose="notice", language="en", payload="", created_at=0)
        for chat in (OLD, NEW, telegram.group)
    )
    assert await telegram.store.read(lambda tx: without_news_for_both_ids(tx, [old, new, other])) == [new, other]
    assert await telegram.store.read(lambda tx: without_news_for_both_ids(tx, [old, other])) == [old, other]
