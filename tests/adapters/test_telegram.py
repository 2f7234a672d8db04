import aiohttp
import pytest

from handrail.adapters.errors import ChatMoved, Misconfigured, Refused, ThreadClosed
from handrail.adapters.messages import Button, Card, Mention, Place, Text
from handrail.adapters.telegram.adapter import TelegramAdapter
from tests.adapters.rigs import card


def hear_message(rig, **fields):
    return rig.hear(rig.chat.inject({"message": rig.chat.message(rig.group.chat) | fields}))


class TestInbound:
    @pytest.mark.parametrize(
        ("typed", "text", "addressed", "for_others"),
        [
            ("/status", "/status", True, False),
            ("/status@Handrail_Bot R1", "/status R1", True, False),
            ("/status@other_bot R1", "/status@other_bot R1", False, True),
            ("😀😀 @handrail_bot, any news?", "😀😀 any news?", True, False),
            ("@handrail_bot /status", "/status", True, False),
            ("@handrail_bot tell @person2", "tell @person2", True, True),
            ("@handrail_bot2 hello", "@handrail_bot2 hello", False, True),
            ("try /status later", "try /status later", False, False),
        ],
    )
    async def test_commands_and_mentions_in_a_group(self, telegram, typed, text, addressed, for_others):
        telegram.listen()
        [message] = await telegram.hear(telegram.chat.say(typed, chat=telegram.group.chat))
        assert (message.text, message.addressed, message.for_others) == (text, addressed, for_others)

    async def test_a_reply_is_for_whoever_wrote_the_original_and_is_no_topic(self, telegram):
        telegram.listen()
        [post] = await telegram.send(card("R1"), telegram.group)
        said = await telegram.chat.say("lunch?", person=2, chat=telegram.group.chat)
        await telegram.chat.acknowledged(said)
        [to_bot] = await telegram.hear(telegram.chat.say("yes", reply_to=post))
        [to_person] = await telegram.hear(telegram.chat.say("yes", reply_to=said))
        assert (to_bot.addressed, to_bot.for_others, to_bot.place) == (True, False, telegram.group)
        assert (to_person.addressed, to_person.for_others, to_person.place) == (False, True, telegram.group)

    async def test_a_message_in_a_topic_that_the_bot_opened_is_no_reply_to_it(self, telegram):
        telegram.listen()
        group = telegram.group.chat
        [message] = await telegram.hear(telegram.chat.say("hi", chat=group, thread=telegram.chat.new_thread(group)))
        assert (message.reply_to, message.addressed, message.for_others) == ("", False, False)

    async def test_a_caption_is_text(self, telegram):
        telegram.listen()
        mention = {"type": "mention", "offset": 0, "length": 13}
        [message] = await hear_message(telegram, caption="@handrail_bot look", caption_entities=[mention])
        assert (message.text, message.addressed) == ("look", True)

    @pytest.mark.parametrize(("stand_in", "is_bot"), [(1087968824, True), (136817688, True), (777000, False)])
    async def test_anonymous_admins_and_channels_are_nobody(self, telegram, stand_in, is_bot):
        telegram.listen()
        author = {"from": {"id": stand_in, "is_bot": is_bot, "first_name": "Group"}}
        [message] = await hear_message(telegram, text="hi", sender_chat={"id": -5, "type": "channel"}, **author)
        assert message.sender == ""

    async def test_what_no_person_typed_or_cannot_be_read_is_confirmed_and_dropped(self, any_telegram):
        fake = any_telegram.chat
        typed = fake.message(fake.dm(1), text="hello")
        for update in (
            {"message": typed | {"from": fake.bot}},
            {"message": typed | {"from": fake.bot | {"id": 7}}},
            {"edited_message": typed},
            {"message": fake.message(fake.group(1), new_chat_title="New")},
            {"message": typed | {"chat": "unreadable"}},
            {"something_new": {}},
        ):
            await fake.inject(update)
        any_telegram.listen()
        assert [message.text for message in await any_telegram.hear(fake.say("last"))] == ["last"]

    async def test_a_press_is_answered_once_stored_and_counts_even_if_that_fails(self, any_telegram):
        fake = any_telegram.chat
        fake.fail("hang", methods=["answerCallbackQuery"])
        any_telegram.inbox.failures = 1
        any_telegram.listen()
        [post] = await any_telegram.send(card("R1", buttons=(Button("Stop", "stop"),)))
        [press] = await any_telegram.hear(fake.press(post, "Stop"))
        assert (press.data, len(await fake.until(lambda: fake.calls_to("answerCallbackQuery")))) == ("stop", 1)

    async def test_a_press_on_a_card_too_old_to_read_still_arrives(self, telegram):
        telegram.listen()
        old = {"message_id": 5, "date": 0, "chat": {"id": 1001, "type": "private"}}
        query = {"id": "q", "from": telegram.chat.message(telegram.dm.chat)["from"], "chat_instance": "1"}
        [press] = await telegram.hear(telegram.chat.inject({"callback_query": query | {"message": old, "data": "d"}}))
        assert (press.ref, press.place, press.data) == ("5", telegram.dm, "d")


class TestPolling:
    async def test_409_for_30_seconds_passes_and_409_for_good_is_named(self, telegram):
        fake, adapter = telegram.chat, telegram.adapter
        telegram.listen()
        await telegram.ready()
        fake.conflict()
        await telegram.pass_time(30)
        assert adapter.problem() is None
        fake.conflict(False)
        await telegram.clock.skip()
        await fake.until(lambda: fake.calls[-1].outcome is None and fake.calls[-1].arguments["timeout"] != "0")
        telegram.clock.advance(3600)
        assert adapter.problem() is None
        await telegram.ready()

        fake.conflict()
        await telegram.pass_time(59)
        assert adapter.problem() is None
        await telegram.pass_time(1)
        assert "409" in adapter.problem()
        assert "Stop that process" in adapter.problem()

    async def test_a_rival_poller_is_named_although_some_polls_succeed(self, telegram):
        fake = telegram.chat
        telegram.listen()
        for _ in range(12):
            await telegram.ready()
            fake.conflict()
            await telegram.clock.sleeping()
            problem = telegram.adapter.problem()
            fake.conflict(False)
            await telegram.clock.skip()
        assert "409" in problem

    async def test_a_batch_is_confirmed_only_as_far_as_it_was_stored(self, telegram):
        store = telegram.inbox.accept

        async def accept(message):
            if message.text == "second":
                raise OSError("the disk is full")
            await store(message)

        telegram.inbox.accept = accept
        batch = [await telegram.chat.say(text) for text in ("first", "second", "third")]
        telegram.listen()
        await telegram.pass_time(60)
        assert [said.acknowledged for said in batch] == [True, False, False]
        assert "database" in telegram.adapter.problem()

    async def test_polling_takes_over_from_a_webhook_and_keeps_the_backlog(self, telegram_webhook):
        rig = telegram_webhook
        rig.listen()
        await rig.ready()
        await rig.build(webhook_url=None)
        waiting = rig.chat.say("sent meanwhile")
        rig.listen()
        assert [message.text for message in await rig.hear(waiting)] == ["sent meanwhile"]


class TestWebhook:
    async def test_a_wrong_secret_or_a_garbled_body_is_refused(self, telegram_webhook):
        rig = telegram_webhook
        rig.listen()
        await rig.ready()
        update = {"update_id": 99, "message": rig.chat.message(rig.dm.chat, text="hi")}

        async def status(secret, **body):
            headers = {"X-Telegram-Bot-Api-Secret-Token": secret} if secret else {}
            async with aiohttp.ClientSession(headers=headers) as client:
                return (await client.post(rig.chat.webhook["url"], **body)).status

        assert [await status(secret, json=update) for secret in (None, "wrong", "é")] == [403] * 3
        assert await status(rig.chat.webhook_secret, data="{") == 400
        assert len(rig.inbox.received) == 1

    async def test_a_webhook_that_telegram_cannot_reach_is_a_problem(self, telegram_webhook):
        rig = telegram_webhook
        rig.listen()
        await rig.ready()
        await rig.stop_server()
        said = await rig.chat.say("anyone?")
        await rig.chat.until(lambda: said.attempts)
        await rig.pass_time(95)
        assert "webhook_url (Connection refused)" in rig.adapter.problem()

    async def test_a_removed_webhook_is_restored_and_a_replaced_one_is_named(self, telegram_webhook):
        rig = telegram_webhook
        rig.listen()
        await rig.ready()
        ours, rig.chat.webhook = rig.chat.webhook, {}
        await rig.pass_time(30)
        assert rig.chat.webhook == ours
        rig.chat.webhook = {"url": f"{rig.base_url}/another"}
        await rig.pass_time(90)
        assert "another process" in rig.adapter.problem()

    async def test_a_url_that_telegram_refuses_is_misconfigured(self, telegram):
        await telegram.build(webhook_url="https://bot.invalid/hook", webhook_secret="secret")
        with pytest.raises(Misconfigured, match=r"telegram\.webhook_url.*HTTPS"):
            await telegram.adapter.listen(telegram.inbox.accept)


class TestOutbound:
    async def test_a_reply_survives_the_loss_of_the_original(self, telegram):
        said = await telegram.chat.say("hello")
        posts = [(await telegram.send(card("hi"), reply_to=ref))[0] for ref in (said.ref, "9999")]
        assert [post.reply_to for post in posts] == [said.ref, ""]

    async def test_the_general_topic_means_the_chat_itself_and_a_deleted_one_is_closed(self, telegram):
        group = telegram.group.chat
        [post] = await telegram.send(card("hi"), Place(group, "1"))
        assert (post.chat, post.thread) == (group, "")
        telegram.chat.delete_topic(group, "77")
        with pytest.raises(ThreadClosed):
            await telegram.send(card("hi"), Place(group, "77"))

    async def test_a_migrated_chat_gives_its_new_id(self, telegram):
        telegram.chat.migrate(telegram.group.chat, telegram.chat.group(2))
        with pytest.raises(ChatMoved) as raised:
            await telegram.send(card("hi"), telegram.group)
        assert raised.value.chat == telegram.chat.group(2)

    async def test_only_names_and_commands_become_code(self, telegram):
        [post] = await telegram.send(card("😀 @ann /stop /var/log a@b.test 3/5", title="T"))
        spans = [(entity["type"], entity["offset"], entity["length"]) for entity in post.wire["entities"]]
        assert spans == [("bold", 0, 1), ("code", 6, 4), ("code", 11, 5)]

    async def test_find_cannot_say(self, telegram):
        with pytest.raises(Refused):
            await telegram.adapter.find(telegram.dm, card("hi"), key="key", since=0)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"token": "not a token"}, "token"),
        ({"token": "1:key", "webhook_url": "https://bot.invalid/hook"}, "webhook_secret"),
        ({"token": "1:key", "webhook_url": "bot.invalid", "webhook_secret": "secret"}, "webhook_url"),
    ],
)
def test_unusable_settings_are_named(settings, named):
    with pytest.raises(Misconfigured, match=f"telegram.{named}"):
        TelegramAdapter(**settings)


async def test_a_mention_that_telegram_refuses_does_not_cost_the_message(telegram):
    telegram.chat.never_met.add(ann := telegram.chat.person(2))
    [post] = await telegram.send(Card(body=(Text("Ann, look.", mentions=(Mention(ann, "Ann"),)),)), telegram.group)
    assert (post.text, post.notified) == ("Ann, look.", [])
