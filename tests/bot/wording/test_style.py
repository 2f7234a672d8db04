"""The rules of style, held against every message and against whole conversations."""

import re
from dataclasses import replace
from string import Formatter

import pytest

from handrail import checks
from handrail.bot import locales
from handrail.bot.wording import status
from handrail.bot.wording.catalogue import Words, catalogue
from handrail.bot.wording.errors import error_text
from handrail.bot.wording.names import call_name
from handrail.testing import Chat
from tests.support.teams import ROLES, texts

HAN = "\u4e00-\u9fff"
UNEVEN = rf"[{HAN}][A-Za-z0-9]|[A-Za-z0-9][{HAN}]|[，。：；？！、（“] | [，。：；？！、）”]|[{HAN}][,;:?!]"
ACRONYMS = {"UTC", "JSON", "SHA", "UTF", "MCP"}
# These are names of products, or must be typed as they stand.
KEPT_IN_CHINESE = ACRONYMS | {"Handrail", "Slack", "Telegram", "Markdown", "ID", "MB", "True", "Ctrl", "await"}
KEPT_IN_CHINESE |= {"approval", "content"}  # as in the code `approval.content`
TO_BE_TYPED = (
    r'handrail \w+|[\w.]+=\S*|\[\w+\]|"\w+"|--\w+|run\.\w*|base_url|https?://|/v1|\\u|\dT[\d:]+Z|a,b,c'
    r"|运行 [a-z]+|sys\.exit|agent\.stream = false"
)


def messages(language):
    """Each message, with its values left out."""
    for key, text in catalogue(language).items():
        yield key, "".join(literal + "\0" * bool(field) for literal, field, _, _ in Formatter().parse(text))


def breaking(language, pattern):
    return {key: found for key, text in messages(language) if (found := re.findall(pattern, text))}


@pytest.mark.parametrize("language", locales.LANGUAGES)
def test_no_placeholder_looks_like_a_word_to_type(language):
    capitals = rf"\b(?!(?:{'|'.join(ACRONYMS)})\b)[A-Z]{{3,}}\b"
    assert breaking(language, rf"{capitals}|name=value|参数=值|(?<=\0 )(?:内容|理由|意见|回执|备注|结果)$") == {}


@pytest.mark.parametrize("language", locales.LANGUAGES)
def test_digests_and_classes_are_only_in_the_detailed_messages(language):
    texts = catalogue(language)
    technical = {key for key, text in texts.items() if re.search(r"\{(digest|sha256|type)\}", text)}
    assert {key for key in technical if not key.endswith("_detailed")} == {"evidence.file", "error.kind"}
    assert all(key.removesuffix("_detailed") in texts for key in texts if key.endswith("_detailed"))


def test_no_chinese_message_falls_back_to_english():
    english = {
        key: set(re.findall("[A-Za-z]{2,}", re.sub(TO_BE_TYPED, "", text))) - KEPT_IN_CHINESE
        for key, text in messages("zh")
    }
    assert {key: found for key, found in english.items() if found} == {}


@pytest.mark.parametrize("value", ["slack:U01", "小王"])
def test_every_chinese_message_is_evenly_spaced_whatever_its_values(value):
    words, uneven = Words("zh", 0), {}
    for key, text in catalogue("zh").items():
        values = {field: value for _, field, _, _ in Formatter().parse(text) if field}
        filled = words(key, **values)
        prose = re.sub(r"“[^”]*”|\S+=\S*|\"小王\"|小王:", "§", filled)
        if found := re.findall(UNEVEN, prose):
            uneven[key] = found
    assert uneven.keys() == {"demo_report.columns"}, uneven  # That is the first line of a CSV file.


@pytest.mark.parametrize(
    ("key", "values", "filled"),
    [
        ("access_change.grant", {"actor": "你", "person": "slack:U1", "object": "ops"}, "你给了 slack:U1 ops 角色"),
        ("access.granted", {"who": "slack:U1", "role": "operator"}, "slack:U1 给了你值班人员角色。"),
        ("event.step_done", {"name": "付款"}, "付款已完成"),
        ("event.said", {"text": "  a和b  "}, "任务说：  a和b  "),
        ("resource.how_to_free", {"run": "R1", "name": "机房"}, "值班人员可以发送“释放 R1 机房”来释放它占用的资源。"),
    ],
)
def test_spacing_leaves_values_and_commands_as_they_are(key, values, filled):
    assert Words("zh", 0)(key, **values) == filled


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("regions[us]/deploy", "/build/R2, us", "deploy (us)"),
        ("orders[7]/lines[2]/pay", "40", "pay (7, 2, 40)"),
        ("files[/a/b]/remove", "/a/b", "remove (/a/b)"),
        ("remove", "/a/b", "remove (/a/b)"),
        ("support/turn 5", "", "turn 5"),
        ("ci/cd", "", "ci/cd"),
    ],
)
def test_a_call_is_named_without_its_path_except_in_the_records(name, arguments, shown):
    assert call_name(Words("en", 0), name, arguments) == shown
    assert call_name(Words("en", 0, detailed=True), name) == name


@pytest.mark.parametrize(
    ("kind", "message", "english", "chinese"),
    [
        ("RuntimeError", "the token has expired", "the token has expired", "the token has expired"),
        ("TimeoutError", "", "it timed out", "超时了"),
        ("TimeoutError", "no result within 30 s", "no answer within 30 s", "30 秒内没有响应"),
        ("KeyError", "'total'", "'total' was not found", "找不到 'total'"),
        ("CommandFailed", "exit code 2", "it exited with 2", "退出码 2"),
        ("NotSo", "http://a/ does not contain 'v3'", "http://a/ does not say 'v3'", "http://a/ 里没有 'v3'"),
        ("SystemExit", "2", "the code called sys.exit(2)", "代码调用了 sys.exit(2)"),
        ("SystemExit", "", "the code called sys.exit()", "代码调用了 sys.exit()"),
        ("RuntimeError", "it called sys.exit(None)", "the code called sys.exit()", "代码调用了 sys.exit()"),
        ("OutOfStock", "", "OutOfStock", "OutOfStock"),
    ],
)
def test_an_error_is_named_by_its_class_only_if_it_says_nothing_else(kind, message, english, chinese):
    error = {"type": kind, "message": message}
    assert [error_text(Words(language, 0), error) for language in ("en", "zh")] == [english, chinese]


@pytest.fixture(params=["en", "zh"])
async def chat(request, app, shop, tmp_path):
    async def deploy(run, region):
        await run.act("deploy", shop.pay, region)

    @app.task("Roll out")
    async def rollout(run):
        await run.observe("fraud", lambda: {"score": 3})
        await run.review("approve", "v3", by="operator")
        await run.each("regions", ["us"], deploy)
        await run.verify("page", checks.file, tmp_path / "absent")

    @app.task("Sync")
    async def sync(run, bug: bool = False):
        def push():
            raise TypeError("no len()") if bug else RuntimeError("the token has expired")

        await run.step("push", push)

    async with Chat(app, roles=ROLES, language=request.param) as chat:
        chat.words = Words(request.param, chat.clock.now())
        yield chat


async def test_what_the_messages_leave_out_is_in_the_history(chat):
    await chat.say("run rollout", person="bob")
    asked = texts(chat.posts)
    await chat.press(chat.words("button.approve"), person="olga")
    shown, [review] = asked + texts(chat.posts), (await chat.status()).reviews
    history = texts(await chat.say("history R1", person="bob"))
    for technical in (review.id, review.pins[0].version, "regions[us]/deploy"):
        assert technical in history and technical not in shown
    assert "NotSo" not in shown + history and chat.words("in_brackets", name="deploy", detail="us") in shown
    assert ("operator" in shown) == (chat.words.language == "en")


async def test_a_failure_gives_its_cause_first_and_the_rest_behind_details(chat):
    *_, failed = await chat.say("run sync")
    _, _, state, cause = failed.text.splitlines()
    assert state == chat.words("state.failed") and cause.endswith("the token has expired")
    assert "RuntimeError" not in failed.text
    [details] = await chat.press(chat.words("button.details"), failed)
    assert "RuntimeError" in details.text and chat.words("button.details") not in details.buttons


@pytest.mark.parametrize("bug", [False, True])
async def test_a_restart_is_advised_only_after_a_mistake_in_the_code(chat, bug):
    *_, failed = await chat.say(f"run sync bug={bug}")
    assert (chat.words("next.fix_the_code") in failed.text) == bug


async def test_the_commands_shown_where_there_are_no_buttons_do_what_the_buttons_do(chat, shop):
    shop.faults = ["lose the answer"]
    await chat.say("run rollout", person="bob")
    await chat.press(chat.words("button.approve"), person="olga")
    run = await chat.status()
    assert "→" not in status.answer(chat.words, run).body[-1].text
    listed = status.answer(replace(chat.words, has_buttons=False), run).body[-1].text
    commands = dict(re.findall("• (.*) → (.*)", listed))
    assert list(commands) == [button.label for button in status.answer(chat.words, run).buttons]
    await chat.say(commands[chat.words("button.happened")], person="bob")
    assert ([action.outcome for action in (await chat.status()).actions], shop.paid) == (["attested_done"], ["us"])


async def test_whoever_asks_for_a_review_in_words_is_shown_how_to_approve_in_words(chat, shop):
    await chat.say("run rollout", person="bob")
    [card] = await chat.say("review R1", person="olga")
    await chat.say(re.search(r"(approve|批准) [0-9a-f]{8}", card.text)[0], person="olga")
    assert shop.paid == ["us"]
