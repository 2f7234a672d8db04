"""A script's run as people see and control it in chat."""

import asyncio

import pytest

from handrail.storage.tables import access
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR

REVIEW = {"name": "release", "content": "Deploy 1.4", "by": "finance"}


async def reaches(client, state, after=0):
    """Gives the last post, once the run is in that state."""
    client.chat.clock.advance(after)
    while (await client.get("/runs/R1"))["state"] != state:
        await asyncio.sleep(0)
    return client.chat.fake.posts[-1].text


async def test_what_a_script_says_is_shown_as_reported(script):
    chat = script.chat
    await script.start(plan=["build", "test", "deploy"])
    [card] = chat.fake.posts
    assert card.chat == chat.fake.dm(MEMBER) and "R1 · Deploy 1.4" in card.text
    await script.report("step", name="build")
    await script.report("evidence", name="image", value="app:1.4 <!channel>")
    await script.report("step", name="test")
    await script.report("progress", done=3, total=10)
    chat.clock.advance(720)
    [answer] = await chat.say("where is it now?")
    assert "Now: test (12 min)\nLast heard 12 min ago\n▰▰▰▱▱▱▱▱▱▱ 3 of 10" in answer.text and answer.pings == []
    proof = (
        "Verified: nothing yet\nReported, not verified: image (app:1.4 <!channel>)\nReported done, not verified: build"
    )
    assert proof in answer.text and "image: reported 12 min ago, not verified" in await chat.ask("evidence")
    await script.report("done", message="Live")
    result = chat.fake.posts[-1].text
    assert "Completed, unverified" in result and "The script says:\n\nLive" in result
    assert "Planned, never reported done: deploy" in result
    assert (await script.report("fail"))["state"] == "completed"
    assert (await script.report("step", name="deploy"))["error"] == "reported_already"


@pytest.mark.slow
async def test_a_quiet_script_blocks_and_goes_on_when_heard_but_an_outage_of_ours_is_not_its_silence(api):
    await api.start()
    await api.chat.stop()
    api.chat.clock.advance(3600)
    assert "Running" in await api.chat.ask("status")
    assert "gone quiet: last heard 1 h 15 min ago. It may still be running" in await reaches(api, "blocked", 900)
    for control in ("resume R1", "rewind R1 start", "fork R1"):
        assert "a script's work, which I cannot move. Nothing changed.\n\nLook where it runs" in await api.chat.ask(
            control
        )
    assert (await api.report("step", name="build"))["state"] == "running"
    assert api.chat.fake.posts[-1].text == "R1: heard from its script again."
    assert len(await api.chat.runtime.runs()) == 1


async def test_a_stop_is_shown_only_once_the_script_confirms_it_and_a_retry_does_not_undo_it(script):
    chat = script.chat
    await script.start(key="job-7", plan=["build", "deploy"])
    await script.report("step", name="build")
    assert "told when it next reports, and goes on until then" in await chat.ask("stop")
    assert "has not confirmed it yet" in await chat.ask("status")
    assert "Not stopped: its script has not confirmed the stop" in await reaches(script, "blocked", 30)
    assert (await script.report("step", name="deploy"))["stop"] is True
    assert (await script.report("fail"))["state"] == "stopped"
    report = chat.fake.posts[-1].text
    assert "Its script says that it has ended" in report and "Reported done, not verified: build" in report
    assert "Nothing is still running" not in report and "never reported done: deploy" in report
    assert [(await script.start(key="job-7"))[field] for field in ("id", "state", "stop")] == ["R1", "stopped", True]
    assert "run the script again with the same key" in await chat.ask("resume")
    assert [(await script.start(key="job-7"))[field] for field in ("id", "state", "stop")] == ["R1", "running", False]


async def test_a_script_that_finishes_first_is_not_called_stopped(api):
    await api.start()
    await api.chat.say("stop")
    assert (await api.report("done"))["state"] == "completed"
    assert api.chat.fake.posts[-2].text == "R1: not stopped, since its script finished first."


async def test_an_unconfirmed_stop_can_be_closed_and_the_script_is_still_told_to_stop(api):
    await api.start()
    await api.chat.say("stop")
    await reaches(api, "blocked", 30)
    await api.chat.say('close R1 "killed it by hand"')
    assert [(await api.report("alive"))[field] for field in ("state", "stop")] == ["closed", True]


async def test_a_takeover_reaches_the_operators_with_a_warning_if_the_script_is_silent(script):
    chat = script.chat
    await script.start()
    await chat.say("takeover R1 it hangs")
    await reaches(script, "held", 30)
    package = next(post.text for post in chat.fake.posts if "needs an operator" in post.text)
    assert "may still be running" in package and not any("othing is still running" in p.text for p in chat.fake.posts)
    await chat.say("claim R1", person=OPERATOR)
    assert (await script.report("fail", message="gave up"))["state"] == "held"
    assert any(post.chat == chat.fake.dm(OPERATOR) and "gave up" in post.text for post in chat.fake.posts[-2:])
    await chat.say("handback R1", person=OPERATOR)
    assert (await chat.runtime.status("R1")).reason.cause == "reporter_ended"


async def test_a_review_is_for_one_version_and_not_for_the_person_it_is_run_for(script):
    chat = script.chat
    chat.settings["roles"]["finance"] += [chat.fake.person(MEMBER), chat.fake.person(COLLEAGUE)]
    await script.start(key="job-7", chat=chat.group)
    first = await script.report("review", **REVIEW)
    assert (first["state"], first["review"]["approved"]) == ("waiting", False)
    card = chat.fake.posts[-1]
    await script.start(key="job-7", **{"for": chat.fake.person(COLLEAGUE)})
    for requester in (MEMBER, COLLEAGUE):
        assert "someone else must decide" in (await chat.press(card, "Approve", person=requester))[0].text
    chat.clock.advance(86_400)
    await chat.restart()
    await chat.press(card, "Approve", person=FINANCE)
    decided = await script.report("alive", review=first["review"]["id"])
    assert (decided["state"], decided["review"]["approved"]) == ("running", True)
    assert (await script.report("review", **REVIEW))["review"] == decided["review"]
    for change in ({"content": "Deploy 1.5"}, {"version": "abc"}):
        assert (await script.report("review", **REVIEW | change))["review"]["state"] == "open"
    assert (await script.report("alive", review=first["review"]["id"]))["review"]["approved"] is False


async def test_an_approval_lets_nothing_through_during_a_stop_or_after_the_approver_has_gone(api):
    chat = api.chat
    await api.start(key="job-7")
    version = (await api.report("review", **REVIEW))["review"]["id"]
    await chat.say(f"approve {version}", person=FINANCE)
    await api.report("fail")
    assert "To go on, run the script again with the same key" in chat.fake.posts[-1].text
    await api.start(key="job-7")
    assert (await api.report("review", **REVIEW))["review"]["approved"] is True
    chat.settings["roles"]["finance"] = [chat.fake.person(COLLEAGUE)]
    await chat.restart()
    again = (await api.report("review", **REVIEW))["review"]
    assert again["state"] == "open"
    await chat.say(f"approve {again['id']}", person=COLLEAGUE)
    await chat.say("stop R1")
    assert (await api.report("review", **REVIEW))["review"]["approved"] is False


async def test_an_approval_is_void_as_soon_as_another_process_has_revoked_its_approvers_role(api):
    chat, approver = api.chat, api.chat.fake.person(COLLEAGUE)
    await chat.say(f"grant {approver} finance", person=OPERATOR)
    await api.start()
    version = (await api.report("review", **REVIEW))["review"]["id"]
    await chat.say(f"approve {version}", person=COLLEAGUE)
    assert (await api.report("review", **REVIEW))["review"]["approved"] is True
    revocation = access.Change(at=0, actor="local", kind="revoke", subject=approver, object="finance")
    await chat.store.write(lambda tx: access.apply(tx, revocation))
    assert (await api.report("review", **REVIEW))["review"]["approved"] is False


async def test_a_rejection_reaches_the_script_and_closes_the_run_when_it_ends(api):
    await api.start(key="job-7")
    await api.report("review", **REVIEW)
    await api.chat.say("reject R1 not on a Friday", person=FINANCE)
    assert (await api.report("review", **REVIEW))["review"]["comment"] == "not on a Friday"
    assert (await api.report("fail"))["state"] == "closed"
    assert "Rejected by" in api.chat.fake.posts[-1].text and (await api.start(key="job-7"))["stop"] is True


async def test_a_review_expires(api):
    await api.start()
    version = (await api.report("review", **REVIEW, expires=60))["review"]["id"]
    await reaches(api, "running", 60)
    assert (await api.report("alive", review=version))["review"]["state"] == "expired"
    assert "The review of “release” expired before it was approved" in await reaches(api, "closed", 900)


async def test_a_wrapped_command_ends_by_its_exit_code_whatever_it_says(script):
    await script.start(wrapped=True)
    await script.report("alive", output="one\ntwo")
    assert "Last output:\n\none\ntwo" in await script.chat.ask("status")
    assert "one\ntwo" in script.chat.fake.posts[0].text
    assert (await script.report("done", message="All good"))["state"] == "running"
    await script.report("exit", code=3, output="disk full")
    failed = script.chat.fake.posts[-1].text
    assert "The command exited with code 3" in failed and "disk full" in failed and "All good" not in failed


async def test_a_script_that_notifies_of_failures_posts_nothing_of_a_success(api):
    await api.start(wrapped=True, notify="failures")
    await api.report("step", name="dump")
    api.chat.clock.advance(60)
    await api.report("alive", output="dumping")
    assert (await api.report("exit", code=0))["state"] == "completed"
    assert api.chat.fake.posts == [] and "Exit code: 0" in await api.chat.ask("status R1")


@pytest.mark.parametrize(
    ("trouble", "told"),
    [("failure", "exited with code 3"), ("silence", "gone quiet"), ("stop", "Stopped, as you asked")],
)
async def test_a_script_that_notifies_of_failures_posts_any_trouble_in_full(api, trouble, told):
    await api.start(wrapped=True, notify="failures")
    await api.report("alive", output="disk full")
    if trouble == "silence":
        await reaches(api, "blocked", 900)
    else:
        if trouble == "stop":
            await api.chat.say("stop R1")
        await api.report("exit", code=3, output="disk full", stopped=trouble == "stop")
    last = api.chat.fake.posts[-1].text
    assert "R1 · Deploy 1.4" in last and told in last and "disk full" in last


@pytest.mark.parametrize(("refusal", "state"), [("stop R1", "stopped"), ("reject R1 no", "closed")])
async def test_a_wrapped_script_that_gives_way_with_exit_code_0_is_not_done(api, refusal, state):
    await api.start(wrapped=True)
    await api.report("review", **REVIEW)
    await api.chat.say(refusal, person=MEMBER if state == "stopped" else FINANCE)
    assert (await api.report("review", **REVIEW))["gave_way"] is (state == "stopped")
    assert (await api.report("exit", code=0))["state"] == state


async def test_a_retry_for_another_goal_asks_again_and_a_requester_named_inside_exec_is_barred(api):
    await api.start(key="job-7")
    await api.chat.say(f"approve {(await api.report('review', **REVIEW))['review']['id']}", person=FINANCE)
    assert (await api.start(key="job-7", goal="Deploy 2.0"))["error"] == "key_taken"
    await api.report("fail")
    await api.start(key="job-7", goal="Deploy 2.0")
    assert (await api.report("review", **REVIEW))["review"]["state"] == "open"
    for person in (MEMBER, FINANCE):
        await api.start(key="exec", wrapped=True, **{"for": api.chat.fake.person(person)})
    version = (await api.report("review", "R2", **REVIEW))["review"]["id"]
    assert "someone else must decide" in await api.chat.ask(f"approve {version}", person=FINANCE)


async def test_a_request_for_changes_is_the_cause_and_going_past_a_review_is_flagged(api):
    for attempt in range(2):
        await api.start(key="job-7")
        await api.report("review", **REVIEW)
        if not attempt:
            await api.chat.say("changes R1 bump the changelog", person=FINANCE)
        await api.report("fail")
        assert "asked for changes: bump the changelog" in api.chat.fake.posts[-1].text
    await api.start(key="job-7")
    assert (await api.report("review", **REVIEW | {"by": "finace"}))["review"]["too_few"] is True
    await api.report("done")
    assert "It finished without approval of release" in api.chat.fake.posts[-1].text
