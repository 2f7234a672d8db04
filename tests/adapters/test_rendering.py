"""Mentions, times and buttons, as each platform is sent them."""

import pytest

from handrail.adapters.messages import Attachment, Button, Card, LocalTime, Mention, Profile, Text
from handrail.adapters.shared.spans import spans_of
from handrail.adapters.shared.splitting import split_card, utf16_length
from handrail.adapters.slack import rendering as slack
from handrail.adapters.telegram import rendering as telegram
from handrail.adapters.terminal import rendering as terminal
from tests.support.fakes import slack_blocks, telegram_text

NAMES = ["<!channel>", "<@U9>", "@everyone", "Ann @everyone", "/stop", "*x*", "https://a.test/@b", "R1", "a", "😀"]
NOON = 1_800_014_400


def entities_of(card):
    text, entities = telegram.text_and_entities(card)
    units = text.encode("utf-16-le")
    return [(each.type, units[2 * each.offset :][: 2 * each.length].decode("utf-16-le")) for each in entities]


def telegram_pings(card):
    text, entities = telegram.text_and_entities(card)
    return telegram_text.read_message({"text": text, "entities": [entity.to_dict() for entity in entities]})[2]


def naming(name, *people):
    """A card that names each of these people alike, after words that their name may match."""
    opening = "R1 waits for "
    mentions = tuple(Mention(person, name, len(opening) + n * len(f"{name}, ")) for n, person in enumerate(people))
    return Card("R1 · a", (Text(opening + ", ".join([name] * len(people)), mentions=mentions),))


@pytest.mark.parametrize("name", NAMES)
def test_no_name_moves_or_adds_a_mention_on_slack(name):
    card = naming(name, "telegram:1", "slack:U1", "slack:U2")
    text, _, pings = slack_blocks.read_message({"text": slack.notification(card), "blocks": slack.blocks(card)})
    assert text == f"R1 · a\n\nR1 waits for {name}, @U1, @U2"
    assert pings == ["<@U1>", "<@U2>", "slack:U1", "slack:U2"]
    assert slack.notification(card).endswith(", <@U1>, <@U2>")


@pytest.mark.parametrize("name", NAMES)
def test_no_name_moves_or_adds_a_mention_on_telegram(name):
    card = naming(name, "slack:U1", "telegram:1", "telegram:2")
    text, entities = telegram.text_and_entities(card)
    assert text == f"R1 · a\n\nR1 waits for {name}, {name}, {name}"
    assert telegram_pings(card) == ["telegram:1", "telegram:2"]
    starts = [utf16_length(f"R1 · a\n\nR1 waits for {f'{name}, ' * n}") for n in (1, 2)]
    assert [entity.offset for entity in entities if entity.user] == starts


def test_names_that_use_up_telegrams_entities_are_still_inert_and_notified():
    people = [f"telegram:{number}" for number in range(1, 41)]
    assert telegram_pings(naming("x @ann /go @bob", *people)) == people


def test_a_label_whose_start_is_missing_or_wrong_is_searched_for_in_order():
    ann, other, time = Mention("slack:U1", "noon"), Mention("slack:U2", "noon", 99), LocalTime(NOON, "noon", 0)
    spans = spans_of(Text("noon: noon, noon", mentions=(ann, other), times=(time,)))
    assert [span.mark for span in spans] == [time, None, ann, None, other]


def test_times_are_the_readers_own_where_the_platform_knows_them():
    times = (LocalTime(NOON, "12:00"), LocalTime(NOON + 86_400.5, "12:00"), LocalTime(1e18, "never"))
    card = Card(body=(Text("😀 12:00, 12:00 or never", times=times),))
    elements = slack.blocks(card)[0]["elements"][0]["elements"]
    assert [(each["timestamp"], each["fallback"]) for each in elements if each["type"] == "date"] == [
        (NOON, "12:00"),
        (NOON + 86_400, "12:00"),
    ]
    assert entities_of(card) == [("date_time", "12:00")] * 2
    assert [each.to_dict()["unix_time"] for each in telegram.text_and_entities(card)[1]] == [NOON, NOON + 86_400]
    assert terminal.render(card).plain == slack.notification(card) == "😀 12:00, 12:00 or never"


def test_buttons_have_each_platforms_colours():
    card = Card(buttons=(Button("Yes", "y", "positive"), Button("No", "n", "danger"), Button("More", "m")))
    assert [each.get("style") for each in slack.blocks(card)[0]["elements"]] == ["primary", "danger", None]
    assert [each.style for each in telegram.keyboard(card).inline_keyboard[0]] == ["success", "danger", None]
    assert [span.style for span in terminal.render(card).spans] == ["green", "red", "cyan"]


def test_a_cut_leaves_each_mention_whole_and_in_one_part():
    people = [f"slack:U{number}" for number in range(60)]
    parts = split_card(naming("Ann B. Lee", *people), limit=300, measure=utf16_length)
    marked = [span for part in parts for text in part.body for span in spans_of(text) if span.mark]
    assert len(parts) > 5
    assert [(span.text, span.mark.person) for span in marked] == [("Ann B. Lee", person) for person in people]


@pytest.mark.parametrize(("buttons", "announced"), [((), 0), ((Button("Go", "go"),), 1)])
def test_every_part_is_silent_and_one_is_broadcast(buttons, announced):
    card = Card("", (Text("word " * 1000),), buttons, (Attachment("a.txt", b"a"),), silent=True, broadcast=True)
    assert [(part.silent, part.broadcast) for part in slack.split(card)] == [(True, n == announced) for n in range(3)]


async def test_telegram_names_people_and_posts_silently(telegram):
    fake, ann = telegram.chat, telegram.chat.person(1)
    fake.set_profile(1, "Ann Lee")
    fake.never_met.add(fake.person(2))
    telegram.listen()
    [quiet] = await telegram.send(Card("Working", buttons=(Button("Stop", "stop"),), silent=True))
    [loud] = await telegram.send(Card("Done"))
    assert [post.wire.get("disable_notification") for post in (quiet, loud)] == ["true", None]
    heard = await telegram.hear(fake.say("hi")) + await telegram.hear(fake.press(quiet, "Stop"))
    assert [each.name for each in heard] == ["Ann Lee"] * 2
    profiles = [await telegram.adapter.profile(each) for each in (ann, fake.person(2), fake.group(1))]
    assert profiles == [Profile("Ann Lee"), None, None]


async def test_one_person_whom_telegram_will_not_mention_does_not_cost_the_others_theirs(telegram):
    ann, bob = telegram.chat.person(1), telegram.chat.person(2)
    telegram.chat.never_met.add(bob)
    [post] = await telegram.send(naming("Lee", bob, ann), telegram.group)
    await telegram.adapter.edit(telegram.group, post.ref, naming("Kim", bob, ann))
    assert (post.notified, post.text) == ([ann], "R1 · a\n\nR1 waits for Kim, Kim")
