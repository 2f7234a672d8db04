"""What an approval is good for."""

import asyncio

import pytest

from handrail import App, ChangesRequested, Expired, Rejected, RequestRefused
from tests.support.shop import version
from tests.support.teams import kinds, texts


def refunds(app, shop, content=40, **terms):
    @app.task("Refund")
    async def refund(run):
        await run.observe("order", shop.get_order, version_of=version)
        approval = await run.review("approve", {"amount": content}, by="finance", **terms)
        await run.act("pay", shop.pay, content, check=shop.find, changes=["order"])
        return approval.by

    return app


async def test_nothing_is_sent_before_the_approval_and_history_has_who_approved_which_digest(app, chat, shop):
    refunds(app, shop)
    await chat.say("run refund", person="bob")
    [wait] = (await chat.status()).waiting_for
    assert (wait.kind, wait.who, shop.paid) == ("review", "finance", [])
    await chat.press("Approve", person="fay")
    assert ((await chat.status()).result, shop.paid) == (["test:fay"], [40])
    [approved] = [event async for event in chat.runtime.history("R1") if event.kind == "approved"]
    assert (approved.actor, approved.detail["digest"]) == ("test:fay", wait.review.digest)
    assert f"test:fay approved “approve” ({wait.review.id}), digest {wait.review.digest}" in texts(
        await chat.say("history")
    )


@pytest.mark.parametrize(("terms", "state"), [({}, "waiting"), ({"allow_self": True}, "completed")])
async def test_the_requester_approves_only_if_the_task_allows_it(app, chat, shop, terms, state):
    refunds(app, shop, **terms)
    await chat.say("run refund", person="ann")
    await chat.press("Approve", person="ann")
    assert (await chat.status()).state == state


async def test_a_fork_by_someone_else_does_not_let_the_requester_approve(app, chat, shop):
    refunds(app, shop)
    _, first = await chat.say("run refund", person="ann")
    await chat.say("fork R1", person="olga")
    assert "withdrawn" in first.text and not first.buttons
    assert "someone else must decide" in texts(await chat.press("Approve", person="ann"))
    assert shop.paid == []


async def test_a_plain_confirmation_is_for_the_requester_alone(app, chat):
    @app.task("Wipe")
    async def wipe(run):
        await run.review("sure", "Delete 3 files?", by="requester")

    await chat.say("run wipe", person="bob")
    assert "only for test:bob" in texts(await chat.press("Approve", person="olga"))
    await chat.press("Approve", person="bob")
    assert (await chat.status()).state == "completed"


@pytest.mark.parametrize("actor", ["token:ci", "model:claude", ""])
async def test_only_a_person_approves_even_where_everyone_holds_every_role(app, shop, runtime, actor):
    refunds(app, shop)
    [wait] = (await runtime.wait(await runtime.start("refund"))).waiting_for
    with pytest.raises(RequestRefused, match="Only a person"):
        await runtime.approve("R1", wait.review.id, actor=actor)
    await runtime.approve("R1", wait.review.id, actor="fay", request_id="once")
    await runtime.approve("R1", wait.review.id, actor="fay", request_id="once")
    assert (await runtime.wait("R1")).result == ["fay"]


async def test_a_version_of_one_run_approves_no_other(app, shop, runtime):
    refunds(app, shop)
    first, second = [await runtime.wait(await runtime.start("refund")) for _ in range(2)]
    assert first.waiting_for[0].review.digest != second.waiting_for[0].review.digest
    with pytest.raises(RequestRefused, match="no such review"):
        await runtime.approve(second.id, first.waiting_for[0].review.id, actor="fay")


async def test_a_rejection_closes_the_run_and_a_fork_asks_afresh(app, chat, shop):
    refunds(app, shop, quorum=2)
    await chat.say("run refund", person="bob")
    await chat.press("Approve", person="finn")
    assert "Rejected by test:fay: too much" in texts(await chat.say("reject R1 too much", person="fay"))
    assert ((await chat.status()).state, shop.paid) == ("closed", [])
    await chat.say("fork R1", person="bob")
    assert (await chat.status()).waiting_for[0].review.approvers == []


async def test_the_task_gets_each_refusal_the_same_on_replay(app, chat):
    seen = []

    @app.task("Draft")
    async def draft(run):
        seen.clear()
        while True:
            try:
                await run.review("text", f"Draft {len(seen)}", by="finance", expires=60)
                return
            except (Rejected, Expired) as error:
                seen.append((type(error), getattr(error, "by", None), getattr(error, "comment", None)))

    await chat.say("run draft", person="bob")
    await chat.say("changes R1 shorter", person="fay")
    await chat.say("reject R1", person="finn")
    await chat.advance(60)
    await chat.restart()
    await chat.press("Approve", person="fay")
    assert seen == [(ChangesRequested, "test:fay", "shorter"), (Rejected, "test:finn", ""), (Expired, None, None)]


async def test_a_ticket_is_created_once_over_three_rounds_of_changes_with_a_restart_in_each(app, chat, shop):
    @app.task("Ticket")
    async def ticket(run):
        await run.act("create", shop.pay, "ticket")
        text = "first"
        while True:
            try:
                return (await run.review("text", text, by="finance")).by
            except ChangesRequested as changes:
                text = changes.comment

    await chat.say("run ticket", person="bob")
    for text in ("second", "third", "fourth"):
        await chat.crash()
        *_, card = await chat.say(f"changes R1 {text}", person="fay")
    assert "third → fourth" in card.text
    await chat.press("Approve", person="fay")
    assert ((await chat.status()).state, shop.paid) == ("completed", ["ticket"])


async def test_reminders_and_expiry(app, chat, shop):
    refunds(app, shop, expires=250, remind=100)
    _, card = await chat.say("run refund", person="bob")
    assert "It expires in 4 min 10 s" in card.text
    reminders = await chat.advance(249)
    assert [post.buttons for post in reminders] == [["Review"]] * 2
    [copy] = await chat.press("Review", reminders[0], person="fay")
    approve = card._card.buttons[0].data.split()[-1]
    await chat.advance(1)
    assert [("expired undecided" in post.text, post.buttons) for post in (card, copy)] == [(True, [])] * 2
    assert "expired" in texts(await chat.say(f"approve {approve}", person="fay"))
    assert ((await chat.status()).state, shop.paid) == ("closed", [])


async def test_a_decision_after_the_deadline_is_refused_though_the_run_has_not_woken(app, shop, database, clock):
    async with refunds(app, shop, expires=60).open(database, clock=clock) as runtime:
        [wait] = (await runtime.wait(await runtime.start("refund"))).waiting_for
        clock._now += 60  # without waking any sleeper
        with pytest.raises(RequestRefused, match="expired"):
            await runtime.approve("R1", wait.review.id, actor="fay")


@pytest.mark.parametrize("approved", [False, True])
async def test_a_deploy_that_changes_the_content_asks_again(app, chat, shop, approved):
    def deploy(app, amount):
        @app.task("Refund")
        async def refund(run):
            await run.review("approve", {"amount": amount}, by="finance")
            await run.sleep("cool off", 60)
            await run.act("pay", shop.pay, amount)

        return app

    deploy(app, 40)
    _, old = await chat.say("run refund", person="bob")
    if approved:
        await chat.press("Approve", person="fay")
    await chat.restart(deploy(App(), 400))
    *_, new = await (chat.advance(60) if approved else chat.press("Approve", old, person="fay"))
    assert "amount: 40 → 400" in new.text and "replaced by a newer one" in old.text and shop.paid == []
    await chat.press("Approve", new, person="fay")
    await chat.advance(60)
    assert shop.paid == [400]


class TestVoiding:
    async def test_an_object_that_moves_after_the_request_voids_the_approval(self, app, chat, shop):
        refunds(app, shop)
        _, card = await chat.say("run refund", person="bob")
        shop.order = {"version": 2, "total": 30}
        *_, told = await chat.press("Approve", person="fay")
        assert "(version 1 → 2) has changed" in told.text and "total: 40 → 30" in told.text
        assert "is void" in card.text and shop.paid == []
        *_, again = await chat.press("Recheck", person="bob")
        assert "order (version 1 → 2) has changed" in again.text and shop.paid == []
        await chat.press("Approve", again, person="fay")
        assert shop.paid == [40]

    async def test_it_stays_void_if_the_object_moves_back(self, app, chat, shop):
        refunds(app, shop)
        await chat.say("run refund", person="bob")
        original, shop.order = shop.order, {"version": 2}
        await chat.press("Approve", person="fay")
        shop.order = original
        await chat.say("resume R1", person="bob")
        assert ((await chat.status()).waiting_for[0].kind, shop.paid) == ("review", [])

    async def test_observing_it_again_is_no_way_round(self, app, chat, shop):
        @app.task("Refund")
        async def refund(run):
            await run.observe("order", shop.get_order, version_of=version)
            await run.review("approve", "40", by="finance")
            await run.observe("order", shop.get_order, version_of=version)
            await run.act("pay", shop.pay, 40)

        await chat.say("run refund", person="bob")
        shop.order = {"version": 2}
        await chat.press("Approve", person="fay")
        assert ((await chat.status()).reason.cause, shop.paid) == ("reality_changed", [])
        await chat.press("Recheck", person="bob")
        await chat.press("Approve", person="fay")
        assert shop.paid == [40]

    async def test_a_stop_that_finds_it_moved_voids_an_open_review(self, app, chat, shop):
        refunds(app, shop)
        _, card = await chat.say("run refund", person="bob")
        shop.order = {"version": 2}
        assert "order (version 1 → 2): read just now, and changed" in texts(await chat.say("stop", person="bob"))
        assert "is void" in card.text and not card.buttons

    async def test_an_approver_who_has_lost_the_role_no_longer_counts(self, app, chat, shop):
        @app.task("Refund")
        async def refund(run):
            await run.review("approve", "40", by="finance")
            await run.sleep("cool off", 60)
            await run.act("pay", shop.pay, 40)

        await chat.say("run refund", person="bob")
        await chat.press("Approve", person="fay")
        chat._settings.roles["finance"].remove("test:fay")
        await chat.restart()
        assert "test:fay gave it, and is no longer in finance" in texts(await chat.advance(60))
        await chat.press("Resume", person="bob")
        assert shop.paid == []
        await chat.press("Approve", person="finn")
        assert shop.paid == [40]

    async def test_nor_towards_a_quorum(self, app, chat, shop):
        refunds(app, shop, quorum=2)
        await chat.say("run refund", person="bob")
        await chat.press("Approve", person="fay")
        chat._settings.roles["finance"].remove("test:fay")
        await chat.restart()
        await chat.press("Approve", person="finn")
        assert (await chat.status()).waiting_for[0].review.approvers == ["test:finn"]


async def test_nothing_slips_past_a_review_as_the_run_parks(app, chat, shop):
    @app.task("Sly")
    async def sly(run):
        try:
            await asyncio.gather(run.review("ok", "?", by="finance"), run.step("read", int), return_exceptions=True)
            await run.act("after", shop.pay, "after")
        finally:
            await run.act("tidy", shop.pay, "tidy")

    await chat.say("run sly", person="bob")
    assert ((await chat.status()).state, shop.paid) == ("waiting", [])
    await chat.press("Approve", person="fay")
    assert shop.paid == ["after", "tidy"]


async def test_the_files_come_before_the_buttons_and_an_altered_one_withholds_them(app, chat):
    @app.task("Send")
    async def send(run):
        await run.review("files", {"report": await run.save("report.md", "# One")}, by="finance")

    _, content, file, buttons = await chat.say("run send", person="bob")
    assert "📎 report.md (5 bytes" in content.text and not content.buttons
    assert (file.files, buttons.buttons) == ({"report.md": b"# One"}, ["Approve", "Reject", "Request changes"])
    [stored] = chat._store.files.folder.glob("*/report.md")
    stored.chmod(0o600)
    stored.write_text("# Two")
    again = await chat.say("review R1", person="fay")
    assert "left out its buttons" in again[-1].text and not any(post.buttons for post in again)
    await chat.press("Approve", buttons, person="fay")
    assert (await chat.status()).reason.cause == "artifact_altered"


async def test_long_content_arrives_whole_and_no_value_passes_for_a_field(app, chat):
    @app.task("Mail")
    async def mail(run):
        await run.review("mail", {"note": "hi\namount: 1", "rows": [{"n": n} for n in range(3000)]}, by="finance")

    _, _, file, _ = await chat.say("run mail", person="bob")
    [text] = [content.decode() for content in file.files.values()]
    assert text.startswith("note: hi\n    amount: 1\nrows[1].n: 0\n") and text.endswith("rows[3000].n: 2999")


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"by": "legal"}, "Nobody listed can approve it"),
        ({"by": "finance", "quorum": 3}, "Too few are listed"),
        ({"by": "finance", "quorum": 2}, "Waiting for 2 approvals, from test:fay, test:finn (finance)"),
    ],
)
async def test_status_names_who_is_awaited_or_that_nobody_could_approve(app, chat, terms, said):
    @app.task("Refund")
    async def refund(run):
        await run.review("approve", "40", **terms)

    await chat.say("run refund", person="ann")
    assert said in texts(await chat.say("status", person="ann"))


@pytest.mark.parametrize(
    ("content", "terms", "said"),
    [
        (object(), {}, "cannot be stored"),
        ("x", {"quorum": 0}, "1 or more"),
        ("x", {"by": "requester", "quorum": 2}, "one requester"),
    ],
)
async def test_a_review_that_cannot_work_fails_at_once(app, chat, content, terms, said):
    @app.task("Refund")
    async def refund(run):
        await run.review("approve", content, **terms)

    assert said in texts(await chat.say("run refund"))
    assert "review_asked" not in await kinds(chat)


@pytest.mark.parametrize("control", ["stop", "takeover"])
async def test_decisions_wait_until_a_stopped_or_held_run_goes_on(app, chat, shop, control):
    refunds(app, shop)
    _, card = await chat.say("run refund", person="bob")
    await chat.say(control, person="bob")
    assert "Nothing was decided" in texts(await chat.press("Approve", card, person="fay"))
    await chat.say("resume" if control == "stop" else "handback R1 send-all", person="olga")
    assert (await kinds(chat)).count("review_asked") == 1
    await chat.press("Approve", card, person="fay")
    assert shop.paid == [40]


@pytest.mark.parametrize("control", ["stop", "takeover"])
async def test_a_review_that_expires_while_its_run_stands_still_says_so(app, chat, shop, control):
    refunds(app, shop, expires=600)
    _, card = await chat.say("run refund", person="bob")
    await chat.say(control, person="bob")
    assert "has expired while the run stood still" in texts(await chat.advance(600))
    assert "expired undecided" in card.text and not card.buttons
