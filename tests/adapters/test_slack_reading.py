"""What Slack's payloads are read as. No server is needed."""

import pytest

from handrail.adapters.messages import Upload
from handrail.adapters.slack import inbound
from tests.support.fakes.slack_typing import as_sent, part, rich_text, text

ME = inbound.Identity("UHANDRAIL", "BHANDRAIL", "T0001", "")
ON_GRID = inbound.Identity("UHANDRAIL", "BHANDRAIL", "T0001", "E0001")
BOT, ANN = ({"type": "user", "user_id": user} for user in (ME.user_id, "U0002"))
PERMALINK = "https://acme.slack.com/archives/C0009/p1700000000000100"
FORWARD = {"is_share": True, "is_msg_unfurl": True, "author_name": "Monitor", "from_url": PERMALINK}


def payload(envelope=None, **fields):
    event = {"type": "message", "channel": "D0001", "user": "U0001", "ts": "1.000001", "text": ""} | fields
    return {"type": "event_callback", "team_id": "T0001", "event": event, **(envelope or {})}


def read(**fields):
    return inbound.parse(payload(**fields), ME)


def link(url, label=None):
    return {"type": "link", "url": url} | ({"text": label} if label else {})


def emoji(name, **fields):
    return {"type": "emoji", "name": name, **fields}


def mrkdwn(words):
    return {"type": "mrkdwn", "text": words}


@pytest.mark.parametrize(
    ("elements", "typed"),
    [
        ([BOT, ":\xa0", text("run echo", "bold"), text(" text=prod", "bold", "italic")], "run echo text=prod"),
        (["run echo text=", text("prod", "bold"), " b=a*b*c_d_ <&amp;>"], "run echo text=prod b=a*b*c_d_ <&amp;>"),
        (["logs/", text("/old/", "bold"), " ", text("_init_", "italic"), ".py"], "logs/*/old/* __init__.py"),
        (["a=“2 ", text("3", "bold"), " 4” b=", text("5", "italic")], "a=“2 *3* 4” b=5"),
        (["请", text("批准", "bold"), "。"], "请批准。"),
        (["text=", text("a  ", "code"), link("http://b.test", "b.test") | text("b.test", "code")], "text=`a  b.test`"),
        ([text("approve ", "strike"), "reject"], "~approve~ reject"),
        ([link("tel:2025550123", "202-555-0123"), " ", link("mailto:a@x.test", "a@x.test")], "202-555-0123 a@x.test"),
        (["ask ", link("mailto:a@x.test", "Ann")], "ask Ann (a@x.test)"),
        (["host=", link("http://x.test", "x.test")], "host=x.test"),
        (["get ", link("https://example.com/a", "example.com/a")], "get https://example.com/a"),
        (["get ", link("https://www.x.test/long/path", "x.test/lo…")], "get https://www.x.test/long/path"),
        (["see ", link("https://x.test/d", "the graph")], "see the graph (https://x.test/d)"),
        (["see ", link("https://evil.test", "https://x.test")], "see https://x.test (https://evil.test)"),
        (["url=", link("https://x.test/d", "the graph")], "url=https://x.test/d"),
        ([BOT, " ", link("https://x.test/d", "approve")], "https://x.test/d"),
        ([emoji("+1", unicode="1f44d-1f3fd", skin_tone=4), emoji("+1", skin_tone=2), emoji("ours")], "👍🏽👍🏻:ours:"),
        (["key=user", emoji("id", unicode="1f194"), "7 ok", emoji("tada", unicode="1f389")], "key=user:id:7 ok🎉"),
        ([{"type": "date", "timestamp": 0}, " ", {"type": "color", "value": "#F00"}], "1970-01-01 00:00:00+00:00 #F00"),
        ([{"type": "tag", "text": "urgent"}, " ", {"type": "hologram"}], "urgent [hologram]"),
        ([{"type": "message_mention", "url": PERMALINK, "text": PERMALINK}], PERMALINK),
    ],
)
def test_blocks_say_what_was_typed(elements, typed):
    message = read(text="not this", blocks=[rich_text(elements)])
    assert (message.text, message.kind) == (typed, "typed")


@pytest.mark.parametrize(
    ("markup", "typed"),
    [
        ("*run echo text=prod*", "run echo text=prod"),
        ("<@UHANDRAIL> _*run echo text=a_b*_", "run echo text=a_b"),
        ("*a* or *b* __init__ text=*c* ~d~", "*a* or *b* __init__ text=*c* ~d~"),
        (":+1::skin-tone-3: 10:100:30 arn:aws:s3:::x:y `:+1:` :ours:", "👍🏼 10:100:30 arn:aws:s3:::x:y `:+1:` :ours:"),
        ("to=<tel:2025550123|202-555-0123> <https://x.test/a|x.test/a>", "to=202-555-0123 https://x.test/a"),
        ("<!date^0^{date}|1 Jan> <@U0002|ann> <#C0002|>", "1 Jan @ann #C0002"),
        ("a\n&gt;b\n&gt; c\n\nd &gt; e\n&gt;=2", "a\n> b\n> c\n\nd > e\n>=2"),
    ],
)
def test_markup_is_read_where_there_are_no_blocks(markup, typed):
    command = {"command": "/handrail", "text": markup, "channel_id": "C1", "user_id": "U1", "trigger_id": "t"}
    assert (inbound.parse(command, ME).text, read(text=markup).text) == (typed, typed)


def test_quotations_lists_and_code_keep_their_shape_and_only_quotations_are_someone_elses():
    items = [part("section", "one"), part("section", "two")]
    group, channel = {"type": "usergroup", "usergroup_id": "S1"}, {"type": "channel", "channel_id": "C2"}
    block = rich_text(
        ["mine ", channel, "\n"],
        part("list", *items, style="ordered", offset=2, indent=1),
        part("quote", "approve\n\nstop\u2028run ", ANN, group),
        part("list", *items, style="bullet", border=1),
        part("preformatted", "```\nstop", border=1),
        part("preformatted", "> npm test\nok"),
    )
    message = read(text="<#C2|ops> <!subteam^S1|@sre>", blocks=[block])
    assert "> approve\n> \n> stop\n> run @U0002@sre\n> • one\n> • two\n> ```\n> ```\n> stop\n> ```\n" in message.text
    assert message.own_words.replace("\u2060", "") == "mine #ops\n    3. one\n    4. two\n```\n> npm test\nok\n```"
    assert (message.for_others, message.mentions) == (False, ())
    assert read(blocks=[rich_text([ANN, group])]).mentions == ("slack:U0002",)
    assert "npm test" in read(text="```\n&gt; npm test```").own_words


def test_a_forwarded_alert_is_quoted_whole_with_its_source_and_files():
    layout = [
        {"type": "header", "text": {"type": "plain_text", "text": "Disk full"}},
        {"type": "section", "text": mrkdwn("on <https://x.test/db|db1> <@UHANDRAIL>"), "fields": [mrkdwn("97%")]},
        {"type": "divider"},
        {"type": "context", "elements": [mrkdwn("since 09:00")]},
        {"type": "actions", "elements": [{"type": "button", "text": mrkdwn("Mute"), "value": "mute"}]},
    ]
    legacy = {"pretext": "Firing", "title": "CPU", "text": "a &gt; b", "fields": [{"title": "Load", "value": 9}]}
    attachments = [
        FORWARD | {"text": "short", "message_blocks": [{"message": {"blocks": layout}}], "files": [{"id": "F1"}]},
        legacy | {"footer": "v2", "fallback": "not this"},
        {"fallback": "only this"},
        {"from_url": "https://x.test", "title": "A page", "text": "approve"},
        {"fields": 7},
    ]
    message = read(channel="C0001", attachments=attachments)
    assert message.text.split("\n") == [
        f"> {line}"
        for line in (
            *("Disk full", "on db1 (https://x.test/db) @UHANDRAIL", "97%", "since 09:00", f"— Monitor, {PERMALINK}"),
            *("Firing", "CPU", "a > b", "Load: 9", "v2", "only this", "[attachment]"),
        )
    ]
    assert (message.kind, message.addressed, message.files) == ("typed", False, (Upload("F1", 0, "F1"),))


def test_a_pasted_table_a_canvas_and_a_clip():
    rows = [
        [rich_text([text("Order", "bold")]), {"type": "raw_text", "text": "Sum"}],
        [None, {"type": "raw_number", "value": 4}],
    ]
    table = {"fallback": "[no preview available]", "blocks": [{"type": "table", "rows": rows}]}
    assert read(**as_sent("add up"), attachments=[table]).text == "add up\n> Order | Sum\n>  | 4"
    canvas = read(subtype="file_share", files=[{"id": "F1", "filetype": "quip", "title": "Plan"}])
    assert (canvas.kind, canvas.text, canvas.files) == ("described", "> [canvas] Plan", ())
    clip = read(subtype="file_share", files=[{"id": "F2", "name": "a.m4a", "subtype": "slack_audio", "size": 9}])
    assert (clip.kind, clip.text, clip.files) == ("typed", "", (Upload("a.m4a", 9, "F2"),))


def changed(before, after, channel="C0001"):
    said = {"type": "message", "user": "U0001", "ts": "1.000001"}
    messages = {"previous_message": said | as_sent(before), "message": said | as_sent(after)}
    return {"subtype": "message_changed", "channel": channel, "user": None, "ts": "2.0", **messages}


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"channel": "C0001", **as_sent("@UHANDRAIL")}, "typed"),
        ({"channel": "G0001", "channel_type": "mpim", **as_sent("@UHANDRAIL status")}, "typed"),
        ({"thread_ts": "0.5", "assistant_thread": {}, "text": "status"}, "typed"),
        ({"text": "status", "blocks": [{"type": "rich_text", "elements": [7]}]}, "typed"),
        ({}, "described"),
        ({"subtype": "not_invented_yet", "text": "approve"}, "described"),
        ({"bot_id": "B0002", "text": "approve"}, "automated"),
        (changed("stop", "@UHANDRAIL stop"), "edited"),
        ({"type": "app_mention", "channel": "C0001", "edited": {}, "text": "<@UHANDRAIL> stop"}, "edited"),
        (changed("@UHANDRAIL stp", "@UHANDRAIL stop"), None),
        (changed("stp", "stop"), None),
        (changed("stop", "@UHANDRAIL stop", "D0001"), None),
        *(({"user": user, "text": "hi"}, None) for user in ("USLACK", "USLACKBOT", ME.user_id, None)),
        *(({"subtype": each, "text": "hi"}, None) for each in ("bot_message", "huddle_thread", "channel_topic")),
        ({"bot_id": "B0002", "bot_profile": {"user_id": "U0001"}, "text": "hi"}, None),
        ({"bot_id": "B0002", "workflow_id": "Wf1", "text": "hi"}, None),
    ],
)
def test_whatever_a_person_addresses_to_the_bot_reaches_it_and_nothing_else_does(fields, kind):
    message = read(**fields)
    assert (message and (message.kind, message.addressed, message.ref)) == (kind and (kind, True, "1.000001"))
    assert kind != "described" or (message.text and not message.own_words)


def press(user, team):
    return {"type": "block_actions", "user": {"id": "U0001", **user}, "team": team}


SHARED, OURS = {"is_ext_shared_channel": True}, {"id": "T0001", "enterprise_id": "E0001"}


@pytest.mark.parametrize(
    ("sent", "alone", "on_grid"),
    [
        (payload(), "ours", "ours"),
        (payload(SHARED, team="T0001"), "ours", "ours"),
        (payload(SHARED), "unknown", "unknown"),
        (payload(SHARED, team="T0001", user_team="T0002"), "outside", "unknown"),
        (payload(SHARED, user_team="E0001"), "outside", "ours"),
        (payload(SHARED, user_team="E0002"), "outside", "outside"),
        (payload({"is_ext_shared_channel": False}, team="T0002"), "outside", "ours"),
        (payload({"authorizations": [OURS | {"team_id": "T0002"}]}, team="T0002"), "outside", "ours"),
        (press({"team_id": "T0002"}, OURS), "outside", "unknown"),
        (press({"team_id": "T0002"}, OURS | {"id": "T0002"}), "outside", "ours"),
        ({"command": "/handrail", "team_id": "T0002"}, "outside", "outside"),
        ({"command": "/handrail", "team_id": "T0002", "enterprise_id": "E0001"}, "outside", "ours"),
    ],
)
def test_what_a_payload_shows_of_where_its_sender_belongs(sent, alone, on_grid):
    assert (inbound.membership(sent, ME), inbound.membership(sent, ON_GRID)) == (alone, on_grid)


def test_the_text_is_read_if_the_blocks_hold_nothing():
    assert read(text="status", blocks=[{"type": "rich_text", "elements": []}]).text == "status"


@pytest.mark.parametrize(
    ("user", "belongs"),
    [
        ({"team_id": "T0001"}, "ours"),
        ({"team_id": "T0002", "enterprise_id": "E0001"}, "ours"),
        ({"team_id": "T0003", "enterprise_id": "E0003"}, "outside"),
        ({"team_id": "T0003"}, "unknown"),
    ],
)
def test_on_enterprise_grid_a_form_is_placed_by_its_submitter_and_not_by_the_workspace(user, belongs):
    team = {"id": "T0001", "enterprise_id": "E0001"}
    submission = {"type": "view_submission", "team": team, "user": {"id": "U0002", **user}}
    assert inbound.membership(submission, ON_GRID) == belongs
