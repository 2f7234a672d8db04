"""Tasks with a marker in every field that is not for a guest. What a guest may read has the guest's own word in it."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel

from handrail import App, Budget, Close, Evidence, NotApplied, Run, Schedule
from tests.support.agents import Script
from tests.support.fakes.models import Call

MARK = "zqxj"
"""No word, digest or id has these letters. Each marker goes on to name its field, so a leak says where it came from."""
REVIEWERS, SENIORS, EXPERTS = "zqxjreviewers", "zqxjseniors", "zqxjexperts"
STEPS = 7331
MISFIT = 666
"""The validator refuses this number."""
GATES = []
"""The first step of every course lasts until these are opened."""

app = App()


def _fits(number):
    if number == MISFIT:
        raise ValueError("zqxjcomplaint")
    return number


Number = Annotated[int, AfterValidator(_fits)]


class Content(BaseModel):
    zqxjfield: str


async def _echo(value):
    return value


async def _fail(*_):
    raise LookupError("zqxjexception")


async def _send(action, argument):
    return {"id": "zqxjreceipt"}


async def _refuse(action, argument):
    raise NotApplied("zqxjrefusal")


async def _count(run):
    run.progress(1, 2, "zqxjprogress")
    for gate in GATES:
        await gate()


async def _prove():
    return Evidence("zqxjevidence")


async def zqxjtool(argument: str) -> str:
    return "zqxjtoolresult"


async def asks(run, word):
    await run.ask("zqxjask", f"How many {word}?", Number, remind=600)
    await run.ask("zqxjchoice", f"Which {word}?", Literal["red", "blue"], expires=1200)


async def is_reviewed(run, word):
    await run.observe("zqxjobservation", _echo, "zqxjobserved")
    content, escalation = Content(zqxjfield="zqxjcontent"), {"escalate_after": 600, "escalate_to": SENIORS}
    await run.review("zqxjreview", content, REVIEWERS, allow_self=True, editable="zqxjfield", remind=600, **escalation)


async def is_in_doubt(run, word):
    await run.each("zqxjbatch", ["zqxjkey"], lambda run, key: run.act("zqxjitem", _send, key))
    await run.verify("zqxjcheck", _prove)
    await run.save("zqxjfile.txt", "zqxjsaved")
    await run.act("zqxjaction", _fail, "zqxjargument")


async def ends_at_once(run, word):
    await run.act("zqxjaction", _send, "zqxjargument")
    await run.verify("zqxjcheck", _prove)
    await run.save("zqxjfile.txt", "zqxjsaved")
    await run.say(f"Here is the label for your {word}.", await run.save("label.txt", f"One {word}"))


async def is_confirmed(run, word):
    await run.review("zqxjconfirmation", await run.save("zqxjfile.txt", "zqxjsaved"), by="requester")


async def fails(run, word):
    await run.step("zqxjfailing", _fail, "zqxjargument")


async def is_refused(run, word):
    await run.act("zqxjaction", _refuse, "zqxjargument", attempts=1)


async def is_not_verified(run, word):
    await run.verify("zqxjcheck", _echo, False)


async def hands_over(run, word):
    await run.hand_over("zqxjhandover", risks="zqxjrisk", options="zqxjoption", forbidden="zqxjforbidden")


async def awaits_a_signal(run, word):
    await run.act("zqxjaction", _send, "zqxjargument")
    async with run.resource("zqxjresource"):
        await run.wait_for("zqxjsignal", expires=7200)
    await run.wait_for("zqxjevent", key="zqxjkey", expires=7200)


async def asks_a_role(run, word):
    await run.ask("zqxjrolequestion", "zqxjquestion?", Literal["zqxjanswer", "zqxjother"], by=EXPERTS, remind=600)


async def uses_an_agent(run, word):
    script = Script(["zqxjagentwords", Call("zqxjtool", {"argument": "zqxjtoolargument"})], "zqxjagentanswer")
    await run.agent("zqxjagent", script.agent(zqxjtool), "Look into it", by=REVIEWERS)


async def sees_a_change(run, word):
    versions = iter(range(10**6))
    await run.observe("zqxjobservation", lambda: f"zqxjobserved{next(versions)}")
    await run.act("zqxjaction", _send, "zqxjargument")


async def runs_late(run, word):
    await run.messages()
    await run.sleep("zqxjsleep", 5 * 86_400)


async def closes(run, word):
    raise Close("zqxjclosed")


COURSES = [
    *(asks, is_reviewed, is_in_doubt, ends_at_once, is_confirmed, fails, is_refused, is_not_verified, hands_over),
    *(awaits_a_signal, asks_a_role, uses_an_agent, sees_a_change, runs_late, closes),
]


async def _take_course(run, course, word):
    run.plan("zqxjstep", "zqxjplan")
    await run.step("zqxjstep", _count, run)
    await course(run, word)
    return f"Your {word} is settled."


@app.task(
    "Refund of {word}",
    guests=True,
    unique="{order}",
    budget=Budget(steps=STEPS, deadline=86_400),
    risks="zqxjrisk",
    options="zqxjoption",
    forbidden="zqxjforbidden",
)
async def refund(run: Run, order: Number, word: str):
    return await _take_course(run, COURSES[order % len(COURSES)], word)


@app.task("Your request", guests=True, default=True)
async def support(run: Run, text: str):
    return await _take_course(run, COURSES[ord(text[0]) % len(COURSES)], "request")


@app.task("zqxjgoal {order}")
async def zqxjtask(run: Run, order: Number, zqxjinput: str):
    """zqxjdocstring"""
    return await _take_course(run, COURSES[order % len(COURSES)], "zqxjword")


@app.task("zqxjschedulegoal", schedule=Schedule("0 9 * * *", missed="once"))
async def zqxjschedule(run: Run):
    return "zqxjscheduleresult"
