"""What people are shown before, during and after an undo, and who may ask for one."""

import pytest

from handrail import Run
from handrail.testing import Chat
from tests.support.fleet import Fleet
from tests.support.teams import ROLES, texts


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
async def chat(app, fleet):
    @app.task("Release v2")
    async def release(run: Run, then: str = "wait", reviewed: bool = False, migrates: bool = False):
        if reviewed:
            await run.review("approve", "v2", by="finance")
        if migrates:
            await fleet.release(run, "db", name="migrate", undo=None, undo_check=None)
        await run.observe("eu", fleet.read, "eu", version_of=lambda state: state["version"])
        await fleet.release(run, "us", "eu")
        if then == "wait":
            await run.wait_for("go")
            await fleet.release(run, "ap")
        elif then != "end":
            await run.verify("smoke", lambda: False, otherwise=then)

    @app.task("Book a trip", guests=True)
    async def book(run: Run, fails: bool = False, mails: bool = False, books: bool = True):
        await fleet.release(run, *["mail"] * mails, name="send", undo=None, undo_check=None)
        await fleet.release(run, *["hotel"] * books, name="book")
        return await run.undo("a fraud score of 97") if fails else "It is booked."

    @app.task("Send the newsletter")
    async def newsletter(run: Run):
        await fleet.release(run, "mail", name="send", undo=None, undo_check=None)
        await run.wait_for("go")

    async with Chat(app, roles=ROLES, guests=["gus"]) as chat:
        yield chat


async def test_a_failed_check_reads_as_rolled_back_wherever_the_run_is_shown(chat):
    ending = (await chat.say("run release then=undo", person="bob"))[-1].text
    assert "↩️ R1" in ending and "Rolled back\nThe check “smoke” failed." in ending
    assert "Reversed:\n• deploy (eu)\n• deploy (us)" in ending
    for question in ("status", "runs", "what happened to R1?"):
        assert "rolled back" in texts(await chat.say(question, person="bob")).lower()
    assert "It was done, and then rolled back." in texts(await chat.say("did the release go out?", person="bob"))


@pytest.mark.parametrize("words", ["undo", "undo R1", "roll it back", "please revert the release", "回滚", "请回滚 R1"])
async def test_nothing_is_reversed_until_the_plan_is_confirmed(chat, fleet, words):
    await chat.say("run release migrates=yes", person="bob")
    await chat.say("stop", person="bob")
    [plan] = await chat.say(words, person="bob")
    assert plan.text.index("eu") < plan.text.index("us") < plan.text.index("db") and fleet.reverted == []
    ending = (await chat.press(plan.buttons[0], person="bob"))[-1].text
    assert fleet.reverted == ["eu", "us"] and "deploy ap" not in fleet.calls
    assert "Partly rolled back" in ending and "Still in place:\n• migrate (db): the task gives no way" in ending


@pytest.mark.parametrize("then", ["block", "raise"])
async def test_a_blocked_or_failed_run_has_a_button_and_words_can_confirm(chat, fleet, then):
    await chat.say(f"run release then={then}", person="bob")
    [plan] = await chat.press("Undo", person="bob")
    await chat.say(plan.text.rpartition("send: ")[2], person="bob")
    assert fleet.reverted == ["eu", "us"]


async def test_a_confirmation_is_for_the_version_that_was_shown(chat, fleet):
    await chat.say("run release", person="bob")
    await chat.say("undo R1", person="bob")
    [typed] = [post.text.rpartition("send: ")[2] for post in await chat.say("undo R1", person="bob")]
    fleet.change("eu", "v1")
    await chat.runtime.signal("R1", "go", actor="test:bob")
    await chat.settle()
    [plan] = await chat.say(typed, person="bob")
    assert "has changed since" in plan.text and "deploy (ap)" in plan.text and fleet.reverted == []


@pytest.mark.parametrize("person", ["fay", "olga"])
async def test_what_needed_a_review_takes_that_role_or_an_operator(chat, fleet, person):
    await chat.say("run release reviewed=yes", person="bob")
    await chat.press("Approve", person="finn")
    assert "only finance or an operator" in texts(await chat.say("undo R1", person="bob"))
    await chat.say("undo R1", person=person)
    assert "only finance or an operator" in texts(await chat.press("Roll back", person="bob"))
    await chat.press("Roll back", person=person)
    assert fleet.reverted == ["eu", "us"]


async def test_another_member_may_not(chat):
    await chat.say("run release", person="bob")
    assert "Only the requester or an operator" in texts(await chat.say("undo R1", person="ann"))


@pytest.mark.parametrize("words", ["undo", "undo R1", "roll it back"])
async def test_a_task_with_no_undo_says_so(chat, words):
    await chat.say("run newsletter", person="bob")
    assert "I cannot roll anything back" in texts(await chat.say(words, person="bob"))
    assert all("Undo" not in post.buttons for post in await chat.say("stop", person="bob"))


async def test_a_moved_object_says_what_is_and_is_not_undone(chat, fleet):
    await chat.say("run release", person="bob")
    fleet.change("eu", "hotfix")
    await chat.say("undo R1", person="bob")
    blocked = (await chat.press("Roll back", person="bob"))[-1].text
    assert "v2 → hotfix) has changed" in blocked and "Nothing has been reversed.\nNot reversed yet:" in blocked
    await chat.press("Leave it", person="bob")
    ending = (await chat.press("Reverse it anyway", person="bob"))[-1].text
    assert fleet.versions == {"us": "v1", "eu": "hotfix"} and "deploy (eu): a person chose to leave it" in ending


async def test_a_failed_reversal_can_be_tried_again(chat, fleet):
    fleet.faults["revert us"] = "refuse"
    blocked = (await chat.say("run release then=undo", person="bob"))[-1].text
    assert "The undo of deploy failed: the region is frozen" in blocked
    assert "Reversed:\n• deploy (eu)\nNot reversed yet:\n• deploy (us)" in blocked
    assert "Rolled back" in (await chat.press("Try again", person="bob"))[-1].text


async def test_a_completed_run_points_to_its_rollback(chat):
    await chat.say("run release then=end", person="bob")
    await chat.say("undo R1", person="bob")
    assert "This is the rollback of R1" in (await chat.press("Roll back", person="bob"))[-1].text
    assert "Completed, then rolled back in R2" in texts(await chat.say("status R1", person="bob"))
    assert "The rollback of R1 is R2" in texts(await chat.say("undo R1", person="bob"))


async def test_a_run_whose_fork_reversed_its_actions_says_so(chat):
    await chat.say("run release then=end", person="bob")
    await chat.runtime.fork("R1", actor="test:olga")
    await chat.settle()
    await chat.runtime.undo("R2", actor="test:olga")
    await chat.settle()
    assert "Completed, then rolled back in R3" in texts(await chat.say("status R1", person="bob"))
    assert "It was done, and then rolled back." in texts(await chat.say("did R1 work?", person="bob"))


async def test_the_takeover_package_offers_it_and_only_the_owner_may(chat, fleet):
    await chat.say("run release", person="bob")
    assert "send: undo R1" in texts(await chat.say("takeover R1", person="bob"))
    assert "with the operators" in texts(await chat.say("undo R1", person="bob"))
    await chat.say("claim R1", person="olga")
    assert "is with test:olga" in texts(await chat.say("undo R1", person="otto"))
    await chat.say("undo R1", person="olga")
    assert "Rolled back" in texts(await chat.press("Roll back", person="olga"))
    assert fleet.reverted == ["eu", "us"]


async def test_an_operator_who_asks_in_private_hears_there_how_it_went(chat, fleet):
    fleet.faults["revert us"] = "refuse"
    await chat.say("run release", person="bob")
    [plan] = await chat.say("undo R1", person="olga", private=True)
    posts = await chat.say(plan.text.rpartition("send: ")[2], person="olga", private=True)
    assert sum("Not reversed yet" in post.text for post in posts) == 2
    assert "test:bob, this needs" not in texts(posts)


@pytest.mark.parametrize(
    ("question", "before", "after"),
    [
        ("was it rolled back?", "has not been rolled back", "Rolled back"),
        ("is the rollback of the release done?", "has not been rolled back", "Rolled back"),
        ("don't roll it back", "has not been rolled back", "Rolled back"),
        ("回滚了吗", "没有回滚过", "已回滚"),
    ],
)
async def test_a_question_about_it_is_answered_and_begins_none(chat, fleet, question, before, after):
    await chat.say("run release", person="bob")
    [answer] = await chat.say(question, person="bob")
    assert before in answer.text and fleet.reverted == []
    await chat.runtime.undo("R1", actor="test:bob")
    await chat.settle()
    assert after in texts(await chat.say(question, person="bob"))


async def test_a_question_about_another_run_is_not_answered_from_this_one(chat):
    await chat.say("run release then=undo", person="bob")
    assert "I have no run that mentions" in texts(await chat.say("was the payroll rolled back?", person="bob"))


async def test_whoever_asks_what_failed_hears_of_it(chat):
    await chat.say("run release then=undo", person="bob")
    assert "No." not in texts(await chat.say("did it fail?", person="bob"))
    for question in ("what failed today?", "today"):
        assert "Rolled back" in texts(await chat.say(question, person="bob"))
    assert "Done, not verified" not in texts(await chat.say("status R1", person="bob"))


async def test_a_run_with_nothing_reversed_does_not_read_as_partly_rolled_back(chat, fleet):
    assert "Not rolled back" in texts(await chat.say("run book fails=yes mails=yes books=no", person="bob"))
    fleet.faults["revert eu"] = "refuse"
    await chat.say("run release then=undo", person="bob")
    assert "Not rolled back" in texts(await chat.say("close R2", person="bob"))
    assert "partly" not in texts(await chat.say("history R1", person="bob")).lower()


async def test_with_a_reversal_in_doubt_it_does_not_say_that_nothing_was_reversed(chat, fleet):
    fleet.faults["revert eu"] = "lose the request"
    await chat.say("run release then=undo", person="bob")
    status = texts(await chat.say("status R1", person="bob"))
    assert "may have taken effect" in status and "Nothing has been reversed" not in status


async def test_a_rewind_says_that_what_was_reversed_is_done_again(chat, fleet):
    fleet.faults["revert us"] = "refuse"
    await chat.say("run release then=undo", person="bob")
    [offer] = await chat.say("rewind R1", person="bob")
    assert "calls off the rollback" in offer.text and not any("undo" in label for label in offer.buttons)
    assert "The action that was reversed will be done again." in texts(await chat.press("smoke", person="bob"))


class TestAGuestsRun:
    async def test_they_are_told_that_it_was_reversed_but_not_why(self, chat):
        ending = texts(await chat.say("run book fails=yes", person="gus"))
        assert "what was done for it has been reversed" in ending and "fraud" not in ending
        assert chat.posts == []

    async def test_the_operators_hear_of_what_is_left_in_place(self, chat):
        assert "Only part of what was done" in texts(await chat.say("run book fails=yes mails=yes", person="gus"))
        [told] = chat.posts
        assert "Still in place:\n• send (mail)" in told.text and "test:olga" in told.text

    async def test_its_result_is_not_shown_once_it_has_been_reversed(self, chat):
        await chat.say("run book", person="gus")
        await chat.say("undo R1", person="olga")
        await chat.press("Roll back", person="olga")
        status = texts(await chat.say("status R1", person="gus"))
        assert "has been reversed" in status and "It is booked" not in status
