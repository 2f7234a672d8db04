"""What the adapter asks Slack about a message: who sent it, and what it points at."""

import logging

import pytest

from handrail.adapters.errors import Unavailable
from handrail.adapters.messages import Button, Place, Reference, Upload
from handrail.adapters.slack.references import MOST_REPLIES
from handrail.adapters.slack.senders import MOST_AUTOMATED
from tests.adapters.rigs import card


def hear(rig, **fields):
    event = {"type": "message", "channel": "C0001", "user": "U0001", "ts": rig.chat.new_thread(""), **fields}
    return rig.hear(rig.chat.inject(rig.chat.event(**{"text": "<@UHANDRAIL> hi"} | event)))


def permalink(chat, ts, thread=""):
    return f"https://acme.slack.com/archives/{chat[6:]}/p{ts.replace('.', '')}" + (thread and f"?thread_ts={thread}")


async def test_a_thread_gives_its_first_message_and_latest_earlier_replies_but_not_the_bots(slack):
    fake, group = slack.chat, slack.group.chat
    fake.set_profile(2, "Bo")
    fake.page_size = 5
    first = fake.write(
        group, bot_profile={"name": "Pager"}, user="U0099", text="CPU", files=[{"id": "F1", "name": "a"}]
    )
    for number in range(MOST_REPLIES + 2):
        fake.write(group, user="U0002", thread_ts=first, text=str(number))
    fake.write(group, user="U0002", thread_ts=first, text="joined", subtype="channel_join")
    await slack.send(card("mine"), Place(group, first))
    slack.listen()
    [message] = await slack.hear(fake.say("why?", chat=group, thread=first))
    fake.write(group, user="U0002", thread_ts=first, text="later")
    assert not fake.calls_to("conversations.replies", "users.info")
    assert await slack.adapter.references_of(message) == [
        Reference("CPU", "Pager", (Upload("a", 0, "F1"),)),
        *(Reference(str(number), "Bo") for number in range(2, MOST_REPLIES + 2)),
    ]
    fake.fail(500, methods=["conversations.replies"])
    with pytest.raises(Unavailable):
        await slack.adapter.references_of(message)


async def test_a_link_is_followed_only_where_its_sender_can_read(slack):
    fake = slack.chat
    theirs, closed, anothers = fake.group(2), fake.group(3), fake.dm(2)
    fake.join(theirs, 1)
    thread = fake.write(theirs, user="U0002", text="start")
    links = [permalink(theirs, fake.write(theirs, user="U0002", text="a reply", thread_ts=thread), thread)]
    links += [permalink(chat, fake.write(chat, user="U0002", text="secret")) for chat in (closed, anothers)]
    slack.listen()
    [message] = await slack.hear(fake.say(" ".join(links)))
    read, *unread = await slack.adapter.references_of(message)
    assert read == Reference("a reply", "@U0002")
    assert [each.text.split()[:3] for each in unread] == [["[message", "not", "available]"]] * 2
    assert {call.chat for call in fake.calls_to("conversations.replies")} == {theirs}
    [outsiders] = await hear(slack, text=f"<{links[0]}>", user_team="T0002")
    assert "a reply" not in str(await slack.adapter.references_of(outsiders))


@pytest.mark.parametrize("how", ["mention", "command", "unfurled", "unfurled_above", "not_told"])
async def test_a_link_brings_nothing_from_another_channel_into_one_shared_with_outsiders(slack, how):
    fake, shared, internal = slack.chat, slack.group.chat, slack.chat.group(2)
    fake.shared_chats.add(shared)
    fake.join(internal, 1)
    link, own = (permalink(chat, fake.write(chat, user="U0002", text=f"in {chat}")) for chat in (internal, shared))
    unfurl = [{"is_msg_unfurl": True, "from_url": link, "text": f"in {internal}"}]
    slack.listen()
    if how == "not_told":
        fake.answer_once("conversations.info", "missing_scope")
    if how == "unfurled":
        event = {"channel": "C0001", "user": "U0001", "team": "T0001", "ts": fake.new_thread(""), "attachments": unfurl}
        payload = fake.event(type="app_mention", text=f"<@UHANDRAIL> <{link}> <{own}>", **event)
        said = fake.inject(payload | {"is_ext_shared_channel": True})
    elif how == "unfurled_above":
        thread = fake.write(shared, user="U0002", text=f"see <{link}>", attachments=unfurl)
        said = fake.say(own, chat=shared, mention=True, thread=thread)
    else:
        said = fake.say("/handrail " * (how == "command") + f"{link} {own}", chat=shared, mention=how != "command")
    message, *_ = await slack.hear(said)
    given = str([message, *await slack.adapter.references_of(message)])
    assert f"in {shared}" in given and f"in {internal}" not in given


async def test_a_link_brings_nothing_private_into_a_shared_chat(slack):
    fake = slack.chat
    public, private = fake.group(2), "slack:G0003"
    chats = {public: "public", private: "private", fake.dm(1): "direct"}
    for chat in (public, private):
        fake.join(chat, 1)
    links = " ".join(permalink(chat, fake.write(chat, user="U0001", text=text)) for chat, text in chats.items())
    slack.listen()
    brought = {fake.dm(1): {*chats.values()}, fake.group(1): {"public"}, private: {"public", "private"}}
    for where, expected in brought.items():
        message, *_ = await slack.hear(fake.say(links, chat=where, mention=True))
        assert {each.text for each in await slack.adapter.references_of(message)} & {*chats.values()} == expected


async def test_on_grid_only_those_whom_slack_places_in_the_organisation_are_not_outsiders(slack, caplog):
    fake = slack.chat
    fake.enterprise = "E0001"
    fake.set_profile(2, "Sister", team_id="T0002", enterprise_user={"enterprise_id": "E0001"})
    fake.set_profile(3, "Guest", team_id="T0003")
    visits = []
    slack.adapter.report_visits(visits.append)
    slack.listen()
    [post] = await slack.send(card("R1", buttons=(Button("Approve", "a"),)), slack.group)
    for person, is_outsider in ((1, False), (2, False), (3, True), (4, True)):
        user, team = f"U000{person}", f"T000{person}"
        press = fake._press(post, "a", person) | {"user": {"id": user, "team_id": team}}
        heard = await hear(slack, user=user, user_team=team) + await slack.hear(fake.inject(press))
        await slack.hear(fake.inject(fake.event(type="app_home_opened", tab="home", user=user) | {"team_id": team}))
        assert [each.outsider for each in [*heard, visits.pop()]] == [is_outsider] * 3
    asked = [call.arguments["user"] for call in fake.calls_to("users.info")]
    assert [asked.count(user) for user in ("U0001", "U0002", "U0003")] == [0, 1, 1]
    assert "Took slack:U0004 for an outsider" in caplog.text


async def test_an_apps_own_message_is_dropped_and_one_that_answers_for_a_person_cannot_go_on_for_ever(slack):
    slack.chat.set_profile(1, "Ann")
    slack.chat.set_profile(2, "Other bot", is_bot=True)
    slack.listen()
    assert await hear(slack, user="U0002", bot_id="B0002") == []
    heard = [each.kind for _ in range(MOST_AUTOMATED + 1) for each in await hear(slack, bot_id="B0003")]
    assert heard == ["automated"] * MOST_AUTOMATED
    slack.clock.advance(600)
    assert await hear(slack, bot_id="B0003")


async def test_what_slack_says_of_the_app_and_what_cannot_be_read_is_acknowledged_and_logged(any_slack, caplog):
    caplog.set_level(logging.INFO)
    fake = any_slack.chat
    any_slack.listen()
    for payload, logged in (
        ({"type": "app_rate_limited", "minute_rate_limited": 1}, "Remove the bot from busy channels"),
        (fake.event(type="app_uninstalled"), "Install the app"),
        (fake.event(type="tokens_revoked", tokens={"bot": [fake.bot_user]}), "revoked the bot's token"),
        (fake.event(type="not_invented_yet"), "not_invented_yet"),
        (fake.event(type="message", channel="D0001", user="U\0", ts="1.0", text="hi"), "could not be read"),
        (fake.event(type="message", channel="D0001", user="U0001", ts="nan", text="hi"), "could not be read"),
    ):
        caplog.clear()
        assert (await any_slack.hear(fake.inject(payload)), logged in caplog.text) == ([], True)
