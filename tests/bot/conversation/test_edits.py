"""`edit`, as people type it."""

import csv
import io
from decimal import Decimal
from functools import partial

import pytest

from handrail.bot.maintenance.review_export import export
from handrail.testing import Chat
from tests.support.teams import ROLES, kinds, texts


@pytest.fixture
async def chat(app):
    async with Chat(app, roles=ROLES) as chat:
        yield chat


@pytest.fixture(autouse=True)
def refund(app, shop):
    @app.task("Refund {amount}")
    async def refund(run, amount: Decimal = Decimal(400), editable: list[str] = ["refund", "the note"]):  # noqa: B006
        content = {"order": "A", "refund": amount, "the note": "late"}
        approval = await run.review("approve", content, by="finance", editable=editable)
        await run.act("pay", shop.pay, str(approval.content["refund"]), check=shop.find)


async def test_the_new_card_shows_the_difference_and_its_author_and_the_old_button_is_dead(chat, shop):
    _, old = await chat.say("run refund", person="bob")
    stale = old._card.buttons
    [new] = await chat.say("edit R1 refund=40", person="fay")
    assert "Edited by test:fay, so it needs approval afresh:\n• refund: 400 → 40" in new.text
    assert "replaced by a newer one" in old.text and not old.buttons
    refused = await chat.say(stale[0].data.partition(" ")[2], person="finn")
    assert "replaced by a newer one" in texts(refused) and shop.paid == []
    await chat.press("Approve", new, person="fay")
    assert shop.paid == ["40"]
    assert "test:fay edited “approve”" in texts(await chat.say("history R1"))
    await chat._store.read(partial(export, file := io.StringIO(), 0))
    edited, approved = csv.DictReader(io.StringIO(file.getvalue()))
    assert (edited["decision"], edited["comment"]) == ("review_edited", "refund from 400 to 40")
    assert edited["version"] == approved["version"] and "refund: 40\n" in approved["content"]


async def test_the_ways_in_which_people_type_it(chat):
    await chat.say("run refund", person="bob")
    for typed, values in {
        "Edit r1: Refund = １０。": {"refund": "10"},
        "edit refund=11": {"refund": "11"},
        "edit R1 refund to 12.5": {"refund": "12.5"},
        "edit R1 amount=13": {"refund": "13"},
        "编辑R1 refund改为14": {"refund": "14"},
        "修改 R1 refund＝15": {"refund": "15"},
        "edit R1 the note=sent in error": {"the note": "sent in error"},
        "edit R1 refund=16, the note=“too much”": {"refund": "16", "the note": "too much"},
    }.items():
        await chat.say(typed, person="fay")
        assert (await chat.status()).waiting_for[0].review.edit.values.items() >= values.items(), typed


async def test_what_is_not_an_edit_changes_nothing_and_says_why(chat):
    await chat.say("run refund", person="bob")
    for typed, reply in {
        "edit R1 refund=lots": "refund needs a number",
        "edit R1 refund=1 order=B": "“order” cannot be edited. What can: refund, the note.",
        "edit R1 refund=400.00": "says already",
        "edit R1 the note is too long": "I cannot place",
        "编辑 R1 refund=很多": "需要一个数字",
    }.items():
        assert reply in texts(await chat.say(typed, person="fay")), typed
    assert "(finance). Nothing changed." in texts(await chat.say("edit R1", person="olga"))
    assert "review_edited" not in await kinds(chat)


async def test_where_nothing_is_editable_the_word_for_changes_still_asks_for_them(chat):
    await chat.say("run refund editable=[]", person="bob")
    assert "cannot be edited" in texts(await chat.say("edit R1 refund=40", person="fay"))
    await chat.say("修改 R1 refund=40", person="fay")
    assert (await chat.status()).reviews[0].comment == "refund=40"
