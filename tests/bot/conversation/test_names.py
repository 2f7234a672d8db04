"""People go by their names, which come from the platform in the background and can never pass for anything else."""

import csv
import io
from functools import partial

import pytest

from handrail.adapters.messages import Message, Place
from handrail.bot.access import directory_keeper
from handrail.bot.access.directory import Directory
from handrail.bot.access.display_names import cleaned
from handrail.bot.maintenance.review_export import export
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR, STRANGER

DAY = 86_400
SECOND_OPERATOR = 5
TEAM = {MEMBER: "Alice Chen", COLLEAGUE: "王小明", OPERATOR: "Will Ortiz", FINANCE: "José García"}


@pytest.fixture(autouse=True)
def tasks(app, monkeypatch):
    monkeypatch.setattr(directory_keeper, "POLL_SECONDS", 0.01)

    @app.task(goal="Refund order {order}")
    async def refund(run, order: int):
        await run.review("approve", {"order": order}, by="finance")


async def known(chat, names):
    """Give people these names on the platform, and wait until the bot has looked them up."""
    for person, name in names.items():
        chat.fake.set_profile(person, name)
    await chat.start()
    await until_named(chat, names)


async def until_named(chat, names):
    directory = chat.service.people.directory
    while any(directory.name_of(chat.fake.person(person)) != cleaned(name) for person, name in names.items()):
        await chat.store.read(lambda _: None)
    await chat.service.catch_up()


def with_id(chat, person, name=None):
    return f"{name or TEAM[person]} ({chat.fake.person(person)})"


async def test_people_who_never_wrote_are_named_and_the_id_stands_where_identity_decides(chat):
    await known(chat, TEAM)
    here = {"chat": chat.group, "mention": True}
    await chat.run("refund order=1001", **here)
    status = await chat.ask("status R1", person=COLLEAGUE, **here)
    assert "Waiting for José García (finance) to approve." in status
    assert "started by Alice Chen\n" in status
    assert f"started by {with_id(chat, MEMBER)}" in await chat.ask("history R1", person=OPERATOR)
    assert f"finance: {with_id(chat, FINANCE)}" in await chat.ask("roles", person=OPERATOR)
    assert (await chat.ask("whoami")).startswith(f"You are {with_id(chat, MEMBER)}.")
    assert (await chat.runtime.status("R1")).requester == chat.fake.person(MEMBER)


async def test_a_look_up_that_fails_delays_nothing_and_the_cards_come_right_later(slack):
    slack.fake.fail(429, None, methods=["users.info"], retry_after=20)
    for person, name in TEAM.items():
        slack.fake.set_profile(person, name)
        slack.fake.join(slack.group, person)
    here = {"chat": slack.group, "mention": True}
    card, review, *_ = await slack.run("refund order=1001", **here)
    await slack.run("refund order=1002", **here)
    await slack.say("takeover R2 please look", **here)
    await slack.settle("R2")
    [takeover] = [post for post in slack.fake.posts if "Claim" in post.buttons and post.chat == slack.group]
    assert slack.fake.person(FINANCE) in card.text
    assert len([call for call in slack.fake.calls if call.method == "users.info"]) == 1
    slack.fake.heal()
    slack.clock.advance(20)
    await until_named(slack, TEAM)
    assert ("José García" in card.text, "José García" in review.text, "Will Ortiz" in takeover.text) == (True,) * 3
    assert [post.text for post in (card, review, takeover) if "slack:" in post.text] == []
    assert ("Approve" in review.buttons, takeover.buttons) == (True, ["Claim"])


async def test_a_review_that_had_the_names_keeps_its_mention(telegram):
    await known(telegram, TEAM)
    telegram.fake.set_profile(MEMBER, "Alice Fox")
    telegram.fake.join(telegram.group, FINANCE)
    _, review = await telegram.run("refund order=1001", chat=telegram.group, mention=True)
    assert f"{TEAM[FINANCE]}: Alice Fox needs your approval" in review.text


async def test_names_survive_a_restart_reach_other_processes_and_follow_a_rename(slack):
    await known(slack, TEAM)
    slack.fake.fail(503, None, methods=["users.info"])
    await slack.restart()
    assert with_id(slack, FINANCE) in await slack.ask("roles", person=OPERATOR)
    await (elsewhere := Directory()).load(slack.store)
    slack.fake.heal()
    slack.clock.advance(DAY)
    await known(slack, {FINANCE: "Pepe"})
    await elsewhere.load(slack.store)
    assert [elsewhere.name_of(slack.fake.person(each)) for each in (FINANCE, MEMBER)] == ["Pepe", "Alice Chen"]


async def test_strangers_are_kept_few_and_briefly_and_seldom_looked_up(slack, monkeypatch):
    monkeypatch.setattr(directory_keeper, "MOST_STRANGERS", 20)
    await known(slack, TEAM)
    elsewhere = Directory()
    for number in range(100, 160):
        sender = slack.fake.person(number)
        message = Message(id=sender, place=Place(sender), sender=sender, private=True, text="hi", name="Alice Chen")
        slack.service._directory_keeper.note(message)
    await slack.run("refund order=1001")
    assert "started by Alice Chen\n" in await slack.ask("status R1", person=OPERATOR)
    await elsewhere.load(slack.store)
    assert len(elsewhere.entries()) == len(TEAM) + 20
    looked_up = [call for call in slack.fake.calls if call.method == "users.info"]
    assert len(looked_up) <= len(TEAM) + directory_keeper.CALLS_A_MINUTE_FOR_STRANGERS
    slack.clock.advance(31 * DAY)
    await slack.service.catch_up()
    await elsewhere.load(slack.store)
    assert {entry.name for entry in elsewhere.entries()} == set(TEAM.values())


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("Ann\n✅ Approved", "Ann ✅ Approved"),
        ("A\u202en\u200bn\x1b\u3164\U000e0041", "Ann"),
        ("=HYPERLINK(1)", "HYPERLINK(1)"),
        ("Z" + "\u0336" * 30, "Z" + "\u0336" * 3),
        ("n" * 500, "n" * 39 + "…"),
        ("<!channel> *Ann* {x}", "<!channel> *Ann* {x}"),
        ("Ｙ\u200bou", ""),
        ("你", ""),
        ("Ann (Slack：U0003)", ""),
        ("\u2800", ""),
    ],
)
def test_a_name_is_cleaned(given, shown):
    assert cleaned(given) == shown


@pytest.mark.parametrize("name", ["josé  garcia", "J\u043esé García", "Ann (you)", "你和张三", "1004"])
async def test_a_name_that_could_be_taken_for_another_comes_with_its_id(telegram, name):
    await known(telegram, TEAM | {MEMBER: name})
    await telegram.run("refund order=1001")
    assert with_id(telegram, MEMBER, cleaned(name)) in await telegram.ask("who started R1?", person=OPERATOR)


async def test_a_question_may_name_a_person(slack):
    await known(slack, TEAM | {FINANCE: "Alice Fox"})
    here = {"chat": slack.group, "mention": True}
    await slack.run("refund order=1001", **here)
    await slack.run("refund order=1002", person=COLLEAGUE, **here)
    for question, run, other in [
        ("what did alice chen start?", "R1", "R2"),
        (f"what did {slack.fake.handle(COLLEAGUE)} start?", "R2", "R1"),
        ("小王的退款到哪了", "R2", "R1"),
        ("where is Will's refund?", "I have no run", "R1"),
        ("what did Alice start?", with_id(slack, FINANCE, "Alice Fox"), "R1"),
        ("did Alice Fox start R1?", "No. Started by Alice Chen", "Yes"),
    ]:
        answer = await slack.ask(question, person=OPERATOR, **here)
        assert run in answer, question
        assert other not in answer, question


async def test_a_run_is_assigned_by_name_only_if_one_operator_has_it(telegram):
    chat, second = telegram, telegram.fake.person(SECOND_OPERATOR)
    chat.settings["roles"]["operator"].append(second)
    await known(chat, TEAM | {SECOND_OPERATOR: "Will Park"})
    await chat.run("refund order=1001")
    await chat.say("takeover R1 please look")
    await chat.settle("R1")
    several = await chat.ask("assign R1 will", person=OPERATOR)
    assert f"Will Park ({second})\nassign R1 {second}" in several
    assert with_id(chat, OPERATOR) in several
    assert "cannot go to Alice Chen, who is not" in await chat.ask("assign R1 Alice", person=OPERATOR)
    assert "没有叫“李雷”的值班人员" in await chat.ask("指派 R1 给李雷", person=OPERATOR)
    assert not (await chat.runtime.status("R1")).owner
    await chat.say("assign R1 to Will Park", person=OPERATOR)
    assert (await chat.runtime.status("R1")).owner == second


async def test_a_name_alone_takes_no_role_and_is_shown_the_line_that_would(telegram):
    await known(telegram, TEAM)
    await telegram.run("refund order=1001")
    for text, line in [
        ("revoke Alice", f"revoke {telegram.fake.person(MEMBER)}"),
        ("撤销授权 王小明", f"撤销授权 {telegram.fake.person(COLLEAGUE)}"),
        ("撤销授权王小明", f"撤销授权 {telegram.fake.person(COLLEAGUE)}"),
        ("撤销授权 李雷", "在“撤销授权”后面写一个人"),
        ("取消关联 王小明", "“取消关联”"),
    ]:
        assert line in await telegram.ask(text, person=OPERATOR), text


async def test_the_export_of_approvals_ends_with_the_name(telegram):
    await known(telegram, TEAM | {FINANCE: "José;=1+1"})
    [review] = [post for post in await telegram.run("refund order=1001") if "Approve" in post.buttons]
    await telegram.press(review, "Approve", person=FINANCE)
    await telegram.store.read(partial(export, file := io.StringIO(newline=""), 0))
    [row] = csv.DictReader(io.StringIO(file.getvalue(), newline=""))
    assert (row["person"], [*row.items()][-1]) == (telegram.fake.person(FINANCE), ("person_name", "José;'=1+1"))


async def test_a_name_alone_never_gives_a_role(telegram):
    chat, stranger = telegram, telegram.fake.person(STRANGER)
    await known(chat, TEAM)
    chat.fake.set_profile(STRANGER, "Alice\nChen")
    [refusal] = await chat.say("hello", person=STRANGER)
    asked = await chat.press(refusal, "Ask for access", person=STRANGER)
    assert any(f"{stranger} asks to use this bot.\nThey call themselves “Alice Chen”" in post.text for post in asked)
    reply = await chat.ask("grant Alice Chen finance", person=OPERATOR)
    assert f"{with_id(chat, MEMBER)}\ngrant {chat.fake.person(MEMBER)} finance\n\nAlice Chen ({stranger})" in reply
    assert chat.service.people.holders_of("finance") == [chat.fake.person(FINANCE)]
    posts = await chat.say(f"grant {stranger} finance", person=OPERATOR)
    assert f"On the record: you gave Alice Chen ({stranger}) the role finance." in [post.text for post in posts]
