"""Forcing a stop from the chat, and what is said of a worker's faults. The test plays the supervisor."""

import asyncio
import threading
from functools import partial

import pytest

from handrail.bot.wording.catalogue import Words
from handrail.runtime.state.runs import STOP_GRACE
from handrail.runtime.state.worker_faults import Diagnosis, WorkerId, recover
from handrail.runtime.worker.locks import supervising
from handrail.storage.records.runs import Interruption
from handrail.storage.tables import runs
from handrail.testing import Chat
from tests.support.gate import Gate
from tests.support.teams import ROLES, kinds, texts

SITE = {"file": "payroll.py", "line": 7}
FROZE = Diagnosis(Interruption.WORKER_FROZE, {"seconds": 20}, {1: SITE}, is_proof=True)


@pytest.fixture(params=["en", "zh"])
async def chat(request, app):
    let_go, gate, loop = threading.Event(), Gate(), asyncio.get_running_loop()
    sending = asyncio.Event()

    def pay(action):
        loop.call_soon_threadsafe(sending.set)
        let_go.wait(60)

    @app.task("Pay", guests=True)
    async def payment(run):
        await run.act("pay", pay)

    @app.task("Think", guests=True)
    async def think(run, attempts: int = 3):
        await run.step("think", gate, attempts=attempts)

    @app.task("Hang")
    async def hang(run):
        """To the records, this is a run whose worker has frozen."""
        run.plan("read", "crunch")
        await run.step("read", int)
        await gate()

    async with Chat(app, roles=ROLES, language=request.param, guests=["gus"]) as chat:
        chat.words, chat.gate, chat.sending = Words(request.param, 0), gate, sending
        chat.force = chat.words("command.force")
        yield chat
        let_go.set()
        gate.open()


@pytest.fixture
async def supervised(chat):
    async with supervising(chat._store, is_one_of_many=False):
        yield


async def until(chat, holds, run="R1"):
    while not holds(status := await chat.runtime.status(run)):
        await asyncio.sleep(0)
    return status


async def ignoring_a_stop(chat):
    await chat.say("/run payment", person="bob", wait=False)
    await chat.sending.wait()
    await chat.runtime.stop("R1", actor="test:bob")
    await until(chat, lambda status: status.stopping.awaiting)
    chat.clock.advance(STOP_GRACE)
    await until(chat, lambda status: status.state == "blocked")
    await chat.settle()


async def end_worker(chat, diagnosis):
    await chat._store.write(partial(recover, WorkerId(), diagnosis, {}, chat.clock.now()))


async def test_an_operator_is_told_the_cost_and_it_is_stopped_only_once_the_worker_is_dead(chat, supervised):
    await ignoring_a_stop(chat)
    assert chat.words("next.force") in chat.posts[-1].text
    [asked] = await chat.press(chat.words("button.force"), person="olga")
    assert chat.words("force.cost", run="R1") in asked.text and "stop_forced" not in await kinds(chat)
    await chat.press(chat.words("button.force_now"), person="olga")
    assert (await chat.status()).stopping.forced_by == "test:olga" and "stopped" not in await kinds(chat)
    [again] = await chat.say(f"{chat.force} R1", person="otto")
    assert again.text == chat.words("refusal.forced_already", run="R1")
    await end_worker(chat, Diagnosis(Interruption.REPLACED))
    [report] = await chat.settle()
    assert "olga" in report.text and chat.words("stop.unknown") in report.text
    status = await chat.status()
    assert (status.state, status.in_doubt, status.unsettled[0].alive) == ("stopped", 1, False)
    assert [each.actor async for each in chat.runtime.history("R1") if each.kind == "stop_forced"] == ["test:olga"]
    assert not any(chat.words("button.force") in post.buttons for post in chat.posts)


async def test_it_can_be_forced_by_typed_words_alone(chat, supervised):
    await ignoring_a_stop(chat)
    [asked] = await chat.say(f"{chat.force} R1", person="olga")
    command = asked.text.splitlines()[-1].replace("：", ": ").partition(": ")[2]
    await chat.say(f"{command}?", person="olga")
    assert "stop_forced" not in await kinds(chat)
    await chat.say(command, person="olga")
    assert "stop_forced" in await kinds(chat)


async def test_anyone_else_is_refused_on_record(chat, supervised):
    await ignoring_a_stop(chat)
    await chat.press(chat.words("button.force"), person="olga")
    refused = await chat.press(chat.words("button.force_now"), person="bob")
    refused += await chat.say(f"{chat.force} R1", person="bob")
    assert [post.text for post in refused] == [chat.words("control.operators_only", run="R1", command=chat.force)] * 2
    assert "stop_forced" not in await kinds(chat)
    recorded = await chat._store.read(lambda tx: tx.rows("SELECT person, tried, run_id, attempts FROM refusals"))
    assert recorded == [("test:bob", "force", 1, 1)] * 2


@pytest.mark.parametrize("person", ["bob", "olga"])
async def test_a_run_that_has_not_been_asked_to_stop_is_asked_at_once_and_not_forced(chat, supervised, person):
    await chat.say("/run think", person="bob", wait=False)
    await chat.gate.reached.wait()
    said = texts(await chat.say(f"{chat.force} R1", person=person))
    assert (await chat.status()).state == "stopped" and "stop_forced" not in await kinds(chat)
    assert (chat.words("force.for_operators") in said) == (person == "bob")


async def test_with_no_worker_process_it_says_so_and_offers_no_button(chat):
    await ignoring_a_stop(chat)
    assert chat.words("button.force") not in chat.posts[-1].buttons
    [refused] = await chat.say(f"{chat.force} R1", person="olga")
    assert refused.text == chat.words("refusal.no_worker_process", run="R1")
    with pytest.raises(Exception, match="no `handrail serve` has it"):
        await chat.runtime.stop("R1", force=True, actor="test:olga")


async def thinking(chat, *names):
    for run in names:
        await until(chat, lambda status: status.current, run)


async def test_the_culprit_is_named_with_its_line_and_fix_and_the_others_lose_no_attempt(chat):
    for inputs in ("attempts=1", "", "attempts=1"):
        await chat.say(f"/run think {inputs}", person="bob", wait=False)
    await thinking(chat, "R1", "R2", "R3")
    await end_worker(chat, FROZE)
    chat.gate.open()
    said = texts(await chat.settle())
    assert chat.words("worker_fault.at_line", **SITE) in said and chat.words("worker_fix.froze") in said
    assert chat.words("notice.worker_froze") in said
    assert [each.detail["attempt"] async for each in chat.runtime.history("R2") if each.kind == "step_done"] == [1]
    assert chat.words("fault.worker_froze") in texts(
        await chat.say(f"{chat.words('command.history')} R2", person="bob")
    )
    assert (await chat.status("R3")).reason.cause == "attempts_spent"  # it allows no second attempt
    await chat.runtime.resume("R1", actor="test:bob")
    assert (await chat.runtime.wait("R1")).state == "completed"


@pytest.mark.parametrize("fault", [FROZE, Diagnosis(Interruption.WORKER_DIED, {"exit_code": 1})], ids=["own", "other"])
async def test_a_stop_after_a_fault_does_not_claim_that_a_step_never_started(chat, fault):
    await chat.say("/run hang", person="bob", wait=False)
    await chat.gate.reached.wait()

    def end_and_stop(tx):
        recover(WorkerId(), fault, {}, chat.clock.now(), tx)
        runs.update(tx, 1, wake_at=chat.clock.now() + 60)  # or it would carry on before the stop

    await chat._store.write(end_and_stop)
    await chat.runtime.stop("R1", actor="test:bob")
    said = texts(await chat.settle())
    assert chat.words("stop.no_start", names="crunch") in said and chat.words("stop.unrecorded_starts") in said
    assert chat.words("stop.never_started", names="crunch") not in said


async def test_a_run_that_has_long_been_in_no_call_may_be_stuck(chat):
    await chat.say("/run hang", person="bob", wait=False)
    await chat.gate.reached.wait()
    chat.clock.advance(9)
    await chat.say("is R1 stuck?", person="bob", wait=False)
    await until(chat, lambda _: "Last progress" in texts(chat.posts))
    assert "Perhaps. It is running." in texts(chat.posts)


async def test_a_guest_is_shown_no_file_name(chat):
    await chat.say("/run think", person="gus", wait=False)
    await thinking(chat, "R1")
    await end_worker(chat, FROZE)
    await chat.settle()
    await chat.say("/status", person="gus")
    assert "payroll" in texts(chat.posts) and "payroll" not in texts(chat.seen_by("gus"))


async def test_from_a_guest_it_is_only_a_wish_to_cancel(chat, supervised):
    await chat.say("/run think", person="gus", wait=False)
    await thinking(chat, "R1")
    chat.gate.open()
    await chat.settle()
    said = await chat.say(f"{chat.force} R1", person="gus")
    assert said and texts(said) == texts(await chat.say(f"{chat.words('command.stop')} R1", person="gus"))
