"""Pairing, roles, channels and linked accounts, from chat."""

import re

import pytest

from handrail import Run
from handrail.bot.access import tokens
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR, STRANGER, chat_fixture
from tests.support.fakes.slack import FakeSlack

telegram = chat_fixture("telegram")


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Pay")
    async def pay(run: Run, quorum: int = 1) -> None:
        await run.review("sure", "Pay 40", by="finance", quorum=quorum)
        await run.wait_for("go")
        await run.act("pay", lambda action: "paid")

    @app.task("Publish")
    async def publish(run: Run) -> None:
        await run.review("read", "Hello", by="editor")


async def code_of(chat):
    await chat.start()
    return await chat.store.write(lambda tx: tokens.issue(tx, tokens.Purpose.PAIR, "", chat.clock.now()))


@pytest.mark.parametrize("typed", ["pair {}", "/start {}", "配对{}", " {} "])
async def test_a_code_makes_one_operator_once(telegram, typed):
    del telegram.settings["roles"]
    assert "run “handrail pair”" in await telegram.ask("hello")
    code = await code_of(telegram)
    await telegram.say(typed.format(code if "start" in typed else code.lower()))
    assert "wrong, used or expired" in await telegram.ask(f"pair {code}", person=STRANGER)
    await telegram.restart()
    assert telegram.service.people.holders_of("operator") == [telegram.fake.person(MEMBER)]
    assert "you became an operator, with a code from the host" in await telegram.ask("roles")


async def test_a_code_expires_and_cannot_be_guessed_at_speed(telegram, monkeypatch):
    code = await code_of(telegram)
    telegram.clock.advance(900)
    assert "expired" in await telegram.ask(f"pair {code}")
    monkeypatch.setattr(tokens, "MOST_MISSES", 5)
    code = await code_of(telegram)
    for guess in ("AAAA-AAAA", "BBBB-BBBB", "CCCC-CCCC", code):
        answer = await telegram.ask(f"pair {guess}", person=STRANGER)
    assert "too many codes" in answer
    for stranger in (20, 21):
        await telegram.say("pair AAAA-AAAA", person=stranger)
    assert "wrong, used or expired" in await telegram.ask(f"pair {code}")


async def test_a_stranger_asks_and_an_operator_lets_them_in_with_one_press(chat):
    [refusal] = await chat.say("tasks", person=STRANGER)
    posts = await chat.press(refusal, "Ask for access", person=STRANGER)
    [request] = [post for post in posts if post.chat == chat.fake.dm(OPERATOR)]
    assert request.buttons == ["Make member", "Make editor", "Make finance"]
    assert "already asked" in (await chat.press(refusal, "Ask for access", person=STRANGER, stale=True))[0].text
    assert "Only an operator" in (await chat.press(request, "Make editor", person=MEMBER))[0].text
    posts = await chat.press(request, "Make editor", person=OPERATOR)
    assert any(post.chat == chat.fake.dm(STRANGER) and "gave you the role editor" in post.text for post in posts)
    assert "Your roles: editor, member" in await chat.ask("whoami", person=STRANGER)


async def test_a_grant_by_mention_or_reply_and_a_revocation_that_voids_the_approval(chat):
    fake, where = chat.fake, {"chat": chat.group, "mention": True, "person": OPERATOR}
    if fake.platform == "slack":
        await chat.say(f"grant finance to {fake.handle(COLLEAGUE)}", **where)
    else:
        theirs = await chat.send("may I?", chat=chat.group, person=COLLEAGUE)
        assert "reply to their message" in await chat.ask("grant @someone finance", reply_to=theirs, **where)
        await chat.say("grant finance", reply_to=theirs, **where)
    *_, review = await chat.run("pay", chat=chat.group, mention=True)
    await chat.press(review, "Approve", person=COLLEAGUE)
    await chat.settle("R1")
    assert "took the role finance from" in await chat.ask(f"revoke {fake.person(COLLEAGUE)} finance", person=OPERATOR)
    await chat.runtime.signal("R1", "go")
    assert (await chat.settle("R1")).reason.cause == "approver_lost"
    listed = await chat.ask("roles", person=OPERATOR)
    assert f"finance: {fake.person(FINANCE)}\n" in listed and "you gave" in listed and "you took" in listed


async def test_mistakes_change_nothing_and_say_why(telegram):
    for typed, complaint in {
        "grant telegram:1002 finace": "Did you mean finance?",
        "grant telegram:1002 requester": "is not a role",
        "grant slack:U01 finance": "not on slack",
        "grant telegram:ann finance": "is not an id",
        "grant telegram:1004 finance": "already",
        "grant": "name one person and one role",
        "revoke telegram:1004": "by the settings",
        "revoke telegram:1002 finance": "is not in finance",
        "channel operator": "In the shared chat",
        "unlink me": "linked to no other",
    }.items():
        assert complaint in await telegram.ask(typed, person=OPERATOR)
    for talk in ("revoke the old token", "link to the docs", "pair with me", "grant applications are due"):
        assert (await telegram.ask(talk, person=OPERATOR)).startswith(("I did not act", "I did not understand"))
    assert "Latest" not in await telegram.ask("roles", person=OPERATOR)


async def test_the_last_operator_cannot_be_removed(telegram):
    del telegram.settings["roles"]
    await telegram.say(f"pair {await code_of(telegram)}")
    assert "only operator" in await telegram.ask("revoke me operator")


async def test_a_roles_channel_is_set_where_it_is(chat):
    chat.fake.join(chat.group, FINANCE)
    assert "the channel of finance" in await chat.ask("channel finance", chat=chat.group, mention=True, person=OPERATOR)
    await chat.restart()
    assert [post.chat for post in await chat.run("pay") if "Approve" in post.buttons] == [chat.group]
    await chat.say("channel finance off", person=OPERATOR)
    assert [post.chat for post in await chat.run("pay") if "Approve" in post.buttons] == [chat.fake.dm(FINANCE)]


async def test_linked_accounts_count_once_for_a_quorum_and_as_the_requester(telegram, clock):
    async with FakeSlack(now=clock.now) as slack:
        telegram.settings["slack"] = slack.settings()
        telegram.settings["roles"]["finance"] += [slack.person(FINANCE), slack.person(MEMBER)]

        async def on_slack(text, person):
            before = len(slack.posts)
            await slack.acknowledged(await slack.say(text, person=person))
            await telegram.service.catch_up()
            return slack.posts[before].text

        code = re.search("link [-A-Z0-9]{9}", await telegram.ask("link", person=FINANCE))[0]
        assert "count as one person" in await on_slack(code, FINANCE)
        await telegram.say(f"link {telegram.fake.person(MEMBER)} {slack.person(MEMBER)}", person=OPERATOR)
        await telegram.run("pay quorum=2")
        version = (await telegram.runtime.status("R1")).reviews[0].id
        await telegram.say(f"approve {version}", person=FINANCE)
        assert "already counted" in await on_slack(f"approve {version}", FINANCE)
        assert "someone else must decide" in await on_slack(f"approve {version}", MEMBER)
        assert "Only an operator" in await on_slack("unlink me", MEMBER)
        assert "Nobody listed can approve it" in await telegram.ask("status")
        await telegram.stop()


async def test_the_consoles_link_is_sent_only_in_private_and_cards_link_to_it(chat):
    assert "add [http]" in await chat.ask("console")
    chat.settings["http"] = {"listen": "127.0.0.1:0", "public_url": "https://handrail.example.com/"}
    await chat.restart()
    posts = await chat.say("console", chat=chat.group, mention=True)
    [private] = [post for post in posts if "https://handrail.example.com/console/sign-in?pass=" in post.text]
    assert private.chat == chat.fake.dm(MEMBER) and not private.previews
    card, *_ = await chat.run("pay")
    assert card.text.endswith("https://handrail.example.com/console/runs/R1")


@pytest.mark.parametrize(
    "typed", ["grant Bob operator", "grant ＠bob operator", "grant finance, not operator", "grant operator?"]
)
async def test_a_grant_that_could_mean_something_else_gives_nothing(telegram, typed):
    theirs = await telegram.send("Bob should be an operator", chat=telegram.group, person=STRANGER)
    await telegram.say(typed, reply_to=theirs, chat=telegram.group, mention=True, person=OPERATOR)
    assert not telegram.service.people.roles_of(telegram.fake.person(STRANGER))


async def test_unlinking_one_of_three_accounts_leaves_the_other_two_one_person(telegram):
    a, b, c = (telegram.fake.person(number) for number in (4, 5, 6))
    for typed in (f"link {a} {b}", f"link {a} {c}", f"unlink {a}"):
        await telegram.ask(typed, person=OPERATOR)
    assert c in telegram.service.people.accounts_of(b) and not telegram.service.people.accounts_of(a)


async def test_a_code_sent_alone_by_a_member_is_used_and_becomes_no_run(app, telegram):
    @app.task("{text}", default=True)
    async def talk(run, text: str): ...

    await telegram.ask(re.search(r"link (\w{4}-\w{4})", await telegram.ask("link"))[1], person=OPERATOR)
    assert telegram.service.people.accounts_of(telegram.fake.person(OPERATOR))
    assert await telegram.runtime.runs() == []


async def test_an_old_request_card_does_not_undo_a_revocation(telegram):
    [refusal] = await telegram.say("hello", person=STRANGER)
    card = next(post for post in await telegram.press(refusal, "Ask for access", person=STRANGER) if post.buttons)
    await telegram.press(card, "Make member", person=OPERATOR)
    await telegram.ask(f"revoke {telegram.fake.person(STRANGER)}", person=OPERATOR)
    assert "no longer counts" in (await telegram.press(card, "Make member", person=OPERATOR, stale=True))[0].text
    assert "an id from “whoami”" in await telegram.ask("grant 1002 member", person=OPERATOR)


async def test_a_built_in_role_may_be_typed_as_chinese_messages_show_it(telegram):
    colleague = telegram.fake.person(COLLEAGUE)
    *_, reply = sorted(
        await telegram.say(f"授权 {colleague} 值班人员", person=OPERATOR), key=lambda post: "已记录" in post.text
    )
    assert f"你给了 {colleague} 值班人员角色" in reply.text
    assert "operator" in await telegram.ask("whoami", person=COLLEAGUE)
