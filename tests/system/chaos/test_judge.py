"""What a trial seldom brings about, even with the service broken on purpose, is put to the judge directly."""

from collections import defaultdict
from types import SimpleNamespace

import pytest

from tests.support.fakes.platform import Post
from tests.support.fakes.slack import FakeSlack
from tests.system.chaos import judge
from tests.system.chaos.guests import Message, Visit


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
