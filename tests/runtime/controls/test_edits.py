"""A reviewer edits a field, and the task acts on what was approved."""

import asyncio
from dataclasses import asdict, dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, field_validator, model_validator

from handrail import App, Approval, File, RequestRefused
from tests.support.shop import version
from tests.support.teams import kinds, texts


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Refund(BaseModel, frozen=True):
    order: str
    amount: Annotated[Decimal, Field(gt=0, decimal_places=2, serialization_alias="Amount")]
    code: str = "A"
    cents: int = 0

    @field_validator("code")
    @classmethod
    def _in_capitals(cls, code):
        if code == "void":
            raise ValueError("that code is reserved")
        return code.upper()

    @model_validator(mode="after")
    def _with_cents(self):
        object.__setattr__(self, "cents", int(self.amount * 100))
        return self


@dataclass
class Delivery:
    due: date
    speed: Speed
    slip: File


def refunds(app, shop, **terms):
    @app.task("Refund {amount}")
    async def refund(run, amount: int = 400):
        await run.observe("order", shop.get_order, version_of=version)
        content = {"order": "A", "amount": amount}
        approval = await run.review("approve", content, by="finance", editable=["amount"], **terms)
        await run.retitle(f"Refund {approval.content['amount']}")
        await run.sleep("cool off", 60)
        await run.act("pay", shop.pay, approval.content["amount"], check=shop.find, changes=["order"])


async def current(runtime, run="R1"):
    [wait] = (await runtime.wait(run)).waiting_for
    return wait.review


async def edit(runtime, values, actor="test:fay", **options):
    return await runtime.edit("R1", (await current(runtime)).id, values, actor=actor, **options)


async def approve(runtime, run="R1", actor="test:fay"):
    await runtime.approve(run, (await current(runtime, run)).id, actor=actor)
    return await runtime.wait(run)


async def reviewing(app, runtime, content, editable):
    """Starts a run that asks about this content, and returns the list that gets what was approved."""
    approved = []

    @app.task("Ask")
    async def ask(run):
        given = await content(run) if callable(content) else content
        approved.append((await run.review("approve", given, editable=editable)).content)

    await runtime.wait(await runtime.start("ask"))
    return approved


async def test_an_edit_is_a_new_version_with_the_same_terms_and_no_approvals(app, chat, shop):
    refunds(app, shop, quorum=2, expires=3600, escalate_after=600, escalate_to="operator")
    await chat.say("run refund", person="ann")
    await chat.advance(600)
    await approve(chat.runtime, actor="test:finn")
    old = await current(chat.runtime)
    await edit(chat.runtime, {"amount": 40}, actor="test:olga")
    await chat.crash()
    new = await current(chat.runtime)
    assert (new.approvers, new.edit.by) == ([], "test:olga") and new.id != old.id and new.digest != old.digest
    kept = {"pins", "barred", "expires_at", "escalate_at", "escalated"}
    assert new.model_dump(include=kept) == old.model_dump(include=kept)
    with pytest.raises(RequestRefused, match="superseded"):
        await chat.runtime.approve("R1", old.id, actor="test:fay")
    await approve(chat.runtime, actor="test:finn")
    await approve(chat.runtime)
    await chat.restart()
    await chat.advance(60)
    assert (shop.paid, (await chat.status()).goal) == ([40], "Refund 40")


@pytest.mark.parametrize(
    ("actor", "values", "complaint"),
    [
        ("test:ann", {"amount": 1}, "Whoever asked"),
        ("test:bob", {"amount": "x"}, "Only finance"),
        ("test:fay", {"order": "B"}, "order is unknown"),
        ("test:fay", {"amount": "40.5"}, "valid integer"),
    ],
)
async def test_a_refused_edit_changes_nothing(app, chat, shop, actor, values, complaint):
    refunds(app, shop)
    await chat.say("run refund", person="ann")
    before = await current(chat.runtime)
    with pytest.raises(RequestRefused, match=complaint):
        await edit(chat.runtime, values, actor)
    assert await current(chat.runtime) == before


async def test_of_rivals_for_one_version_only_the_first_counts_and_a_repeat_does_nothing(app, runtime, shop):
    refunds(app, shop)
    first = (await current(runtime, await runtime.start("refund"))).id
    assert await edit(runtime, {"amount": "400"}) == first
    rivals = [runtime.edit("R1", first, {"amount": each}, actor="fay", request_id=str(each)) for each in (40, 50)]
    second, refused = await asyncio.gather(*rivals, return_exceptions=True)
    assert isinstance(refused, RequestRefused)
    assert await runtime.edit("R1", first, {"amount": 40}, actor="fay", request_id="40") == second
    late, _ = await asyncio.gather(
        runtime.edit("R1", second, {"amount": 4000}, actor="fay"),
        runtime.approve("R1", second, actor="finn"),
        return_exceptions=True,
    )
    assert isinstance(late, RequestRefused) and (await runtime.wait("R1")).goal == "Refund 40"
    assert (await kinds_of(runtime)).count("review_edited") == 1


async def kinds_of(runtime):
    return [event.kind async for event in runtime.history("R1")]


async def test_a_dict_keeps_the_type_of_each_value(app, runtime):
    content = {"price": Decimal("9.50"), "rate": 1.0, "on": date(2026, 3, 1), "rush": False, "note": None}
    content |= {"tags": {"a"}, "fees": {"post": Decimal(1)}, "speed": Speed.SLOW, "kept": Decimal("1.10")}
    approved = await reviewing(app, runtime, content, [name for name in content if name != "kept"])
    typed = {"price": "40.5", "rate": "2", "on": "2026/4/2", "rush": "yes", "note": "hi", "tags": "z, b, k"}
    await edit(runtime, typed | {"fees": '{"post": "2.5"}', "speed": "Fast"})
    await approve(runtime)
    expected = {"price": Decimal("40.5"), "rate": 2.0, "on": date(2026, 4, 2), "rush": True, "note": "hi"}
    expected |= {"tags": {"z", "b", "k"}, "fees": {"post": Decimal("2.5")}, "speed": Speed.FAST}
    assert approved == [content | expected] and list(map(type, approved[0].values()))[:2] == [Decimal, float]


async def test_a_dataclass_comes_back_with_its_file(app, runtime):
    async def content(run):
        return Delivery(date(2026, 3, 1), Speed.SLOW, await run.save("slip.txt", "signed"))

    approved = await reviewing(app, runtime, content, ["due", "speed"])
    await edit(runtime, {"due": date(2026, 5, 1), "speed": Speed.FAST})
    await approve(runtime)
    assert (approved[0].due, approved[0].speed, approved[0].slip.read()) == (date(2026, 5, 1), Speed.FAST, b"signed")


def local_model():
    """Whoever takes an edit cannot reach this class, as with one that is declared inside a task."""

    class Local(Refund, frozen=True):
        @field_validator("order")
        @classmethod
        def _prefixed(cls, order):
            return f"#{order}"

    return Local


@pytest.mark.parametrize("model", [Refund, local_model()], ids=["importable", "local"])
async def test_a_model_judges_an_edit_and_what_it_makes_of_it_is_what_is_approved(app, runtime, model):
    asked = model(order="7", amount=400)
    approved = await reviewing(app, runtime, asked, ["amount", "code"])
    for amount, complaint in {"-1": "greater than 0", "0.001": "2 decimal places"}.items():
        with pytest.raises(RequestRefused, match=complaint):
            await edit(runtime, {"Amount": amount})
    await edit(runtime, {"Amount": "40", "code": "b"})
    assert (await current(runtime)).edit.was == {"Amount": "400", "code": "A", "cents": 40000}
    if model is Refund:
        with pytest.raises(RequestRefused, match="that code is reserved"):
            await edit(runtime, {"code": "void"})
    else:
        await edit(runtime, {"code": "void"})
        assert "that code is reserved" in (await current(runtime)).edit.refused
    await approve(runtime)
    assert [(type(each), *dict(each).values()) for each in approved] == [(model, asked.order, 40, "B", 4000)]


async def test_an_invalid_edit_that_is_approved_before_the_task_has_seen_it_never_reaches_the_task(app, chat):
    approved, model = [], local_model()

    @app.task("Ask")
    async def ask(run):
        async def review():
            approved.append((await run.review("ok", model(order="7", amount=1), "finance", editable="code")).content)

        await asyncio.gather(review(), run.verify("ready", lambda: bool(is_ready)))

    is_ready = []
    await chat.say("run ask", person="bob")
    [asked] = (await chat.status()).reviews
    edited = await chat.runtime.edit("R1", asked.id, {"code": "void"}, actor="test:fay")
    await chat.runtime.approve("R1", edited, actor="test:fay")
    is_ready.append(True)
    posts = await chat.say("resume R1", person="bob")
    assert "that code is reserved" in texts(posts) and approved == []
    await chat.press("Approve", person="fay")
    assert [each.code for each in approved] == ["A"]


@pytest.mark.parametrize(
    ("content", "complaint"), [("text", "only a dict"), ({"sum": 1}, "no field 'amount'. Its fields are: sum")]
)
async def test_a_field_that_is_not_there_cannot_be_editable(app, runtime, content, complaint):
    await reviewing(app, runtime, content, ["amount"])
    assert complaint in (await runtime.status("R1")).reason.detail["message"]


@pytest.mark.parametrize("way", ["rewind R1 approve", "fork R1", "recheck R1"])
async def test_a_review_that_is_asked_again_keeps_its_edit_and_needs_approval_again(app, chat, shop, way):
    refunds(app, shop)
    await chat.say("run refund", person="bob")
    await edit(chat.runtime, {"amount": 40})
    await approve(chat.runtime)
    if way == "recheck R1":
        shop.order["version"] += 1
        await chat.advance(60)
    assert "It keeps the edit by test:fay:\n• amount: 400 → 40" in texts(await chat.say(way, person="bob"))
    assert ((await chat.status()).goal, shop.paid) == ("Refund 40", [])
    await chat.press("Approve", person="finn")
    await chat.advance(60)
    assert ((await chat.status()).goal, shop.paid) == ("Refund 40", [40])


async def test_the_approved_card_takes_the_new_title(app, chat, shop):
    refunds(app, shop)
    await chat.say("run refund", person="bob")
    card = next(post for post in await chat.say("edit R1 amount=40", person="fay") if "afresh" in post.text)
    await chat.press("Approve", person="finn")
    await chat.advance(5)
    assert card.text.startswith("👍 R1 · Refund 40\n") and "afresh" not in card.text


async def test_a_kept_edit_that_is_edited_away_takes_its_title_with_it(app, runtime, shop):
    refunds(app, shop)
    await runtime.start("refund")
    await edit(runtime, {"amount": 40})
    await approve(runtime)
    await runtime.rewind("R1", "approve")
    assert (await runtime.wait("R1")).goal == "Refund 40"
    await edit(runtime, {"amount": 400})
    assert (await runtime.wait("R1")).goal == "Refund 400"


async def test_an_edit_returns_its_own_version_among_reviews_of_one_name(app, runtime):
    @app.task("Refund")
    async def refund(run):
        await asyncio.gather(*(run.review("ok", {"order": each, "amount": 400}, editable="amount") for each in "AB"))

    first, other = (wait.review.id for wait in (await runtime.wait(await runtime.start("refund"))).waiting_for)
    edited = await runtime.edit("R1", first, {"amount": 40}, actor="fay")
    assert {wait.review.id for wait in (await runtime.wait("R1")).waiting_for} == {edited, other}


async def test_an_edit_keeps_what_the_task_has_set_in_private(app, runtime):
    class Payout(BaseModel):
        amount: int
        _account: str = "main"
        _cents: int

        def model_post_init(self, _):
            self._cents = self.amount * 100

    asked = Payout(amount=400)
    asked._account = "europe"
    approved = await reviewing(app, runtime, asked, "amount")
    await edit(runtime, {"amount": 40})
    await approve(runtime)
    assert (approved[0]._account, approved[0]._cents) == ("europe", 4000)


async def test_a_number_inside_a_field_must_be_finite_too(app, runtime):
    await reviewing(app, runtime, {"parts": [1.0]}, "parts")
    with pytest.raises(RequestRefused, match="finite"):
        await edit(runtime, {"parts": "[NaN]"})


async def test_an_edit_is_not_carried_to_other_inputs_another_pass_or_another_round(app, runtime):
    @app.task("Pay")
    async def pay(run, to: str = "ann"):
        for _ in range(2):
            await run.review("approve", {"amount": 400}, editable=["amount"])
        await run.next_round()

    await runtime.start("pay")
    for _ in range(3):
        assert (await current(runtime)).edit is None
        await edit(runtime, {"amount": 40})
        await approve(runtime)
    assert (await current(runtime, await runtime.fork("R1", inputs={"to": "bob"}))).edit is None


async def ignores_it(run, shop, content):
    await run.review("approve", content, editable=["amount"])
    await run.act("pay", shop.pay, content["amount"] * 100)


async def passes_the_approval(run, shop, content):
    approval = await run.review("approve", content, editable=["amount"])
    await run.act("pay", lambda action, given: shop.pay(action, given.content["amount"]), approval)


async def test_a_halted_task_pays_what_was_approved_once_its_code_is_mended(app, chat, shop):
    def deploy(app, body):
        @app.task("Refund")
        async def refund(run):
            await body(run, shop, {"amount": 400})

        return app

    deploy(app, ignores_it)
    await chat.say("run refund", person="bob")
    await chat.say("edit R1 amount=40")
    halted = texts(await chat.press("Approve"))
    assert "from 400 to 40, but the task has not read approval.content since its review in test_edits.py" in halted
    await chat.say("resume R1")
    assert shop.paid == [] and "action_sent" not in await kinds(chat)
    await chat.restart(deploy(App(), passes_the_approval))
    await chat.say("resume R1")
    assert shop.paid == [40]


async def test_an_approval_is_still_three_fields_to_whoever_builds_compares_or_returns_it(app, runtime):
    @app.task("Ask")
    async def ask(run):
        approval = await run.review("approve", {"on": date(2026, 3, 1)})
        assert approval.content == {"on": date(2026, 3, 1)} and approval == Approval(**asdict(approval))
        return approval

    asked = await current(runtime, await runtime.start("ask"))
    assert (await approve(runtime)).result == {"id": asked.id, "digest": asked.digest, "by": ["test:fay"]}
