import json
import re
from functools import cache

import pytest
from hypothesis import assume, example
from hypothesis import strategies as st

from handrail.bot.conversation.arguments import BadArguments, parse_arguments, plain_value, shell_arguments
from handrail.bot.conversation.commands.access import people_and_rest
from handrail.bot.conversation.commands.base import Unreadable
from handrail.bot.conversation.commands.budget import Raise, read_raise
from handrail.bot.conversation.commands.resolve import Resolution, read_resolution
from handrail.bot.conversation.commands.reviews import split_version
from handrail.bot.conversation.parser import CommandReader, read_press
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.conversation.text import fold
from handrail.bot.intents import Classifier
from handrail.bot.locales import LANGUAGES
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import tag_of
from tests.system.fuzz.searching import for_all, full_width, made_of

classifier = cache(Classifier)
NAMES = ["a", "b", "dry_run", "订单"]
ABOUT_ACCESS = ["pair", "join", "roles", "grant", "revoke", "channel", "link", "unlink"]
RUN_WORDS = {
    "status": "状态",
    "history": "历史",
    "evidence": "证据",
    "resume": "继续",
    "recheck": "复查",
    "budget": "预算",
    "rewind": "回退",
    "fork": "分叉",
    "close": "关闭",
    "stop": "停止",
    "takeover": "转人工",
    "review": "审核",
}
WORDS = [
    *(f"{verb} " for verb in COMMANDS),
    *RUN_WORDS.values(),
    "R7",
    "r12 ",
    "9" * 19,
    "deploy",
    "all",
    "please ",
    "it",
]

numbers = st.integers(1, 10**18 - 1)
messages = made_of(*WORDS, "/handrail ", "abcdef12", "a=1", "me ", "slack:U1", "hand back ", "nightly", most=5)
texts = made_of("a=", "b=1", "word", "http://x.test/?p=1")
styles = st.sampled_from([str, str.upper, str.title, full_width])
versions = st.integers(0, 16**8 - 1).map("{:08x}".format)


def read(text, addressed=True):
    return CommandReader(classifier(), ["deploy", "nightly"], ["nightly"]).read(text, addressed=addressed)


@for_all(
    st.sampled_from([(verb, word) for verb, chinese in RUN_WORDS.items() for word in (verb, chinese)]),
    numbers,
    styles,
    st.sampled_from(["{}", "/{}", "/handrail {}", "`{}`", "\ufeff {} \n", "{}."]),
    st.sampled_from([" ", "  ", "\u3000", "\xa0", "\n"]),
)
def test_a_command_means_the_same_however_it_is_typed(meant, run, style, frame, gap):
    command = read(frame.format(style(f"{meant[1]}{gap}R{run}")))
    assert (command.verb, command.run, command.sure) == (meant[0], run, True)


@for_all(messages, st.booleans())
def test_a_reading_invents_nothing(text, addressed):
    command = read(text, addressed)
    assert command.run is None or (command.run < 2**63 and str(command.run) in re.sub(r"\D", "", digits(text)))
    assert addressed or command.verb not in ABOUT_ACCESS
    assert command.language in (None, *LANGUAGES)
    assert read(f" \u200b{text}\n", addressed) == command


def digits(text):
    return re.sub(r"\d", lambda digit: str(int(digit[0])), fold(text))


@for_all(st.sampled_from(["tell", "note", "answer"]), numbers, texts.map(str.strip))
def test_the_words_after_a_run_arrive_as_typed(verb, run, text):
    assume(not re.search("[\u200b\u200e\u200f\u2060\ufeff]", text))
    command = read(f"{verb} R{run} x{text}")
    assert (command.verb, command.run, command.rest) == (verb, run, f"x{text}")


@for_all(
    made_of("stop", "resume", "take over", "停止", "继续", " it", " R7", "please ", most=3),
    st.sampled_from(["{}?", "{}？", "don't {}", "{} if it fails", '"{}"', "不要 {}", "{}" + " x" * 120]),
)
def test_a_question_a_denial_a_condition_or_a_quotation_is_never_a_sure_control(text, frame):
    reading = classifier().read(frame.format(text))
    assert not (reading.sure and reading.intent.is_control)


@for_all(st.lists(st.sampled_from([*WORDS, "where is", "now", "?", "到哪了"]), max_size=6).map(" ".join), styles)
def test_the_classifier_ignores_case_and_width(text, style):
    assert classifier().read(style(text)) == classifier().read(text)


@for_all(
    st.dictionaries(st.sampled_from(NAMES), st.tuples(texts, st.sampled_from(['""', "“”", "''", "「」", "``"]))),
    st.sampled_from([" ", ",", ", ", "，", ";", "\n"]),
    st.sampled_from(["=", " = ", "＝"]),
    styles,
)
@example({"a": ("", "“”"), "dry_run": ("x", "“”")}, "，", "＝", full_width)
def test_a_quoted_value_is_taken_exactly(given, separator, equals, style):
    assume(not any(re.search(r"[\"“”„＂'‘’＇`」][\s,，;；]", value) for value, _ in given.values()))
    typed = separator.join(
        f"{style(name)}{equals}{marks[0]}{value}{marks[1]}" for name, (value, marks) in given.items()
    )
    assert parse_arguments(typed, NAMES) == {name: value for name, (value, _) in given.items()}


@for_all(st.dictionaries(st.sampled_from(NAMES), st.text("aZ09./-_@+~", min_size=1)), st.sampled_from(" ,，;\n"))
def test_a_bare_value_loses_only_its_width(given, separator):
    assert (
        parse_arguments(separator.join(f"{name}={full_width(value)}" for name, value in given.items()), NAMES) == given
    )
    assert all(plain_value(full_width(value)) == value for value in given.values())


@for_all(st.dictionaries(st.sampled_from(NAMES), texts))
@example({"a": " indented"})
def test_a_shells_value_is_taken_exactly(given):
    assert shell_arguments([f"{name}={value}" for name, value in given.items()], NAMES) == given


@for_all(made_of("a=", " b=", ",c=", '"', "x", "1", " ").map("a=".__add__), st.sampled_from(LANGUAGES))
def test_arguments_are_refused_in_words_or_no_letter_is_dropped(text, language):
    def letters(text):
        return [each for each in fold(text) if each.isalnum()]

    try:
        parsed = parse_arguments(text, [])
    except BadArguments as error:
        assert 0 < len(error.worded(Words(language, 0))) < 300
    else:
        assert letters(" ".join(f"{name}={value}" for name, value in parsed.items())) == letters(text)


@for_all(
    st.dictionaries(
        st.sampled_from(["steps", "turns", "tokens", "cost", "deadline"]),
        st.tuples(st.integers(0, 10**8), st.booleans()),
        min_size=1,
    ),
    st.sampled_from([" ", ", ", ";"]),
    styles,
)
def test_a_budget_reads_back(given, separator, style):
    forms = {"cost": "${}.00", "deadline": "{}s", "tokens": "{:,}"}
    typed = (f"{name}={'+' * added}{forms.get(name, '{}').format(amount)}" for name, (amount, added) in given.items())
    assert read_raise(style(separator.join(typed))) == {name: Raise(*how) for name, how in given.items()}


@for_all(
    made_of("steps=", "cost ", "deadline=", "时限", "+", "-", "1", "9" * 400, "h", "k", "e9", "nan", "inf", most=4)
)
def test_a_budget_is_unreadable_or_finite(text):
    try:
        raises = read_raise(text)
    except Unreadable:
        return
    assert raises and all(0 <= each.amount < 10**16 for each in raises.values())


@for_all(st.sampled_from(["pay", "done", "skip", "each[7]/pay"]), texts, st.booleans())
def test_a_receipt_in_quotes_or_json_is_recorded_exactly(action, text, as_json):
    assume(text)
    receipt = {"id": text} if as_json else text
    typed = json.dumps(receipt, ensure_ascii=False) if as_json else f'"{text}"'
    assert read_resolution(f"{action} done {typed}") == Resolution(action, None, "done", receipt)


@for_all(made_of("pay ", "done ", "not done", "skip", "if ", "已生效", "[", "]", "NaN", "1e999", '"\\ud800"', "re_1"))
def test_a_resolution_is_unreadable_or_can_be_stored_and_is_no_question(text):
    try:
        resolution = read_resolution(text)
    except Unreadable:
        return
    assert not fold(text).strip().endswith("?")
    assert resolution.outcome == "done" or resolution.receipt is None
    json.dumps(resolution.receipt, ensure_ascii=False, allow_nan=False).encode()


@for_all(versions, st.sampled_from(["{}", "#{}", "version {}:", "`{}`", "版本{}，"]), styles, texts)
def test_a_version_is_split_from_its_comment(version, frame, style, comment):
    typed = frame.format(style(version))
    assert split_version(f"{typed} x{comment}") == (version, f"x{comment}".strip())


@for_all(
    made_of("me ", "slack:U1 ", "telegram.7 ", "@ann ", "to ", "finance "), st.sampled_from(["slack:U9", "telegram:9"])
)
def test_a_grant_names_only_those_who_were_named(text, sender):
    people, rest = people_and_rest(text, sender, ())
    assert len(set(people)) == len(people)
    assert all(person == sender or person.casefold() in fold(text).replace(".", ":") for person in people)
    assert all(fold(word) in fold(text) and not word.startswith("@") for word in rest)


runs, revisions, tags = numbers.map("R{}".format), numbers.map("@{}".format), texts.map(tag_of)
small = st.integers(0, 10**9 - 1)


def one(*words):
    return st.sampled_from(words)


buttons = st.one_of(
    st.tuples(one("tasks", "runs", "waiting", "schedules", "join")),
    st.tuples(one(*RUN_WORDS, "claim", "release", "handback", "resolve"), runs),
    st.tuples(one("choose"), runs, numbers, st.integers(0, 7)),
    st.tuples(one("resolve"), runs, st.builds("{}@{}".format, versions, small), one("done", "not-done", "skip")),
    st.tuples(one("budget"), runs, one("steps=200", "deadline=2h", "cost=1.50")),
    st.tuples(one("close", "fork", "handback"), runs, revisions),
    st.tuples(one("handback"), runs, revisions, one("send-all")),
    st.tuples(one("rewind"), runs, revisions, small),
    st.tuples(one("stopall"), st.integers(0, 2**33).map("@{}".format)),
    st.tuples(one("review", "approve", "reject", "changes"), versions),
    st.tuples(one("reject", "changes"), versions, one("cancel")),
    st.tuples(one("pause", "unpause"), tags),
    st.tuples(one("grant"), numbers.map("telegram.{}".format), tags),
)


def data_of(command):
    run = "" if command.run is None else f"R{command.run}"
    return " ".join(filter(None, [command.language, command.verb, run, command.rest]))


@for_all(st.sampled_from(LANGUAGES), buttons)
def test_a_button_fits_telegram_and_comes_back_as_its_command(language, command):
    data = Words(language, 0).button("Go", *command).data
    assert len(data.encode()) <= 64
    assert data_of(read_press(data)) == data


@for_all(buttons, st.integers(0, 64), st.integers(0, 3), made_of("R1", " ", "run", "0", "9" * 19, most=2))
def test_altered_button_data_is_refused_or_means_just_what_it_says(command, at, dropped, added):
    data = " ".join(map(str, ("en", *command)))
    altered = data[:at] + added + data[at + dropped :]
    if pressed := read_press(altered):
        assert data_of(pressed) == re.sub(" R0+(?=[0-9])", " R", altered)
        assert pressed.verb not in ("run", "answer", "tell", "pair") and (pressed.run or 0) < 2**63


@pytest.mark.parametrize("receipt", ["[NaN]", "[1e999]", '["\\ud800"]'])
def test_a_receipt_that_only_python_reads_as_json_is_text(receipt):
    assert read_resolution(f"pay done {receipt}").receipt == receipt


def test_a_quoted_receipt_keeps_its_width():
    assert read_resolution("ｐａｙ ｄｏｎｅ “№１²”。") == Resolution("pay", None, "done", "№１²")
