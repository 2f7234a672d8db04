"""What the adapter makes of each shape that the Bot API documents for a message."""

from itertools import pairwise

import pytest
from telegram import Update, User

from handrail.adapters.messages import Reference, Upload
from handrail.adapters.telegram import inbound
from tests.support.fakes.platform import utf16_length
from tests.support.fakes.telegram import FakeTelegram
from tests.support.fakes.telegram_clients import cut
from tests.support.fakes.telegram_text import find_entities

ME = User.de_json(FakeTelegram.bot)
ANN, BOB = ({"id": number, "is_bot": False, "first_name": name} for number, name in enumerate(["Ann", "Bob"], 1))
GROUP, PRIVATE = {"id": -5, "type": "supergroup"}, {"id": 1, "type": "private"}
CHANNEL = {"id": -9, "type": "channel", "title": "Alerts", "username": "alerts"}
FROM_CHANNEL = {"type": "channel", "date": 1, "chat": CHANNEL, "message_id": 3}
FILE = {"file_id": "f", "file_unique_id": "u"}
POINT = {"latitude": 1.5, "longitude": 2.5}
GRAPH = "https://graphs.test/7"


def message(**fields):
    return {"message_id": 10, "date": 1000, "from": ANN, "chat": PRIVATE} | fields


def parse(update="message", **fields):
    return inbound.parse(Update.de_json({"update_id": 1, update: message(**fields)}), ME)


def marked(text, *marks):
    """Each mark is an entity's type and the words that it covers. A link goes to GRAPH."""
    spans = [(kind, utf16_length(text[: text.index(words)]), utf16_length(words)) for kind, words in marks]
    entities = [{"type": kind, "offset": offset, "length": length, "url": GRAPH} for kind, offset, length in spans]
    return {"text": text, "entities": find_entities(text) + entities}


@pytest.mark.parametrize(
    ("sent", "text"),
    [
        (marked("😀 see this graph", ("text_link", "this graph"), ("bold", "graph")), f"😀 see this graph ({GRAPH})"),
        (marked("run get url=graphs.test/7", ("text_link", "graphs.test/7")), f"run get url={GRAPH}"),
        (marked("run get url=this one", ("text_link", "this one")), f"run get url={GRAPH}"),
        ({"text": "stop R1", "forward_date": 1, "forward_sender_name": "Bob"}, "> stop R1"),
        (marked("approve", ("strikethrough", "approve")), "> ~~approve~~"),
        (marked("run refund 40 50", ("strikethrough", "40")), "run refund 50\n> ~~40~~"),
        (marked("run echo text=a —b", ("code", "a —b")), "run echo text=`a —b`"),
        (marked("stop R1", ("pre", "stop R1")), "stop R1"),
        (marked("answer 👍 hunter2", ("custom_emoji", "👍"), ("spoiler", "hunter2")), "answer 👍 hunter2"),
        (marked("open src/init.py now", ("italic", "init"), ("italic", "now")), "open src/__init__.py now"),
        (marked("run ls flags=—all — or—not"), "run ls flags=--all — or—not"),
        (marked("@handrail_bot /status@handrail_bot R1"), "/status R1"),
        (marked("@handrail_bot"), ""),
        (
            marked("see\n@handrail_bot a graph\nwhy?", ("blockquote", "@handrail_bot a graph"), ("text_link", "graph")),
            f"see\n> @handrail_bot a graph ({GRAPH})\nwhy?",
        ),
        (
            marked("Disk full", ("text_link", "Disk"))
            | {"forward_origin": FROM_CHANNEL, "reply_markup": {"inline_keyboard": [[{"text": "Open", "url": GRAPH}]]}},
            f"> Disk ({GRAPH}) full\n> Open ({GRAPH})",
        ),
    ],
)
def test_a_text_is_what_was_typed_or_meant(sent, text):
    assert (parse(**sent).text, parse(**sent).kind) == (text, "typed")


@pytest.mark.parametrize(
    ("fields", "references"),
    [
        ({"reply_to_message": message(text="Disk full") | {"from": BOB}}, [Reference("Disk full", "Bob")]),
        (
            {"reply_to_message": message(text="Disk full"), "quote": {"text": "full", "position": 5}},
            [Reference("full", "Ann")],
        ),
        (
            {
                "reply_to_message": message(
                    caption="Log", document=FILE | {"file_name": "a.log"}, forward_origin=FROM_CHANNEL
                )
            },
            [Reference("Log", "Alerts", (Upload("a.log", 0, "f"),))],
        ),
        ({"reply_to_message": message(location=POINT, sender_chat=CHANNEL)}, [Reference("📍 1.5, 2.5", "Alerts")]),
        (
            {
                "external_reply": {
                    "origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Eve"},
                    "document": FILE,
                },
                "quote": {"text": "approve", "position": 0},
            },
            [Reference("approve", "Eve", (Upload("document", 0, "f"),))],
        ),
        ({"reply_to_story": {"chat": CHANNEL, "id": 4}}, [Reference("🎞️ https://t.me/alerts/s/4", "Alerts")]),
        ({"reply_to_message": message(text="R1") | {"from": FakeTelegram.bot}}, []),
        ({"reply_to_message": message(new_chat_title="New")}, []),
    ],
)
def test_what_a_message_replies_to_is_carried_apart_from_its_text(fields, references):
    heard = parse(text="why?", **fields)
    assert (heard.text, list(heard.references)) == ("why?", references)


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"location": POINT | {"live_period": 60}}, "📍 1.5, 2.5"),
        ({"venue": {"location": POINT, "title": "Depot", "address": "Quay"}}, "📍 Depot, Quay: 1.5, 2.5"),
        ({"contact": {"first_name": "Bob", "phone_number": "555"}}, "👤 Bob 555"),
        ({"dice": {"emoji": "🎲", "value": 3}}, "🎲"),
        ({"story": {"chat": GROUP, "id": 4}}, "🎞️"),
        ({"game": {"title": "Go", "description": "Stones", "photo": []}}, "🎮 Go\n> Stones"),
        ({"checklist": {"title": "Today", "tasks": [{"id": 1, "text": "stop"}]}}, "📋 Today\n> ☐ stop"),
        ({"paid_media": {"star_count": 5, "paid_media": []}, "caption": "stop"}, "🖼️ ⭐ 5\n> stop"),
        (
            {
                "invoice": {
                    "title": "Mug",
                    "description": "Red",
                    "start_parameter": "",
                    "currency": "EUR",
                    "total_amount": 1,
                }
            },
            "🧾 Mug\n> Red",
        ),
        ({"giveaway": {"chats": [], "winners_selection_date": 1, "winner_count": 1}}, "🎁"),
        ({"hologram": {"id": 1}}, "❔"),
    ],
)
def test_other_content_is_described(fields, text):
    heard = parse(**fields)
    assert (heard.text, heard.kind, heard.addressed) == (f"> {text}", "described", True)


@pytest.mark.parametrize(
    "fields",
    [
        {"new_chat_members": [BOB]},
        {"pinned_message": message(text="stop")},
        {"forum_topic_closed": {}},
        {"video_chat_started": {}},
        {"write_access_allowed": {}},
        {"migrate_from_chat_id": -4},
    ],
)
def test_a_service_message_is_no_message(fields):
    assert not isinstance(parse(**fields), inbound.Message)


@pytest.mark.parametrize("fields", [{"sender_business_bot": FakeTelegram.bot | {"id": 7}}, {"is_from_offline": True}])
def test_what_was_sent_in_a_persons_name_is_automated(fields):
    assert parse(text="approve", **fields).kind == "automated"


def test_only_an_edit_that_may_have_added_the_bots_name_is_heard():
    mention = marked("@handrail_bot stop") | {"chat": GROUP}
    edited = parse("edited_message", **mention, edit_date=1060)
    assert (edited.kind, edited.id) == ("edited", parse(**mention).id)
    for fields in (
        mention,
        mention | {"edit_date": 1000 + 49 * 3600},
        mention | {"edit_date": 1060, "chat": PRIVATE},
        {"text": "stop", "chat": GROUP, "edit_date": 1060},
        {
            "location": POINT,
            "chat": GROUP,
            "edit_date": 1060,
            "reply_to_message": message() | {"from": FakeTelegram.bot},
        },
    ):
        assert parse("edited_message", **fields) is None


@pytest.mark.parametrize("client", ["android", "desktop", "ios"])
@pytest.mark.parametrize(
    "text",
    [
        "x" * 4097,
        "word " * 2000,
        "a" * 2100 + "\n\n" + "b " * 1000,
        "😀" * 4100,
        "Look.\n" + "字" * 5000,
        "    a line\n" * 380,
    ],
    ids=["by one", "words", "paragraphs", "emoji", "early stop", "indented"],
)
def test_wherever_a_client_cuts_each_part_follows_the_last_and_a_command_does_not(client, text):
    parts = [parse(text=part, message_id=number).part for number, part in enumerate(cut(text, client), 1)]
    assert len(parts) > 1
    assert all(later.follows(earlier) for earlier, later in pairwise(parts))
    assert not parse(text="stop", message_id=9).part.follows(parts[-1])
    assert not parse(text="stop", message_id=9, date=1003).part.follows(parts[0])


def test_words_that_are_too_long_for_a_caption_belong_to_their_file():
    file, later = {"document": FILE}, {"message_id": 11}
    assert parse(**file, **later).part.follows(parse(text="x" * 1025).part)
    assert parse(text="the rest", **later).part.follows(parse(**file, caption="x" * 1024).part)
    assert not parse(**file, **later).part.follows(parse(text="stop").part)
    assert not parse(text="stop", **later).part.follows(parse(**file, caption="look").part)
