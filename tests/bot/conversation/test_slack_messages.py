"""What people really send on Slack, through the whole service."""

import pytest
from pydantic import HttpUrl

from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, STRANGER

ELSEWHERE = "https://acme.slack.com/archives/C0009/p1700000000000100"
UNFURLED = {"is_msg_unfurl": True, "text": "Disk full", "author_name": "Monitor", "from_url": ELSEWHERE}


async def send(chat, person=MEMBER, **fields):
    async def injecting():
        where = {"channel": chat.fake.dm(person)[6:], "user": chat.fake.person(person)[6:]}
        event = {"type": "message", "ts": chat.fake.new_thread(""), **where, **fields}
        await chat.fake.acknowledged(await chat.fake.inject(chat.fake.event(**event)))

    await chat.start()
    return await chat.posts_after(injecting())


async def results(chat):
    return [(await chat.settle(run.id)).result for run in reversed(await chat.runtime.runs())]


async def test_a_command_is_read_through_its_formatting_and_links(slack, app):
    @app.task("Echo")
    async def echo(run, text: str):
        return text

    @app.task("Fetch")
    async def fetch(run, url: HttpUrl):
        return str(url)

    typed = {
        "*run echo text=prod*": "prod",
        "`run` `echo` `text=202-555-0123`": "202-555-0123",
        "`run echo` text=`a *b*`": "a *b*",
        "```run echo text='> a'```": "> a",
        "/handrail _run echo text=:+1:_": "👍",
    }
    for command in [*typed, "~run echo text=no~"]:
        await slack.say(command)
    await send(slack, text="run fetch url=<https://example.com/a|example.com/a>")
    await send(slack, text="run fetch <http://example.com/b|example.com/b>")
    await send(slack, text=f"run echo text=<{ELSEWHERE}>", attachments=[UNFURLED])
    assert await results(slack) == [*typed.values(), "https://example.com/a", "https://example.com/b", ELSEWHERE]


async def test_only_what_a_person_types_and_leaves_standing_decides_a_review(slack, app):
    @app.task("Refund")
    async def refund(run):
        await run.review("ok", 40, by="finance")

    card, *_ = await slack.run("refund", chat=slack.group, mention=True)
    [wait] = (await slack.runtime.status("R1")).waiting_for
    approval, there = f"approve {wait.review.id}", {"channel": slack.group[6:], "thread_ts": card.thread}
    for struck in (f"~{approval}~", f"~approve~ {wait.review.id}", "~👍~"):
        await slack.say(struck, person=FINANCE, reply_to=card, mention=True)
    [told] = await send(slack, FINANCE, text=approval, bot_id="B0002", **there)
    assert "An app posted that in your name" in told.text
    # Slack does not say what this sender is, and one with no role may well be an app.
    assert await send(slack, STRANGER, text=f"<@UHANDRAIL> {approval}", bot_id="B0003", **there) == []
    assert (await slack.settle("R1")).state == "waiting"
    await slack.say(f"*{approval}* 👍🏽", person=FINANCE, reply_to=card)
    assert (await slack.settle("R1")).state == "completed"


async def test_the_default_task_has_what_a_message_forwards_replies_to_or_pastes(slack, app):
    @app.task("Help", default=True)
    async def helper(run, text: str):
        return text

    slack.fake.set_profile(COLLEAGUE, "Bo")
    alert = slack.fake.write(slack.group, subtype="bot_message", username="Pager", attachments=[{"title": "CPU"}])
    await slack.say("looking", person=COLLEAGUE, chat=slack.group, thread=alert)
    await slack.say("", chat=slack.group, thread=alert, mention=True)
    await send(slack, attachments=[UNFURLED | {"is_share": True}])
    await send(slack, COLLEAGUE, text=f"explain <{ELSEWHERE}>", attachments=[UNFURLED])
    await slack.say("explain\n```> npm test\nfailed```", person=FINANCE)
    assert await results(slack) == [
        "> Pager: CPU\n\n> Bo: looking",
        f"> Disk full\n> — Monitor, {ELSEWHERE}",
        f"explain {ELSEWHERE}\n\n> Disk full\n> — Monitor, {ELSEWHERE}",
        "explain\n```\n> npm test\nfailed\n```",
    ]


@pytest.mark.parametrize("had_the_name", [False, True])
async def test_an_edit_gets_one_line_only_if_it_added_the_bots_name(slack, had_the_name):
    await slack.start()
    said = await slack.send("tasks", chat=slack.group, mention=had_the_name)
    await slack.service.catch_up()
    before = said.deliveries[0].payload["event"]
    after = before | {"text": "<@UHANDRAIL> runs", "blocks": [], "edited": {"ts": "2.0"}}
    posts = await send(
        slack, channel=before["channel"], subtype="message_changed", previous_message=before, message=after
    )
    posts += await send(slack, **after | {"type": "app_mention"})
    assert ["I do not act on edits" in post.text for post in posts] == ([] if had_the_name else [True])


async def test_the_tail_of_a_paste_that_slack_has_split_is_no_request_of_its_own(slack, app):
    @app.task("Help", default=True)
    async def helper(run, text: str):
        return text

    await slack.send("a > b\n" * 664 + "c", chat=slack.group, mention=True)
    posts = await slack.say("the rest of it " * 20, chat=slack.group)
    assert (["4,000" in post.text for post in posts], await results(slack)) == ([True], [])


@pytest.mark.slow
async def test_a_bold_word_leaves_a_command_whole_and_a_thumb_answers_yes_or_no(slack, app):
    @app.task("Confirm")
    async def confirm(run, text: str):
        return [text, await run.ask("sure", "Go ahead?", bool)]

    for run, command, answer in (
        ("R1", "*run* confirm text=a", "👍🏼"),
        ("R2", "run *confirm* *text=b*", "👎"),
    ):
        await slack.say(f"/handrail {command}")
        await slack.settle(run)
        await slack.say(answer)
    assert [(await slack.settle(run)).result for run in ("R1", "R2")] == [["a", True], ["b", False]]
