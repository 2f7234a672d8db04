import json
import logging
import time

import aiohttp
import pytest

from handrail.adapters.errors import Misconfigured, Refused, Unavailable, Uncertain
from handrail.adapters.messages import Attachment, Button, Card, Place, Profile
from handrail.adapters.slack.adapter import SlackAdapter
from tests.adapters.rigs import card

EVENT = {"type": "message", "channel": "C0001", "user": "U0001", "ts": "1.000001", "text": "hello"}
SOCKET_AND_TOKEN_CHECK = 2
"""The adapter's sleepers while its socket is down."""


def hear_event(rig, **fields):
    return rig.hear(rig.chat.inject(rig.chat.event(**EVENT | fields)))


class TestInbound:
    async def test_a_mention_that_comes_twice_is_one_message_and_is_answered_in_its_thread(self, any_slack):
        any_slack.listen()
        first, second = await any_slack.hear(any_slack.chat.say("status", chat=any_slack.group.chat, mention=True))
        assert first == second
        assert (first.place.thread, first.reply_to) == (first.ref, "")

    @pytest.mark.parametrize(
        ("typed", "text"), [("/handrail status R1 & <b>", "status R1 & <b>"), ("/handrail", "help")]
    )
    async def test_a_slash_command(self, any_slack, typed, text):
        any_slack.listen()
        [message] = await any_slack.hear(any_slack.chat.say(typed, chat=any_slack.group.chat))
        assert (message.text, message.place, message.ref, message.addressed) == (text, any_slack.group, "", True)

    async def test_a_slash_command_in_a_dm_with_someone_else_is_answered_in_the_bots_own(self, slack):
        slack.listen()
        [message] = await slack.hear(slack.chat.say("/handrail runs", chat="slack:D9999"))
        assert (message.place, message.private) == (slack.dm, True)

    async def test_a_press_on_a_top_level_card_is_answered_under_it(self, slack):
        slack.listen()
        [post] = await slack.send(card("R1", buttons=(Button("Status", "s"),)), slack.group)
        [press] = await slack.hear(slack.chat.press(post, "Status"))
        assert press.place == Place(slack.group.chat, post.ref)

    @pytest.mark.parametrize(
        ("stored", "typed", "for_others"),
        [
            ("url=<http://x.test/?a=1&amp;b=2>", "url=http://x.test/?a=1&b=2", False),
            ("host=<http://x.test|x.test> <mailto:a@x.test|a@x.test>", "host=x.test a@x.test", False),
            ("url=<https://x.test/long/path|x.test/lo…>", "url=https://x.test/long/path", False),
            ("&amp;lt; &lt;@U0002&gt; &copy;", "&lt; <@U0002> &copy;", False),
            ("so <@UHANDRAIL|handrail>: see <#C0002|ops>", "so see #ops", False),
            ("<!here> <!subteam^S1|@ops> <@U0002>", "@here @ops @U0002", True),
        ],
    )
    async def test_slacks_rewriting_is_undone(self, slack, stored, typed, for_others):
        slack.listen()
        [message] = await hear_event(slack, text=stored)
        assert (message.text, message.for_others) == (typed, for_others)

    async def test_what_no_person_typed_is_acknowledged_and_dropped(self, any_slack):
        any_slack.listen()
        for fields in (
            {"user": any_slack.chat.bot_user},
            {"bot_id": "BOTHER"},
            {"subtype": "message_changed", "message": EVENT},
            {"type": "app_mention", "edited": {"ts": "2.0"}},
            {"subtype": "channel_join"},
            {"type": "reaction_added"},
            {"text": ["unreadable"]},
        ):
            assert await hear_event(any_slack, **fields) == []
        assert len(await hear_event(any_slack, subtype="file_share")) == 1


class TestHttp:
    async def post(self, rig, body, headers):
        async with aiohttp.ClientSession(rig.base_url) as client:
            response = await client.post("/slack/events", data=body, headers=headers)
            return response.status, await response.text()

    async def test_the_url_check_gets_its_challenge(self, slack_http):
        slack_http.listen()
        await slack_http.ready()
        body = json.dumps({"type": "url_verification", "challenge": "abc"})
        status, answer = await self.post(slack_http, body, slack_http.chat.signed_headers(body))
        assert (status, json.loads(answer)) == (200, {"challenge": "abc"})

    async def test_listening_leaves_the_level_of_handrails_log_alone(self, slack_http, caplog):
        caplog.set_level(logging.INFO, "handrail")
        slack_http.listen()
        await slack_http.ready()
        assert logging.getLogger("handrail").level == logging.INFO

    async def test_unsigned_altered_stale_and_garbled_requests_are_refused(self, slack_http):
        slack_http.listen()
        await slack_http.ready()
        sign, body = slack_http.chat.signed_headers, json.dumps(slack_http.chat.event(**EVENT))
        requests = [(body, {}), (body + " ", sign(body)), (body, sign(body, at=time.time() - 400)), ("{", sign("{"))]
        assert [(await self.post(slack_http, *request))[0] for request in requests] == [401, 401, 401, 400]
        assert len(slack_http.inbox.received) == 1


class TestSocket:
    async def test_a_dropped_socket_is_reopened(self, slack):
        slack.listen()
        await slack.ready()
        await slack.chat.drop_socket()
        await slack.ready()
        assert (len(slack.chat.tickets), slack.adapter.problem()) == (2, None)

    async def test_a_refresh_opens_the_new_socket_while_the_old_one_serves(self, slack):
        slack.listen()
        await slack.ready()
        await slack.chat.send_frame("not JSON")
        await slack.chat.send_frame(json.dumps({"type": "disconnect", "reason": "warning"}))
        await slack.chat.until(lambda: len(slack.chat.sockets) == 2)
        await slack.ready()
        await slack.stop()
        assert await slack.chat.until(lambda: not slack.chat.sockets)

    async def test_a_socket_that_stays_dead_is_a_problem_and_its_ticket_is_not_logged(self, slack, caplog):
        caplog.set_level(logging.DEBUG)
        slack.listen()
        await slack.ready()
        slack.chat.refuse_sockets = True
        await slack.chat.drop_socket()
        await slack.pass_time(60, sleepers=SOCKET_AND_TOKEN_CHECK)
        assert "Socket Mode" in slack.adapter.problem()
        assert "fake-ticket" not in caplog.text + slack.adapter.problem()
        slack.chat.refuse_sockets = False
        slack.clock.advance(15)
        await slack.ready()
        assert slack.adapter.problem() is None

    async def test_a_slow_chat_keeps_its_order_and_holds_up_no_other(self, slack):
        store, other_chat_heard = slack.inbox.accept, lambda: len(slack.inbox.received) > 0

        async def accept(message):
            if message.text == "slow":
                await slack.chat.until(other_chat_heard)
            await store(message)

        slack.inbox.accept = accept
        slack.listen()
        for text, person in (("slow", 1), ("after", 1), ("other", 2)):
            await slack.chat.say(text, person)
        assert [(await slack.inbox.next()).text for _ in range(3)] == ["other", "slow", "after"]

    async def test_a_refused_app_token_is_misconfigured(self, slack):
        await slack.build(app_token="xapp-wrong")
        with pytest.raises(Misconfigured, match=r"slack\.app_token.*connections:write"):
            await slack.adapter.listen(slack.inbox.accept)


class TestOutbound:
    async def test_a_reply_threads_in_a_channel_but_not_in_a_dm(self, slack):
        places = (slack.group, Place(slack.group.chat, "2.0"), slack.dm, Place(slack.chat.person(1)))
        posts = [(await slack.send(card("hi"), place, reply_to="1.0"))[0] for place in places]
        assert [post.thread for post in posts] == ["1.0", "2.0", "", ""]

    async def test_a_broadcast_shows_the_channel_the_first_part_of_a_reply_in_a_thread(self, slack):
        thread, long = Place(slack.group.chat, "2.0"), card("word " * 1000, broadcast=True)
        for place in (slack.group, Place(slack.dm.chat, "2.0")):
            assert not any(post.wire.get("reply_broadcast") for post in await slack.send(long, place))
        posts = await slack.send(long, thread, key="shown")
        assert [post.wire.get("reply_broadcast") for post in posts] == [True, None]
        assert await slack.adapter.find(thread, long, key="shown", since=slack.clock.now()) == posts[0].ref

    async def test_a_persons_dm_is_opened_once(self, slack):
        for _ in range(2):
            await slack.send(card("hi"), Place(slack.chat.person(1)))
        assert len(slack.chat.calls_to("conversations.open")) == 1

    @pytest.mark.parametrize(
        ("chat", "reply_to"), [("slack:C0001", ""), ("slack:C0001", "1.0"), ("slack:U0001", "1.0")]
    )
    async def test_an_uncertain_send_is_found_by_a_new_process(self, slack, chat, reply_to):
        place, part, since = Place(chat), card("same text"), slack.clock.now()
        slack.chat.page_size = 1
        await slack.send(part, place, key="earlier", reply_to=reply_to)
        slack.chat.fail("drop")
        with pytest.raises(Uncertain):
            await slack.send(part, place, key="lost", reply_to=reply_to)
        await slack.send(part, place, key="later", reply_to=reply_to)
        await slack.build()
        found = [
            await slack.adapter.find(place, part, key=key, reply_to=reply_to, since=since) for key in ("lost", "no")
        ]
        assert found == [slack.chat.posts[1].ref, None]

    async def test_find_does_not_guess(self, slack):
        async def find(part):
            await slack.adapter.find(slack.dm, part, key="key", since=slack.clock.now())

        with pytest.raises(Refused):
            await find(Card(files=(Attachment("a.txt", b"a"),)))
        slack.chat.fail(500, methods=["conversations.history"])
        with pytest.raises(Unavailable):
            await find(card("hi"))
        slack.chat.refuse_history = True
        with pytest.raises(Refused, match="scopes"):
            await find(card("hi"))

    @pytest.mark.parametrize(
        ("method", "error"), [("files.getUploadURLExternal", Unavailable), ("files.completeUploadExternal", Uncertain)]
    )
    async def test_only_an_uploads_last_step_can_be_uncertain(self, slack, method, error):
        slack.chat.fail("drop", methods=[method])
        with pytest.raises(error):
            await slack.send(Card(files=(Attachment("a.txt", b"a"),)))

    async def test_a_post_waits_for_a_missing_scope_and_a_look_up_joins_its_channel(self, slack):
        slack.chat.answer_once("chat.postMessage", "missing_scope")
        with pytest.raises(Unavailable, match="reinstall"):
            await slack.send(card("hi"))
        slack.chat.stay_out_of(slack.group.chat)
        [part] = slack.adapter.split(card("hi"))
        ref = await slack.adapter.send(slack.group, part, key="key")
        assert not slack.chat.calls_to("conversations.join")
        assert await slack.adapter.find(slack.group, part, key="key", since=0) == ref

    async def test_the_notification_is_escaped_and_fits_even_counted_in_bytes(self, slack):
        text = "<!channel> " + "中" * 3000
        [post] = await slack.send(card(text))
        assert (post.text, post.wire["text"][:16]) == (text, "&lt;!channel&gt;")
        assert len(post.wire["text"].encode()) <= 4000


class TestProfiles:
    async def test_the_display_name_comes_before_the_real_one(self, slack):
        slack.chat.set_profile(1, "<Ann> & co", "Asia/Shanghai", real_name="Ann Lee")
        slack.chat.set_profile(2, " ", real_name="Bo Chen")
        found = [await slack.adapter.profile(slack.chat.person(number)) for number in (1, 2, 3)]
        assert found == [Profile("<Ann> & co", "Asia/Shanghai"), Profile("Bo Chen", "UTC"), None]
        slack.chat.fail(500, methods=["users.info"])
        with pytest.raises(Unavailable):
            await slack.adapter.profile(slack.chat.person(1))

    async def test_without_the_scope_slack_is_seldom_asked_and_it_is_logged_once(self, slack, caplog):
        caplog.set_level(logging.INFO)
        slack.chat.set_profile(1, "Ann")
        slack.chat.scopes = ["chat:write"]
        for _ in range(20):
            assert await slack.adapter.profile(slack.chat.person(1)) is None
            slack.clock.advance(60)
        assert (len(slack.chat.calls_to("users.info")), caplog.text.count("users:read")) == (2, 1)
        slack.chat.scopes.append("users:read")
        assert (await slack.adapter.profile(slack.chat.person(1))).name == "Ann"


@pytest.mark.parametrize(
    ("settings", "named"),
    [({"bot_token": "xoxb-1"}, "signing_secret"), ({"bot_token": "xoxb-“1”", "app_token": "xapp-1"}, "bot_token")],
)
def test_unusable_settings_are_named(settings, named):
    with pytest.raises(Misconfigured, match=f"slack.{named}"):
        SlackAdapter(**settings)
