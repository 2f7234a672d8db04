"""Where questions about the records meet a run's own question, a default task and a long queue."""

import pytest

from handrail import App, Run
from handrail.testing import Chat


@pytest.mark.parametrize(
    ("question", "kind", "reply", "answers"),
    [
        ("登录好了吗？", bool, "好了", [True]),
        ("登录好了吗？", str, "好了", ["好了"]),
        ("Have you signed in?", bool, "done", [True]),
        ("要删除这张表吗？", bool, "好了", []),
        ("Shall I delete the table?", bool, "done", []),
    ],
)
async def test_done_answers_only_a_question_that_asked_for_it(question, kind, reply, answers):
    app, got = App(), []

    @app.task("Export")
    async def export(run: Run) -> None:
        got.append(await run.ask("ready", question, kind))

    async with Chat(app) as chat:
        for message in ("run export", "现在到哪了", reply):
            await chat.say(message)
    assert got == answers


async def test_what_is_not_about_the_records_goes_to_the_default_task():
    app, heard = App(), []

    @app.task("{message}", default=True)
    async def helpdesk(run: Run, message: str) -> None:
        heard.append(message)

    @app.task("Refund order {order}")
    async def refund(run: Run, order: str) -> None: ...

    requests = ["My mug arrived broken, please refund me", "what can you do?", "find me a good mug"]
    async with Chat(app) as chat:
        await chat.say("run refund order=1001")
        for message in requests:
            await chat.say(message)
        assert "R1" in (await chat.say("who started the refund of 1001?"))[0].text
        assert "Nothing failed today" in (await chat.say("what failed today?"))[0].text
    assert heard == requests


@pytest.mark.slow
async def test_a_long_queue_of_reviews_is_listed_oldest_first_with_its_true_count():
    app = App()

    @app.task("Refund order {order}")
    async def refund(run: Run, order: int) -> None:
        await run.review("approve", order, by="finance")

    async with Chat(app, roles={"finance": ["fay"]}) as chat:
        for order in range(300):
            await chat.runtime.wait(await chat.runtime.start("refund", {"order": order}))
            chat.clock.advance(1)
        await chat.settle()
        [listed] = await chat.say("runs waiting", person="fay", private=True)
    assert "300 need you, the oldest first." in listed.text and "290 more" in listed.text
    assert listed.buttons[:2] == ["Review R1", "Review R2"]


async def test_a_request_that_follows_a_runs_question_is_not_its_answer():
    app, names = App(), []

    @app.task("Cut a release")
    async def release(run: Run) -> None:
        names.append(await run.ask("name", "What shall I call it?"))

    @app.task("Refund {amount} on order {order}")
    async def refund(run: Run, order: str, amount: int) -> None: ...

    async with Chat(app) as chat:
        await chat.say("run release")
        [offer] = await chat.say("refund 30 on order 1020")
        assert "Start “Refund 30 on order 1020”?" in offer.text and "answer R1" in offer.text
    assert names == []


async def test_a_question_about_the_money_is_not_answered_about_the_email():
    app = App()

    async def time_out(_):
        raise TimeoutError

    @app.task("Refund order {order}")
    async def refund(run: Run, order: str) -> None:
        await run.act("pay", lambda _: "RF-7")
        await run.act("email", time_out)

    async with Chat(app) as chat:
        await chat.say("run refund order=1005")
        assert "Yes. “pay” is done: RF-7" in (await chat.say("did the money for 1005 go out?"))[0].text
        assert "Not known. “email”" in (await chat.say("did the email for 1005 go out?"))[0].text
