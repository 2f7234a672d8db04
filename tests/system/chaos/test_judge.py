"""What a trial seldom brings about, even with the service broken on purpose, is put to the judge directly."""

from collections import defaultdict
from types import SimpleNamespace

import pytest

from handrail.bot import locales
from tests.support.fakes.platform import Post
from tests.support.fakes.slack import FakeSlack
from tests.system.chaos import judge
from tests.system.chaos.guests import Message, Visit
from tests.system.chaos.people import Job
from tests.system.chaos.shipments import Shipment
from tests.system.chaos.shop import Payment, Shop


@pytest.mark.parametrize(
    ("story", "found"),
    [
        ("first report second report", set()),
        ("first report report second", {judge.FALSELY_DELIVERED}),
        ("second first report report", {judge.OUT_OF_ORDER}),
        ("first first second report report", {judge.RELAYED_TWICE}),
        ("first report", {judge.NOT_RELAYED, judge.UNREPORTED}),
    ],
)
def test_replies_are_judged_by_when_each_side_was_shown_them(story, found):
    replies = {"first": Message("o1x1", has_a_file=False), "second": Message("o1x2", has_a_file=False)}
    visit = Visit(1, FakeSlack(), "case", 0, "", None, ending="It is closed", from_operator=[*replies.values()])
    for at, what in enumerate(story.split(), start=1):
        if what == "report":
            post = Post(
                "telegram:-1", "", versions=["Sending to the guest", "Delivered to the guest"], shown_at=[0, at]
            )
        else:
            text = f"💬 R1 · A person from support writes:\nYour parcel {replies[what].token}"
            post = Post(visit.chat, "", versions=[text], shown_at=[at])
        visit.posts.append(post)
    shop = SimpleNamespace(payments=defaultdict(list), amounts=defaultdict(int))
    assert {kind for kind, _ in judge.violations(visit, shop)} == found


@pytest.mark.parametrize(
    ("taken_back", "scans", "found"),
    [
        ([1, 0], [0, 1], set()),
        ([1, 1, 0], [0, 1], {judge.REVERSED_TWICE}),
        ([0, 1], [0, 1], {judge.WRONGLY_REVERSED}),
        ([2, 1, 0], [0, 1], {judge.WRONGLY_REVERSED, judge.UNTRUE}),
        ([1], [0, 1], {judge.UNTRUE}),
        ([1, 0], [0, 0], {judge.WRONG_EVENT}),
    ],
)
def test_a_shipment_that_says_it_rolled_two_payments_back(taken_back, scans, found):
    ending = "R1 · Job 1\nRolled back\nReversed:\n• pay (1, 1, 40)\n• pay (1, 0, 40)"
    job = Shipment(1, FakeSlack(), "shipment", 2, "Approve", None, "R1", ending=ending, undone_by="check")
    job.posts, job.approvals, shop = [Post(job.chat, "", versions=[ending])], [(0, 40)], Shop(None)
    shop.payments[1] = [Payment(1, item, 40, 1, 0) for item in (0, 1)]
    shop.reversals[1] = [Payment(1, item, 40, 2, 0) for item in taken_back]
    shop.scans[1] = set(enumerate(scans))
    assert {kind for kind, _ in judge.violations(job, shop)} == found


def wording(file, key, **values):
    """The bot's own, so that the judge cannot fall behind a change to it."""
    tables = locales.load("en", f"messages/{file}").values()
    return next(table[key] for table in tables if key in table).format(**values)


def after_kills(*, last_calls=(), shown="Running"):
    """The job began at 10, two services died at 20 and 30, and a third is alive. It was shown the text at 40."""
    post = Post("slack:D1", "", versions=["Queued", shown], shown_at=[11, 40])
    job = Job(1, FakeSlack(), "refund", 1, "Approve", None, posts=[post], began_at=10)
    shop = SimpleNamespace(last_calls={1: dict(last_calls)})
    return [kind for kind, _ in judge.violations_after_kills(job, shop, {"earlier": 5, "first": 20, "second": 30})]


def test_a_worker_may_call_the_shop_only_while_its_parent_lives():
    assert after_kills(last_calls={"first": 19.9, "second": 29.9, "third": 50}) == []
    assert after_kills(last_calls={"first": 20.1, "second": 29.9}) == [judge.OUTLIVED]


@pytest.mark.parametrize(
    ("shown", "found"),
    [
        ("The worker crashed and has been replaced.", []),
        (wording("workers", "crashed_worker_detailed", signal="SIGKILL"), [judge.BLAMED]),
        (wording("workers", "froze_worker", duration="4 s"), [judge.BLAMED]),
        (wording("causes", "crash_loop", count=2), []),
        (wording("causes", "crash_loop", count=3), [judge.BLAMED]),
    ],
)
def test_a_run_may_block_only_for_crashes_of_the_whole_service_that_it_lived_through(shown, found):
    assert after_kills(shown=shown) == found
