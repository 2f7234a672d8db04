"""What an undo reverses, in which order, and when it holds back."""

import asyncio
import sys
from dataclasses import dataclass

import pytest

from handrail import App, Budget, CheckFailed, RequestRefused
from handrail.runtime.calls import undo as undo_calls
from tests.support.fleet import Fleet
from tests.support.gate import Gate

REGIONS = ("us", "eu", "ap")
current = ""


@pytest.fixture
def fleet():
    return Fleet()


def task(app, body, **options):
    async def release(run):
        return await body(run)

    app.task("Release", **options)(release)
    return app


async def start(chat, body, app, **options):
    task(app, body, **options)
    await chat.restart(app)
    await chat.say("run release", person="bob")
    return await chat.status("R1")


async def steer(chat, control, *arguments, run="R1"):
    await getattr(chat.runtime, control)(run, *arguments, actor="test:olga")
    await chat.settle()
    return await chat.status(run)


def names(listed):
    return [item.arguments for item in listed.items]


def failing(fleet, **options):
    async def body(run):
        await fleet.release(run, *REGIONS, **options)
        await run.verify("smoke", lambda: False, otherwise="undo")

    return body


async def test_a_failed_check_reverses_newest_first_each_under_a_key_of_its_own(app, chat, fleet):
    status = await start(chat, failing(fleet), app)
    assert (fleet.reverted, len(fleet.keys)) == (["ap", "eu", "us"], 6)
    assert set(fleet.versions.values()) == {"v1"}
    assert (status.state, status.reason.cause, status.undo.check) == ("closed", "rolled_back", "smoke")
    assert (status.undo.undone.count, status.actions_done, status.position.steps_done) == (3, 0, 3)


async def test_a_check_that_cannot_connect_counts_as_failed_once_its_attempts_are_spent(app, chat, fleet):
    def smoke():
        raise ConnectionRefusedError("refused")

    async def body(run):
        await fleet.release(run, "us")
        await run.verify("smoke", smoke, otherwise="undo")

    await start(chat, body, app)
    assert fleet.reverted == []
    await chat.advance(10)
    assert (fleet.reverted, (await chat.status()).undo.reason) == (["us"], "refused")


async def test_a_check_can_raise_for_the_task_to_decide(app, chat, fleet):
    async def body(run):
        await fleet.release(run, "us")
        try:
            await run.verify("smoke", lambda: "a 500", otherwise="raise")
        except CheckFailed as failure:
            await run.wait_for("go")
            await run.undo(failure.message)
        raise AssertionError

    await start(chat, body, app)
    status = await steer(chat, "signal", "go")
    assert (fleet.reverted, status.undo.reason) == (["us"], "'a 500'")


async def test_an_uncaught_failed_check_is_made_again_on_a_resume(app, chat):
    verdicts = [True, False]
    status = await start(chat, lambda run: run.verify("smoke", lambda: verdicts.pop(), otherwise="raise"), app)
    assert (status.state, (await steer(chat, "resume")).state) == ("failed", "completed")


async def test_a_task_cannot_catch_its_undo_and_go_on(app, chat, fleet):
    async def body(run):
        await fleet.release(run, "us")
        try:
            await run.undo("no good")
        except BaseException:
            await fleet.release(run, "eu")

    await start(chat, body, app)
    assert fleet.calls == ["deploy us", "revert us"]


@pytest.mark.parametrize("reason", ["", "x" * 9000, TimeoutError("no answer")], ids=["empty", "long", "error"])
async def test_any_reason_begins_it(app, chat, fleet, reason):
    async def body(run):
        await fleet.release(run, "us")
        await run.undo(reason)

    assert ((await start(chat, body, app)).undo.reason, fleet.reverted) == (str(reason)[:2000], ["us"])


async def test_a_reversal_that_returns_a_coroutine_is_done_only_once_that_has_run(app, chat, fleet):
    async def revert(*given):
        return fleet.revert(*given)

    await start(chat, failing(fleet, undo=revert), app)
    assert fleet.reverted == ["ap", "eu", "us"]


async def test_batches_are_reversed_in_the_order_in_which_their_actions_landed(app, chat, fleet):
    async def body(run):
        await fleet.release(run, "db", name="migrate")
        await run.each("regions", [f"r{n}" for n in range(12)], fleet.release, limit=5)
        await run.undo("no good")

    status = await start(chat, body, app)
    assert fleet.reverted == [call.removeprefix("deploy ") for call in fleet.calls[:13]][::-1]
    assert (status.undo.undone.count, len(status.undo.undone.items)) == (13, 10)


@pytest.mark.parametrize("crash", ["crash_before", "crash_after"])
async def test_it_carries_on_after_a_crash_and_reverses_nothing_twice(app, chat, fleet, crash):
    task(app, failing(fleet))
    await chat.restart(app)
    getattr(chat, crash)("deploy (undo)")
    await chat.say("run release")
    await chat.advance(120)
    assert (fleet.reverted, (await chat.status()).undo.is_whole) == (["ap", "eu", "us"], True)


async def test_a_reversal_in_doubt_is_never_sent_again_blindly_even_if_its_action_is_idempotent(app, chat, fleet):
    fleet.faults["revert eu"] = "lose the answer"
    await start(chat, failing(fleet, undo_check=None, idempotent=True), app)
    await chat.advance(600)
    status = await chat.status()
    assert (status.reason.cause, fleet.reverted) == ("outcome_unknown", ["ap", "eu"])
    assert (names(status.undo.undone), names(status.undo.pending)) == (["ap"], ["eu", "us"])
    status = await steer(chat, "resolve", "deploy", "done")
    assert (status.state, fleet.reverted) == ("closed", ["ap", "eu", "us"])
    assert [item.note for item in status.undo.undone.items] == ["", "attested", ""]


@pytest.mark.parametrize(("fault", "reverted"), [("lose the answer", ["eu", "us"]), ("lose the request", ["us"])])
async def test_an_unknown_action_is_settled_first_and_never_sent(app, chat, fleet, fault, reverted):
    is_down = True

    async def find(action, region):
        if is_down:
            raise PermissionError("down")
        return await fleet.find(action, region)

    fleet.faults["deploy eu"] = fault
    assert (await start(chat, lambda run: fleet.release(run, *REGIONS, check=find), app)).state == "blocked"
    assert ((await steer(chat, "undo")).reason.cause, fleet.reverted) == ("outcome_unknown", [])
    is_down = False
    await steer(chat, "resume")
    await chat.advance(120)
    assert (fleet.reverted, len(fleet.calls), (await chat.status()).state) == (reverted, 2 * len(reverted), "closed")


async def test_what_has_no_undo_or_is_only_attested_remains(app, chat, fleet):
    async def body(run):
        await fleet.release(run, "db", name="migrate", undo=None, undo_check=None)
        await fleet.release(run, *REGIONS, check=None)

    fleet.faults["deploy eu"] = "lose the answer"
    await start(chat, body, app)
    await steer(chat, "undo")
    undo = (await steer(chat, "resolve", "deploy", "done")).undo
    assert (fleet.reverted, undo.is_whole) == (["us"], False)
    assert [(item.arguments, item.note) for item in undo.remaining.items] == [("eu", "attested"), ("db", "no_undo")]


@pytest.mark.parametrize(
    ("way_out", "reverted", "left"),
    [(["resume"], ["ap", "eu", "us"], []), (["resolve", "deploy", "skip"], ["ap", "us"], ["eu"])],
)
async def test_a_reversal_that_fails_blocks(app, chat, fleet, way_out, reverted, left):
    fleet.faults["revert eu"] = "refuse"
    status = await start(chat, failing(fleet), app)
    assert (status.state, status.reason.cause, fleet.reverted) == ("blocked", "undo_failed", ["ap"])
    status = await steer(chat, *way_out)
    assert (status.state, fleet.reverted, names(status.undo.remaining)) == ("closed", reverted, left)


class TestWatchedObjects:
    def twice(self, fleet, **options):
        async def body(run):
            for _ in range(2):
                await run.observe("us", fleet.read, "us", version_of=lambda state: state["revision"])
                await fleet.release(run, "us", **options)
            await run.wait_for("never")

        return body

    @pytest.mark.parametrize("options", [{"changes": "us"}, {}])
    async def test_the_runs_own_changes_hold_nothing_back(self, app, chat, fleet, options):
        await start(chat, self.twice(fleet, **options), app)
        assert ((await steer(chat, "undo")).state, fleet.versions) == ("closed", {"us": "v1"})

    async def test_someone_elses_change_blocks_until_a_person_accepts_that_version(self, app, chat, fleet):
        await start(chat, self.twice(fleet, changes="us"), app)
        fleet.change("us", "hotfix")
        assert (await steer(chat, "undo")).reason.cause == "reality_changed"
        assert (await steer(chat, "resume")).reason.cause == "reality_changed"
        fleet.change("us", "second hotfix")
        assert (await steer(chat, "resolve", "deploy", "not-done")).reason.cause == "reality_changed"
        assert fleet.reverted == []
        assert ((await steer(chat, "resolve", "deploy", "not-done")).state, fleet.reverted) == ("closed", ["us", "us"])


class TestClosures:
    @pytest.fixture(params=["short", "long"])
    def of_any_length(self, request, monkeypatch):
        if request.param == "long":
            monkeypatch.setattr(undo_calls, "MOST_CALLS_REPLAYED", 0)

    async def test_a_short_run_may_keep_its_variables_at_any_depth(self, app, chat, fleet):
        async def body(run):
            deep = [[[[[]]]]]
            for region in REGIONS:
                deep[0][0][0][0] = region
                await fleet.release(run, region, undo=lambda a, r, _: fleet.revert(a, r, deep[0][0][0][0]))
            await run.undo("no good")

        await start(chat, body, app)
        assert fleet.reverted == ["ap", "eu", "us"]

    @pytest.mark.usefixtures("of_any_length")
    async def test_each_reversal_sees_the_variables_as_they_were_at_its_action(self, app, chat, fleet):
        async def body(run):
            target = {}
            for region in REGIONS:
                target["region"] = region
                await run.act("a", fleet.deploy, region, undo=lambda a, r, _: fleet.revert(a, r, region))  # noqa: B023
            for target["region"] in ("x", "y"):
                where = target["region"]
                await run.act("b", fleet.deploy, where, undo=lambda a, r, _: fleet.revert(a, r, target["region"]))
            await run.undo("no good")

        await start(chat, body, app)
        assert fleet.reverted == ["y", "x", "ap", "eu", "us"]

    @pytest.mark.parametrize("kept_in", ["a global", "a slot", "a set"])
    @pytest.mark.usefixtures("of_any_length")
    async def test_so_it_does_wherever_the_task_keeps_them(self, app, chat, fleet, kept_in):
        @dataclass(slots=True)
        class Target:
            region: str = ""

            def revert(self, action, receipt, _):
                return fleet.revert(action, receipt, self.region)

        async def body(run):
            global current
            target, regions = Target(), set()
            undo = {
                "a global": lambda action, receipt, _: fleet.revert(action, receipt, current),
                "a slot": target.revert,
                "a set": lambda action, receipt, _: fleet.revert(action, receipt, min(regions)),
            }[kept_in]
            for region in REGIONS:
                current = target.region = region
                regions.add(region)
                await fleet.release(run, region, undo=undo)
            await run.undo("no good")

        await start(chat, body, app)
        assert fleet.reverted == ["ap", "eu", "us"]

    @pytest.mark.usefixtures("of_any_length")
    async def test_a_client_that_the_task_has_closed_since_is_open_for_the_reversal(self, app, chat, fleet):
        class Client:
            async def __aenter__(self):
                self.is_open = True
                return self

            async def __aexit__(self, *_):
                self.is_open = False

            async def revert(self, *given):
                assert self.is_open
                await fleet.revert(*given)

        async def body(run):
            for region in REGIONS:
                async with Client() as client:
                    await fleet.release(run, region, undo=client.revert)

        await start(chat, body, app)
        await steer(chat, "undo")
        assert fleet.reverted == ["ap", "eu", "us"]

    async def test_a_variable_that_the_action_itself_sets_is_refused(self, app, chat, fleet):
        async def body(run):
            receipt = None
            for region in REGIONS:
                receipt = await run.act("a", fleet.deploy, region, undo=lambda a, _, to: fleet.revert(a, receipt, to))  # noqa: B023

        status = await start(chat, body, app)
        assert "uses `receipt`, which is set only after the action" in status.reason.detail["message"]
        assert fleet.calls == []

    async def test_a_loops_variable_in_a_gather_is_refused(self, app, chat, fleet):
        async def body(run):
            await asyncio.gather(
                *(run.act("a", fleet.deploy, to, undo=lambda a, r, _: fleet.revert(a, r, to)) for to in REGIONS)  # noqa: B023
            )

        status = await start(chat, body, app)
        assert ("uses `to`" in status.reason.detail["message"], fleet.calls) == (True, [])

    @pytest.mark.parametrize("options", [{"undo": lambda action, region: None}, {"undo": None}])
    async def test_an_undo_that_could_not_be_called_is_refused_before_the_action(self, app, chat, fleet, options):
        status = await start(chat, lambda run: fleet.release(run, "us", **options), app)
        assert (status.reason.detail["type"], fleet.calls) == ("TypeError", [])


async def test_a_stop_halts_an_undo_and_a_resume_carries_it_on(app, chat, fleet):
    gate = Gate()

    async def revert(action, receipt, region):
        await gate()
        await fleet.revert(action, receipt, region)

    task(app, failing(fleet, undo=revert))
    await chat.restart(app)
    await chat.say("run release", person="bob", wait=False)
    await gate.reached.wait()
    await chat.runtime.stop("R1", actor="test:bob")
    gate.open()
    await chat.settle()
    assert ((await chat.status()).state, fleet.reverted) == ("stopped", ["ap"])
    await steer(chat, "resume")
    assert fleet.calls[3:] == ["revert ap", "revert eu", "revert us"]


class TestResources:
    def locked(self, app, fleet):
        @app.task("Hotfix")
        async def hotfix(run):
            async with run.resource("prod"):
                await run.wait_for("go")
                await run.step("fix", fleet.calls.append, "hotfix")

        async def body(run):
            for region in ("us", "eu"):
                async with run.resource("prod"):
                    await run.act("a", fleet.deploy, region, undo=lambda a, r, _: fleet.revert(a, r, region))  # noqa: B023
                    if region == "eu":
                        await run.wait_for("go")
                        await run.undo("no good")

        return body

    async def test_they_are_kept_until_the_undo_ends(self, app, chat, fleet):
        fleet.faults["revert us"] = "refuse"
        await start(chat, self.locked(app, fleet), app)
        await chat.say("run hotfix")
        await steer(chat, "signal", "go", run="R2")
        assert (await steer(chat, "signal", "go")).resources == ["prod"]
        await steer(chat, "resolve", "a", "skip")
        assert fleet.calls[2:] == ["revert eu", "hotfix"]

    async def test_one_that_was_given_up_is_queued_for_again(self, app, chat, fleet):
        await start(chat, self.locked(app, fleet), app)
        await steer(chat, "stop")
        await chat.say("run hotfix")
        assert [wait.kind for wait in (await steer(chat, "undo")).waiting_for] == ["resource"]
        await steer(chat, "signal", "go", run="R2")
        assert fleet.calls[2:] == ["hotfix", "revert eu", "revert us"]


async def test_a_spent_budget_does_not_hold_it_back(app, chat, fleet):
    await start(chat, lambda run: fleet.release(run, *REGIONS), app, budget=Budget(steps=2, deadline=60))
    await chat.advance(600)
    assert ((await steer(chat, "undo")).state, fleet.reverted) == ("closed", ["eu", "us"])


async def test_code_that_no_longer_makes_the_action_blocks_it(app, chat, fleet):
    async def body(run):
        await fleet.release(run, "us")
        await run.wait_for("never")

    await start(chat, body, app)
    await chat.restart(task(App(), lambda run: run.step("new", fleet.calls.append, "new")))
    assert ((await steer(chat, "undo")).reason.cause, fleet.calls) == ("undo_unreached", ["deploy us"])
    await chat.restart(app)
    assert ((await steer(chat, "resume")).state, fleet.reverted) == ("closed", ["us"])


async def test_an_earlier_rounds_actions_remain(app, chat, fleet):
    @app.task("Release")
    async def release(run, region: str = "us"):
        await fleet.release(run, region)
        await (run.next_round(region="eu") if region == "us" else run.undo("no good"))

    await chat.restart(app)
    await chat.say("run release")
    assert (fleet.reverted, [item.note for item in (await chat.status()).undo.remaining.items]) == (["eu"], ["earlier"])


@pytest.mark.slow
async def test_a_command_is_reversed_by_another(app, chat, tmp_path):
    def python(code):
        return [sys.executable, "-c", f"import os; {code}"]

    async def body(run):
        await run.shell("make", python("os.mkdir('made')"), cwd=tmp_path, undo=python("os.rename('made', 'unmade')"))
        await run.undo("no good")

    assert (await start(chat, body, app)).undo.is_whole
    assert [each.name for each in tmp_path.glob("*made")] == ["unmade"]


class TestAfterwards:
    async def test_a_completed_run_is_undone_by_a_linked_run_once(self, app, chat, fleet):
        await start(chat, lambda run: fleet.release(run, "us", "eu"), app)
        parent, linked = await steer(chat, "undo"), await chat.status("R2")
        assert (parent.state, parent.undo.in_run, parent.undo.is_whole) == ("completed", "R2", True)
        assert (linked.state, linked.undo.of_run) == ("closed", "R1")
        for run in ("R1", "R2"):
            with pytest.raises(RequestRefused, match="rolled back"):
                await steer(chat, "undo", run=run)
        assert fleet.reverted == ["eu", "us"]

    async def test_the_linked_run_replays_the_reviews_questions_and_id_of_the_first(self, app, chat, fleet):
        async def body(run):
            await run.review("approve", "v2", by="finance")
            await fleet.release(run, await run.ask("where", "Where?") + run.id)

        await start(chat, body, app)
        await chat.press("Approve", person="fay")
        await chat.say("answer R1 us-", person="bob")
        await steer(chat, "undo")
        assert fleet.reverted == ["us-R1"]

    async def test_a_fork_of_it_sends_the_undone_actions_again_under_new_keys(self, app, chat, fleet):
        await start(chat, lambda run: fleet.release(run, "us"), app)
        await steer(chat, "undo")
        await steer(chat, "fork")
        assert (fleet.calls, len(fleet.keys)) == (["deploy us", "revert us", "deploy us"], 3)
        with pytest.raises(RequestRefused, match="forked into R3"):
            await steer(chat, "fork", run="R2")

    async def test_a_fork_of_a_rolled_back_run_repeats_only_what_was_undone(self, app, chat, fleet):
        verdicts = [True, False]

        async def body(run):
            await fleet.release(run, "us")
            await fleet.release(run, "db", name="migrate", undo=None, undo_check=None)
            await run.verify("smoke", lambda: verdicts.pop(), otherwise="undo")

        await start(chat, body, app)
        await steer(chat, "fork")
        fork = await chat.status("R2")
        assert (fork.state, fork.undo, fork.actions_done) == ("completed", None, 2)
        assert fleet.calls == ["deploy us", "deploy db", "revert us", "deploy us"]

    async def test_a_rewind_calls_off_an_undo_and_sends_again_what_it_had_reversed(self, app, chat, fleet):
        async def body(run):
            await fleet.release(run, *REGIONS)
            await run.wait_for("never")

        fleet.faults["revert eu"] = "refuse"
        await start(chat, body, app)
        await steer(chat, "undo")
        status = await steer(chat, "rewind")
        assert (status.state, status.undo, fleet.calls[3:]) == ("waiting", None, ["revert ap", "deploy ap"])
        await steer(chat, "undo")
        assert fleet.calls[5:] == ["revert ap", "revert eu", "revert us"]

    async def test_an_action_that_a_fork_shares_is_reversed_only_once(self, app, chat, fleet):
        async def body(run):
            await fleet.release(run, "us")
            await run.wait_for("never")

        await start(chat, body, app)
        await steer(chat, "fork")
        with pytest.raises(RequestRefused, match="R2 is unfinished"):
            await steer(chat, "undo")
        await steer(chat, "undo", run="R2")
        with pytest.raises(RequestRefused, match="nothing to undo"):
            await steer(chat, "undo")
        assert fleet.reverted == ["us"]
