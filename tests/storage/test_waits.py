import pytest

from handrail import Run
from handrail.storage.store import Store
from handrail.storage.tables import waits
from handrail.storage.tables.search import Scope
from handrail.storage.tables.waits import Person


def lost(action):
    raise TimeoutError


@pytest.fixture
async def waiting(app, database, clock):
    """Lists the goals of the runs that wait, with their total."""

    @app.task("{case}")
    async def job(run: Run, case: str) -> None:
        match case:
            case "late":
                await run.sleep("first", 600)
                await run.review("send", "text", by="legal", quorum=2)
            case "review" | "stopped":
                await run.review("send", "text", by="legal")
            case "question":
                await run.ask("size", "Which size?")
            case "question to legal":
                await run.ask("terms", "Which terms?", by="legal")
            case "blocked" | "closed" | "token":
                await run.act("pay", lost)
            case "held" | "claimed":
                await run.hand_over("Help")
            case "signal":
                await run.wait_for("go")

    cases = ["late", "review", "question", "question to legal", "blocked", "closed", "token", "held", "claimed"]
    cases += ["signal", "stopped", "done"]
    async with app.open(database, clock=clock) as runtime, Store.open(database) as store:
        started = {}
        for case in cases:
            started[case] = await runtime.start("job", {"case": case}, actor="token:ci" if case == "token" else "ann")
            await runtime.wait(started[case])
            clock.advance(1)
        await runtime.stop(started["stopped"])
        await runtime.close(started["closed"])
        await runtime.claim(started["claimed"], actor="olga")
        clock.advance(600)
        [wait] = (await runtime.wait(started["late"])).waiting_for
        await runtime.approve(started["late"], wait.review.id, actor="lee")

        async def listed(scope=None, limit=20, person=None):
            found, total = await store.read(lambda tx: waits.longest(tx, scope, limit, person))
            return [run.goal for run in found], total

        yield listed


@pytest.mark.parametrize("many", [0, waits.MANY_GOING])
async def test_the_longest_wait_comes_first_and_the_total_ignores_the_limit(waiting, monkeypatch, many):
    monkeypatch.setattr(waits, "MANY_GOING", many)
    every = ["review", "question", "question to legal", "blocked", "token", "held", "claimed", "closed", "late"]
    assert await waiting() == (every, 9)
    assert await waiting(limit=2) == (every[:2], 9)
    assert await waiting(limit=0) == ([], 9)
    assert await waiting(Scope(audiences=["legal"])) == (["review", "question to legal", "late"], 3)
    assert await waiting(Scope(chats=["elsewhere"])) == ([], 0)


async def test_a_person_gets_only_the_waits_that_they_can_act_on(waiting):
    theirs = {
        Person("ann", ("member",)): ["question", "blocked", "closed"],
        Person("ann", ("legal",)): ["question", "question to legal", "blocked", "closed"],
        Person("lou", ("legal",)): ["review", "question to legal", "late"],
        Person("lee2", ("legal",), ("lee",)): ["review", "question to legal"],
        Person("olga", ("operator",)): ["token", "held", "claimed", "closed"],
        Person("otto", ("operator",)): ["token", "held", "closed"],
        Person("%", ()): [],
    }
    assert {person: (await waiting(person=person))[0] for person in theirs} == theirs
