"""Status, the stop's report, the takeover package and lists all say the same of an action, and it is true."""

import asyncio

import pytest

from handrail.testing import Chat
from tests.support.shop import version
from tests.support.teams import texts


@pytest.fixture
def refund(app, shop):
    @app.task("Refund order {order}")
    async def refund(run, order: int = 1001):
        run.plan("pay", "mail")
        await run.act("pay", shop.pay, order)
        await run.act("mail", shop.pay, "mail")


def lines_with(word, text):
    return [line for line in text.splitlines() if word in line]


@pytest.fixture
def resolved(chat, refund, shop):
    """What the status and the package say, once a person has resolved a payment in doubt."""

    async def resolved(fault, outcome):
        shop.faults = [fault]
        await chat.say("run refund", person="bob")
        await chat.say("stop", person="bob")
        await chat.say(f"resolve R1 pay {outcome}", person="olga")
        said = [texts(await chat.say(words, person="bob")) for words in ("status R1", "takeover R1")]
        assert (await chat.status()).state == "held"
        return said

    return resolved


async def test_a_payment_attested_during_a_takeover_is_not_left_to_do(chat, refund, shop):
    shop.faults = ["lose the answer"]
    await chat.say("run refund", person="bob")
    package = texts(await chat.say("takeover", person="bob"))
    assert lines_with("Never started", package) == ["Never started: mail"]
    await chat.say("claim", person="olga")
    await chat.say("resolve R1 pay done RF-1", person="olga")
    status = texts(await chat.say("status R1", person="bob"))
    assert "• pay (1001): done, according to test:olga, after the run had sent it → RF-1" in status
    assert lines_with("Left (planned)", status) == ["Left (planned): mail"]


@pytest.mark.parametrize(
    ("fault", "outcome", "line"),
    [
        ("lose the answer", "done RF-1", "done, according to test:olga, after the run had sent it → RF-1"),
        ("lose the request", "not-done", "sent, and did not take effect, according to test:olga. Reference: {}"),
        ("lose the answer", "skip", "sent, then skipped by test:olga, so it may have taken effect. Reference: {}"),
    ],
)
async def test_what_was_sent_stays_in_sight_with_whose_word_settled_it(resolved, shop, fault, outcome, line):
    for text in await resolved(fault, outcome):
        assert f"• pay (1001): {line.format(shop.keys[0])}" in text
        assert "No outside changes" not in text
        assert all("pay" not in line for line in lines_with("Never started", text) + lines_with("Left (", text))


async def test_a_run_closed_with_a_payment_in_doubt_is_flagged_until_that_is_resolved(chat, refund, shop):
    shop.faults = ["lose the answer"]
    await chat.say("run refund", person="bob")
    await chat.runtime.close("R1", "given up", actor="test:bob")
    for order in range(12):
        await chat.say(f"run refund order={order}", person="bob")
    await chat.advance(30 * 86_400)
    lists = [("runs", "bob"), ("status R1", "bob"), ("waiting for me", "bob"), ("waiting for me", "olga")]
    for words, person in lists:
        assert "Closed, with an outcome unknown" in texts(await chat.say(words, person=person)), words
    await chat.say("resolve R1 pay done RF-1", person="olga")
    for words, person in lists:
        assert "with an outcome unknown" not in texts(await chat.say(words, person=person)), words
    assert ((await chat.status("R1")).state, shop.paid.count(1001)) == ("closed", 1)


async def test_every_list_that_is_cut_says_so_and_where_the_rest_is(app, chat, shop):
    @app.task("Pay all")
    async def task(run, inputs: dict[str, int]):
        await run.each("pay", range(13), lambda run, number: run.act("pay", shop.pay, number), limit=13)

    shop.faults = ["lose the answer"] * 13
    inputs = {f"input {number}": number for number in range(12)}
    await chat.runtime.start("task", {"inputs": inputs}, actor="test:bob")
    await chat.settle()
    assert "And 10 more whose outcome is unknown (see the history)" in texts(await chat.say("status R1", person="bob"))
    posts = await chat.say("takeover R1", person="bob")
    package, files = texts(posts), {name: data.decode() for post in posts for name, data in post.files.items()}
    assert len(set(lines_with("Do not send", package))) == 10
    assert "Nor the 3 others that may have taken effect (see R1-actions.txt)" in package
    assert "more lines of inputs (see R1-inputs.txt)" in package
    assert all(key in files["R1-actions.txt"] for key in shop.keys)
    assert all(name in files["R1-inputs.txt"] for name in inputs)


async def test_the_history_counts_every_payment_in_doubt(app, chat, shop):
    @app.task("Pay all")
    async def task(run):
        await asyncio.gather(*(run.act("pay", shop.pay, number) for number in range(25)))

    shop.faults = ["lose the answer"] * 25
    await chat.say("run task", person="bob")
    posts = await chat.say("history R1", person="bob")
    history = texts(posts) + "".join(data.decode() for post in posts for data in post.files.values())
    *_, line = lines_with("Open:", history)
    assert line.count("(unknown)") + int(line.split()[-2]) == len(shop.keys) == 25


async def test_a_halted_run_counts_the_writes_that_have_landed(app, chat, shop):
    async def deploy(run, region):
        await run.act("deploy", shop.pay, region)
        await run.verify("smoke", lambda: False)

    @app.task("Roll out")
    async def rollout(run):
        await run.act("migrate", shop.pay, "database")
        await run.each("region", ["eu", "us", "ap"], deploy)

    *_, halted = await chat.say("run rollout", person="bob")
    assert len(shop.paid) == 4
    assert "4 outside changes made" in halted.text and "migrate (database): done" in halted.text
    assert "4 outside changes made" in texts(await chat.say("runs", person="bob"))


@pytest.mark.parametrize("control", ["stop", "takeover", "resume"])
async def test_an_object_that_is_no_longer_watched_is_read_again_and_blocks_nothing(app, chat, shop, control):
    @app.task("Refund")
    async def task(run):
        await run.observe("order", shop.get_order, version_of=version)
        await run.act("pay", shop.pay, 40, changes=["order"])
        await run.wait_for("go")
        await run.act("mail", shop.pay, "mail")

    await chat.say("run task", person="bob")
    if control == "resume":
        await chat.say("stop", person="bob")
    shop.order, reads = {"version": 9, "total": 15}, shop.reads
    said = texts(await chat.say(control, person="bob") + await chat.say("status R1", person="bob"))
    assert (shop.reads - reads, "version: 9, total: 15" in said) == (1, True)
    if control == "resume":
        await chat.runtime.signal("R1", "go", actor="test:bob")
        await chat.settle()
        assert shop.paid == [40, "mail"]


@pytest.mark.parametrize("language", ["en", "zh"])
async def test_a_kept_signal_shows_beside_what_the_run_waits_for(app, language):
    @app.task("Deploy")
    async def task(run):
        await run.wait_for("build")

    async with Chat(app, language=language) as chat:
        await chat.say("run task")
        await chat.runtime.signal("R1", "biuld", actor="terminal:you")
        status = texts(await chat.say("status R1" if language == "en" else "状态 R1"))
    assert lines_with("biuld", status) and lines_with("build", status)
    assert ("kept until a wait takes them: biuld" in status) == (language == "en")
