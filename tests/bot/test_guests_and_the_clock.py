import pytest

from handrail.runtime.state import takeovers
from handrail.storage.tables import runs
from tests.support.chats import GUEST


@pytest.mark.parametrize("halt", ["blocked", "failed"])
async def test_a_halted_run_is_taken_over_though_the_clock_is_set_back(slack, app, clock, monkeypatch, halt):
    @app.task("Refund", guests=True)
    async def refund(run):
        assert halt == "blocked"
        await run.verify("check", bool)

    def not_yet(tx, run, now, policy):
        runs.set_wake(tx, run.id, now + 1)

    slack.admit_guests()
    with monkeypatch.context() as patched:
        patched.setattr(takeovers, "on_timer", not_yet)
        await slack.say("run refund", person=GUEST)
        assert (await slack.settle("R1")).state == halt
    await slack.stop()
    monkeypatch.setattr(clock, "_now", clock.now() - 7200)
    await slack.start()
    await slack.fake.post_with("needs an operator", slack.group)
