from dataclasses import replace

import pytest

from handrail.adapters.errors import Refused
from handrail.adapters.messages import Button, Choice, Field, Form, Text
from tests.adapters.rigs import card
from tests.adapters.test_contract import LOUD

AMOUNT = Field(name="amount", label="Amount")


def form(*fields, **more):
    wording = {"title": "Refund", "submit_label": "Start", "cancel_label": "Cancel", "data": "form 1"}
    return Form(fields=fields, **wording | more)


def choice(*labels, **more):
    choices = tuple(Choice(label, str(number)) for number, label in enumerate(labels))
    return Field(name="how", label="How", kind="choice", choices=choices, **more)


async def command(rig):
    rig.listen()
    [heard] = await rig.hear(rig.chat.say("/handrail run refund", chat=rig.group.chat))
    return heard


async def opened(rig, shown):
    await rig.adapter.open_form(await command(rig), shown)
    return rig.chat.open_modal()


async def test_every_kind_of_field_shows_its_value_and_comes_back(any_slack):
    modal = await opened(
        any_slack,
        form(
            replace(AMOUNT, value="40", hint="In euros"),
            choice("Card", "Cash", value="1"),
            Field(name="due", label="Due", kind="date", value="2027-01-31"),
            Field(name="until", label="Until", kind="date", value="soon", required=False),
            Field(name="note", label="Note", value="two\nlines"),
            replace(choice("Yes", required=False), name="tell"),
        ),
    )
    assert list(modal.values.values()) == ["40", "Cash", "2027-01-31", "", "two\nlines", ""]
    assert (modal["Amount"].hint, modal["note"].kind, modal.buttons) == ("In euros", "paragraph", ["Start", "Cancel"])
    [filled] = await any_slack.hear(any_slack.chat.submit(modal, {"note": "a\0b"}))
    assert filled.values == {
        "amount": "40",
        "how": "1",
        "due": "2027-01-31",
        "until": "",
        "note": "a\ufffdb",
        "tell": "",
    }
    assert (filled.place, filled.private, filled.ref, modal.is_open) == (any_slack.group, False, "", False)


async def test_errors_stand_beside_their_fields_and_a_modal_has_one_id_however_often_it_comes(any_slack):
    modal = await opened(any_slack, form(AMOUNT, choice("Card", value="0")))
    any_slack.inbox.errors = {"how": "Not by card.", "": "Too late."}
    assert await any_slack.hear(any_slack.chat.submit(modal, {"Amount": "x"})) == []
    assert (modal.is_open, modal.errors) == (True, {"amount": "Too late.", "how": "Not by card."})
    any_slack.inbox.errors, any_slack.inbox.failures, any_slack.chat.ack_deadline = None, 1, 0.05
    await any_slack.hear(any_slack.chat.submit(modal, {"Amount": "40"}))
    await any_slack.chat.redeliver(modal.submitted)
    await any_slack.chat.acknowledged(modal.submitted)
    _, first, *again = any_slack.inbox.received
    assert again and all(each == first for each in again)
    assert (first.values["amount"], modal.is_open, modal.errors) == ("40", False, {})


async def test_a_submission_is_answered_in_the_thread_of_its_button_and_an_outsider_is_marked(slack):
    slack.listen()
    [post] = await slack.send(card("R1", buttons=(Button("Edit", "edit"),)), slack.group)
    [press] = await slack.hear(slack.chat.press(post, "Edit"))
    await slack.adapter.open_form(press, form(AMOUNT))
    [filled] = await slack.hear(slack.chat.submit(modal := slack.chat.open_modal(), {"Amount": "40"}))
    from_outside = modal.submitted.deliveries[0].payload | {"user": {"id": "U0001", "team_id": "T9999"}}
    [outside] = await slack.hear(slack.chat.inject(from_outside))
    assert (filled.place.thread, filled.ref, filled.outsider, outside.outsider) == (post.ref, post.ref, False, True)


async def test_a_trigger_works_once_and_for_three_seconds(slack):
    first = await command(slack)
    [second] = await slack.hear(slack.chat.say("/handrail run refund"))
    slack.clock.advance(3)
    await slack.adapter.open_form(first, form(AMOUNT))
    with pytest.raises(Refused, match="exchanged_trigger_id"):
        await slack.adapter.open_form(first, form(AMOUNT))
    slack.clock.advance(0.1)
    with pytest.raises(Refused, match="expired_trigger_id"):
        await slack.adapter.open_form(second, form(AMOUNT))


async def test_text_is_literal_and_labels_are_shortened_to_fit(slack):
    long = "😀" * 1500
    fields = (Field(name="金额", label=LOUD, hint=long, value=LOUD), choice(*(f"{n} {long}" for n in range(100))))
    body = (Text(LOUD), Text("word " * 4000), Text(" "))
    modal = await opened(slack, form(*fields, title=long, submit_label=long, cancel_label="", body=body))
    assert (modal.title, modal["金额"].label, modal["金额"].value) == ("😀" * 11 + "…", LOUD, LOUD)
    assert (modal.text.count(LOUD), modal.text.count("word"), modal.pings) == (1, 4000, [])
    assert len(modal["how"].choices) == 100


async def test_a_form_that_cannot_be_shown_whole_is_refused_and_leaves_the_trigger_unused(slack):
    opener = await command(slack)
    for fields in (
        [],
        [replace(AMOUNT, name=f"field{number}") for number in range(101)],
        [replace(AMOUNT, value="x" * 3001)],
        [choice(*map(str, range(101)))],
        [choice("x" * 80 + "a", "x" * 80 + "b")],
    ):
        with pytest.raises(Refused, match="Slack cannot show"):
            await slack.adapter.open_form(opener, form(*fields))
    assert slack.chat.calls_to("views.open") == []
