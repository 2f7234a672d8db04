"""What every adapter promises. `rig` is each adapter; `network` and `platform` are those with a platform to fail."""

import asyncio
import logging
import traceback
from dataclasses import replace

import aiohttp
import pytest

from handrail.adapters.adapter import OpensForms
from handrail.adapters.errors import (
    ChatGone,
    MessageGone,
    Misconfigured,
    PlatformError,
    Refused,
    Throttled,
    Unavailable,
    Uncertain,
)
from handrail.adapters.messages import (
    Attachment,
    Button,
    Card,
    Choice,
    Field,
    Form,
    Mention,
    Message,
    Place,
    Press,
    Submission,
    Text,
)
from tests.adapters.rigs import card

ROUNDING = 1e-5
"""A Unix time is exact to a quarter of a microsecond, so a sum of intervals may be a little off."""
TABLE = "| item | cost |\n|------|------|\n| <b>  | *5*  |"
LOUD = (
    "<!channel> @here @everyone <@U0002> @person2 /stop *bold* _it_ `x` :smile: &amp; <b>b</b> "
    "<https://example.test|click> [click](https://example.test) https://example.test/a?b=1&c=2"
)

LACKS = {"slack": set(), "telegram": {"forms"}, "terminal": {"forms", "mentions"}}
"""What each platform does without. Its adapter is then held to the fallback."""


def lacks(rig, feature):
    return feature in LACKS[rig.adapter.platform]


def squeezed(text):
    return "".join(text.split())


def assert_no_secret(fake, text):
    assert [secret for secret in fake.secrets if secret in text] == []


def whole_story(error):
    """An error with all that is chained to it, even where `from None` hides that."""
    hidden = whole_story(error.__context__) if error.__context__ else ""
    return "".join(traceback.format_exception(error)) + repr(vars(error)) + hidden


class TestEveryAdapter:
    async def test_a_private_message_arrives_as_typed(self, rig):
        rig.listen()
        typed = "run fetch url=http://x.test/?a=1&b=2 note='a < b & c' 现在到哪了 😀"
        await rig.chat.say(typed)
        message = await rig.inbox.next()
        assert isinstance(message, Message)
        assert (message.text, message.sender, message.place) == (typed, rig.chat.person(1), rig.dm)
        assert (message.private, message.addressed, message.for_others) == (True, True, False)
        assert message.place.platform == rig.adapter.platform

    async def test_messages_keep_their_order_and_have_their_own_ids(self, rig):
        rig.listen()
        texts = [f"message {number // 2}" for number in range(12)]
        for text in texts:
            await rig.chat.say(text)
        messages = [await rig.inbox.next() for _ in texts]
        assert [message.text for message in messages] == texts
        assert len({message.id for message in messages}) == len(texts)

    async def test_a_card_is_posted_and_edited(self, rig):
        [post] = await rig.send(card("step 1", title="R1", buttons=(Button("Stop", "stop R1"),)))
        assert (post.text.split(), post.buttons) == (["R1", "step", "1"], ["Stop"])
        for _ in range(2):
            await rig.adapter.edit(rig.dm, post.ref, card("done", title="R1"))
        assert (post.text.split(), post.buttons) == (["R1", "done"], [])

    async def test_each_press_arrives_with_its_data(self, rig):
        rig.listen()
        [post] = await rig.send(card("Pay?", buttons=(Button("Yes", "批" * 21), Button("No", "no"))))
        await rig.chat.press(post, "Yes")
        await rig.chat.press(post, "Yes")
        first, second = await rig.inbox.next(), await rig.inbox.next()
        assert isinstance(first, Press)
        assert (first.data, first.ref, first.place, first.sender) == ("批" * 21, post.ref, rig.dm, rig.chat.person(1))
        assert first.id != second.id

    async def test_a_press_opens_a_form_unless_the_platform_lacks_them(self, rig):
        rig.listen()
        [post] = await rig.send(card("Tasks", buttons=(Button("Refund", "offer"),)))
        await rig.chat.press(post, "Refund")
        press = await rig.inbox.next()
        assert isinstance(rig.adapter, OpensForms) == bool(press.trigger) == (not lacks(rig, "forms"))
        if not lacks(rig, "forms"):
            fields = (
                Field(name="why", label="Reason"),
                Field(name="how", label="Paid by", kind="choice", choices=(Choice("Card", "0"),)),
            )
            form = Form(title="Refund", fields=fields, submit_label="Start", cancel_label="Cancel", data="form 1")
            await rig.adapter.open_form(press, form)
            await rig.chat.submit(rig.chat.open_modal(), {"Reason": LOUD, "Paid by": "Card"})
            filled = await rig.inbox.next()
            assert isinstance(filled, Submission)
            assert (filled.data, filled.values) == ("form 1", {"why": LOUD, "how": "0"})
            assert (filled.sender, filled.place, filled.ref) == (press.sender, press.place, press.ref)

    async def test_a_field_can_always_be_asked_for_and_answered_in_typed_words(self, rig):
        rig.listen()
        [question] = await rig.send(card("Paid by?", buttons=(Button("Card", "0"), Button("Cash", "1"))))
        await rig.chat.say("Cash")
        typed = await rig.inbox.next()
        assert (question.buttons, typed.text, typed.place, typed.trigger) == (["Card", "Cash"], "Cash", rig.dm, "")

    async def test_a_mention_notifies_unless_the_platform_lacks_them_and_then_shows_the_name(self, rig):
        ann = rig.chat.person(2)
        [post] = await rig.send(Card(body=(Text("Ann, please look.", mentions=(Mention(ann, "Ann"),)),)))
        if lacks(rig, "mentions"):
            assert (post.text, post.pings) == ("Ann, please look.", [])
        else:
            assert post.notified == [ann] and post.text.endswith(", please look.")

    async def test_12000_awkward_characters_arrive_whole_and_in_order(self, rig):
        prose = ("进度 <ok> & 😀 fine\n" * 500)[:7000]
        code = ("if(a<b&&c>d){😀}" * 400)[:5000]
        posts = await rig.send(Card("Result", (Text(prose), Text(code, monospace=True)), (Button("More", "more"),)))
        assert squeezed("".join(post.text for post in posts)) == squeezed("Result" + prose + code)
        assert [post.buttons for post in posts] == [[]] * (len(posts) - 1) + [["More"]]

    async def test_a_table_a_link_and_a_mention_stay_literal_posted_and_edited(self, rig):
        result = Card(LOUD, (Text(TABLE, monospace=True), Text(LOUD)))
        [post] = await rig.send(result)
        await rig.adapter.edit(rig.dm, post.ref, replace(result, body=(*result.body, Text("edited"))))
        assert [(TABLE in version, version.count(LOUD)) for version in post.versions] == [(True, 2)] * 2
        assert (post.pings, post.previews) == ([], False)

    async def test_nuls_and_lone_surrogates_do_not_fail_a_send(self, rig):
        broken = "a\0b\ud83dc"
        posts = await rig.send(
            card(broken, title=broken, buttons=(Button(broken, "x"),), files=(Attachment(broken, b"1"),))
        )
        assert "".join(filter(str.isalpha, posts[0].text)) == "abcabc"

    async def test_files_follow_the_text(self, rig):
        files = (Attachment("history.txt", b"one\ntwo"), Attachment("图.bin", bytes(range(256))))
        posts = await rig.send(card("Here", files=files))
        assert [post.files for post in posts] == [{}, {"history.txt": b"one\ntwo"}, {"图.bin": bytes(range(256))}]


class TestReceiving:
    async def test_nothing_is_acknowledged_before_it_is_stored(self, network):
        network.inbox.open.clear()
        network.listen()
        said = await network.chat.say("hello")
        await network.inbox.entered.wait()
        await network.send(card("a round trip, in which an early acknowledgement would have arrived"))
        assert not said.acknowledged
        network.inbox.open.set()
        await network.chat.acknowledged(said)
        assert network.inbox.received[0].ref == said.ref

    async def test_a_message_that_could_not_be_stored_comes_again(self, network):
        network.chat.ack_deadline = 0.05
        network.inbox.failures = 1
        network.listen()
        heard = await network.hear(network.chat.say("hello"))
        assert (heard[0].text, network.inbox.failures) == ("hello", 0)

    async def test_a_message_cut_off_by_a_restart_reaches_the_next_process(self, network):
        network.inbox.open.clear()
        network.listen()
        said = await network.chat.say("hello")
        await network.inbox.entered.wait()
        await asyncio.wait_for(network.build(), 5)
        assert not said.acknowledged
        network.inbox.open.set()
        network.listen()
        assert (await network.inbox.next()).text == "hello"

    async def test_a_redelivery_is_the_same_message(self, network):
        network.listen()
        [post] = await network.send(card("Pay?", buttons=(Button("Yes", "yes"),)))
        for said in (await network.chat.say("hello"), await network.chat.press(post, "Yes")):
            await network.chat.acknowledged(said)
            await network.chat.redeliver(said)
            await network.chat.acknowledged(said)
        assert (len(network.inbox.received), len(set(network.inbox.received))) == (4, 2)

    async def test_in_a_group_it_says_who_a_message_is_for(self, network):
        network.listen()
        fake, group = network.chat, network.group.chat

        async def reading(text, **options):
            [message] = set(await network.hear(fake.say(text, chat=group, **options)))
            assert (message.place.chat, message.private) == (group, False)
            return message.text, message.addressed, message.for_others

        assert await reading("lunch?") == ("lunch?", False, False)
        assert await reading("status", mention=True) == ("status", True, False)
        assert await reading(f"{fake.handle(2)} status?") == (f"{fake.handle(2)} status?", False, True)

    async def test_a_thread_is_kept_in_both_directions(self, network):
        network.listen()
        fake = network.chat
        place = Place(network.group.chat, fake.new_thread(network.group.chat))
        [message] = await network.hear(fake.say("hello", chat=place.chat, thread=place.thread))
        answer = card("hi", buttons=(Button("Go", "go"),), files=(Attachment("a.txt", b"a"),))
        posts = await network.send(answer, message.place, reply_to=message.ref)
        [press] = await network.hear(fake.press(posts[0], "Go", person=2))
        assert [Place(post.chat, post.thread) for post in posts] == [place, place]
        assert (message.place, press.place, press.sender, press.private) == (place, place, fake.person(2), False)

    async def test_a_reply_names_the_card_it_is_under(self, network):
        network.listen()
        [post] = await network.send(card("R1"), network.group)
        [message] = await network.hear(network.chat.say("any news?", reply_to=post))
        assert message.reply_to == post.ref

    async def test_incoming_text_is_safe_to_store(self, platform):
        platform.listen()
        [message] = await platform.hear(platform.chat.say("a\0b\ud83d"))
        assert message.text == "a\ufffdb\ufffd"

    async def test_routes_answer_503_unless_listening(self, network):
        async def statuses():
            async with aiohttp.ClientSession(network.base_url) as client:
                return [(await client.post(route.path)).status for route in network.adapter.routes()]

        expected = [503] if network.base_url else []
        assert await statuses() == expected
        network.listen()
        await network.ready()
        network.listener.cancel()
        await asyncio.wait([network.listener])
        assert await statuses() == expected


class TestHealth:
    async def test_a_platform_that_is_down_at_start_up_is_waited_for(self, network):
        await network.chat.go_down()
        network.listen()
        await network.pass_time(59)
        assert network.adapter.problem() is None
        await network.pass_time(1)
        assert "api_url" in network.adapter.problem()
        await network.chat.come_up()
        await network.clock.skip()
        await network.ready()
        assert network.adapter.problem() is None

    async def test_throttling_at_start_up_is_waited_out(self, platform):
        platform.chat.fail(429, methods="all", retry_after=40)
        platform.listen()
        await platform.clock.skip()
        await platform.ready()
        assert platform.chat.calls[1].at - platform.chat.calls[0].at == 40

    async def test_a_token_refused_at_start_up_is_misconfigured(self, network):
        network.chat.revoke_token()
        with pytest.raises(Misconfigured, match=r"slack\.bot_token.*OAuth|telegram\.token.*BotFather") as raised:
            await network.adapter.listen(network.inbox.accept)
        assert_no_secret(network.chat, whole_story(raised.value))

    async def test_a_token_revoked_later_becomes_a_problem(self, network):
        network.listen()
        await network.ready()
        network.chat.revoke_token()
        await network.pass_time(95)
        assert "token" in network.adapter.problem()
        assert not network.listener.done()

    async def test_a_quiet_day_is_no_problem(self, network):
        network.listen()
        await network.ready()
        network.clock.advance(86_400)
        assert network.adapter.problem() is None
        await network.ready()
        assert network.adapter.problem() is None

    async def test_no_secret_is_logged(self, network, caplog):
        caplog.set_level(logging.DEBUG)
        await network.build()
        network.listen()
        await network.ready()
        await network.send(card("hi", files=(Attachment("a.txt", b"a"),)))
        network.chat.fail("drop")
        with pytest.raises(Uncertain):
            await network.send(card("lost"))
        await network.stop()
        assert {"slack_sdk", "httpx"} & {record.name.partition(".")[0] for record in caplog.records}
        assert_no_secret(network.chat, caplog.text)


class TestSending:
    @pytest.mark.parametrize(
        ("how", "error", "posted"),
        [(429, Throttled, 0), (503, Unavailable, 0), (500, Uncertain, 0), (502, Uncertain, 0), ("drop", Uncertain, 1)],
    )
    async def test_a_failure_says_what_to_do_and_is_not_resent(self, platform, how, error, posted):
        await platform.send(card("opens the connection"))
        platform.chat.fail(how, retry_after=7)
        with pytest.raises(error) as raised:
            await platform.send(card("hi"))
        assert (len(platform.chat.calls_to()), len(platform.chat.posts)) == (2, 1 + posted)
        assert getattr(raised.value, "retry_after", 7) == 7
        assert_no_secret(platform.chat, whole_story(raised.value))

    async def test_a_refused_connection_or_token_is_unavailable(self, platform):
        platform.chat.revoke_token()
        with pytest.raises(Unavailable, match="token"):
            await platform.send(card("hi"))
        await platform.build()
        await platform.chat.go_down()
        with pytest.raises(Unavailable, match="cannot be reached") as raised:
            await platform.send(card("hi"))
        assert_no_secret(platform.chat, whole_story(raised.value))

    async def test_a_hanging_send_can_be_cancelled_and_closed(self, platform):
        platform.chat.fail("hang")
        sending = asyncio.create_task(platform.send(card("hi")))
        await platform.chat.post_with("hi")
        sending.cancel()
        await asyncio.wait_for(asyncio.gather(sending, platform.adapter.close(), return_exceptions=True), 2)
        assert sending.cancelled()

    async def test_a_chat_can_go_and_come_back(self, platform):
        platform.chat.remove_chat(platform.group.chat)
        with pytest.raises(ChatGone):
            await platform.send(card("hi"), platform.group)
        platform.chat.restore_chat(platform.group.chat)
        assert len(await platform.send(card("hi"), platform.group)) == 1

    async def test_a_deleted_message_cannot_be_edited(self, platform):
        [post] = await platform.send(card("hi"))
        platform.chat.delete(post)
        with pytest.raises(MessageGone):
            await platform.adapter.edit(platform.dm, post.ref, card("again"))

    async def test_what_can_never_be_sent_is_refused(self, platform):
        with pytest.raises(Refused):
            await platform.send(Card(files=(Attachment("empty.txt", b""),)))

    async def test_only_this_platforms_people_among_the_mentions_are_notified(self, platform):
        ann, bob = platform.chat.person(2), platform.chat.person(3)
        mentions = (Mention(ann, "Ann 😀"), Mention("pigeon:7", "Cy"), Mention(bob, "<Bob>"))
        text = Text(f"Ann 😀, Cy, <Bob>: look. {LOUD}", mentions=mentions)
        [post] = await platform.send(Card("Ann 😀", (text,)), platform.group)
        assert post.notified == [ann, bob] and ", Cy, " in post.text and post.text.endswith(f": look. {LOUD}")

    async def test_a_persons_id_is_their_dm(self, platform):
        person = Place(platform.chat.person(3))
        [post] = await platform.send(card("one"), person)
        await platform.adapter.edit(person, post.ref, card("two"))
        assert (post.chat, post.versions) == (platform.chat.dm(3), ["one", "two"])

    @pytest.mark.parametrize("filler", ["&", "😀", "@name /go "])
    async def test_a_full_part_can_be_labelled_and_edited_in(self, platform, filler):
        [post] = await platform.send(card("first"))
        for part in platform.adapter.split(card(filler * (5000 // len(filler)), title="Title")):
            labelled = replace(part, body=(*part.body, Text((filler * 100)[:100])))
            await platform.adapter.edit(platform.dm, post.ref, labelled)
            assert squeezed(post.text) == squeezed(part.title + "".join(text.text for text in labelled.body))
        assert post.pings == []

    async def test_a_file_can_be_labelled(self, platform):
        [part] = platform.adapter.split(Card(files=(Attachment("a.txt", b"a"),)))
        await platform.adapter.send(platform.dm, replace(part, body=(Text("again @here"),)), key="key")
        [post] = platform.chat.posts
        assert (post.text, post.files, post.pings) == ("again @here", {"a.txt": b"a"}, [])

    async def test_odd_cards_are_still_valid(self, platform):
        buttons = tuple(Button(f"{number} " + "😀" * 80, str(number)) for number in range(30))
        many = [f"@name{number} @other{number} /go{number}" for number in range(130)]
        for odd in (Card(), card(" ", ""), Card(buttons=buttons), card(*many), Card("title " * 1000)):
            posts = await platform.send(odd)
            expected = squeezed(odd.title + "".join(text.text for text in odd.body))
            assert squeezed("".join(post.text for post in posts)).strip("…") == expected
            assert len(posts[-1].buttons) == len(odd.buttons)
            assert not any(post.pings for post in posts)

    @pytest.mark.parametrize(("chats", "editing"), [(1, False), (1, True), (40, False)])
    async def test_a_caller_that_keeps_to_the_rates_is_never_throttled(self, platform, chats, editing):
        fake, clock, adapter = platform.chat, platform.clock, platform.adapter
        [post] = await platform.send(card("first"), platform.group)
        fake.rate_limits = True
        full_at = {}
        for number in range(60):
            place = Place(fake.group(1 + number % chats))
            rates = adapter.rates(place, editing=editing)
            waits = [full_at.get(rate.key, 0) - (rate.burst - 1) * rate.interval - clock.now() for rate in rates]
            assert number >= 5 or max(waits) < ROUNDING, "a short conversation is not slowed"
            clock.advance(max(0, *waits))
            full_at |= {rate.key: max(full_at.get(rate.key, 0), clock.now()) + rate.interval for rate in rates}
            part = card(str(number))
            await (adapter.edit(place, post.ref, part) if editing else adapter.send(place, part, key="key"))
        assert {call.outcome for call in fake.calls_to()} == {"ok"}

    async def test_a_caller_that_ignores_the_rates_is_throttled(self, platform):
        platform.chat.rate_limits = True
        with pytest.raises(PlatformError) as raised:
            await platform.send(card("flood " * 10_000))
        assert isinstance(raised.value, Throttled)
