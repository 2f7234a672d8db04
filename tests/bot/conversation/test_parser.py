import pytest

from handrail.bot.conversation.arguments import BadArguments, parse_arguments, shell_arguments
from handrail.bot.conversation.parser import CommandReader
from handrail.bot.intents import Classifier


@pytest.fixture(scope="module")
def reader():
    return CommandReader(Classifier(), ["deploy"])


@pytest.mark.parametrize(
    ("text", "verb", "run", "language"),
    [
        ("status", "status", None, "en"),
        ("  Status   R42. ", "status", 42, "en"),
        ("ＳＴＡＴＵＳ　Ｒ４２", "status", 42, "en"),
        ("/status 42", "status", 42, None),
        ("/handrail history r7", "history", 7, None),
        ("`evidence R3`", "evidence", 3, "en"),
        ("\ufeffruns", "runs", None, "en"),
        ("状态R42", "status", 42, "zh"),
        ("歷史 R2", "history", 2, "zh"),
        ("运行列表", "runs", None, "zh"),
        ("任务到哪了", "status", None, "zh"),
        ("运行到哪了", "status", None, "zh"),
        ("R5 现在到哪了", "status", 5, "zh"),
        ("/start", "help", None, None),
        ("", "help", None, None),
        ("Run Deploy", "run", None, "en"),
        ("start deploy", "run", None, "en"),
        ("运行 deploy", "run", None, "zh"),
        ("run deploy note=完成了吗？", "run", None, "en"),
        ("回答 R3 蓝色", "answer", 3, "zh"),
        ("answer: 42", "answer", None, "en"),
        ("help me write a letter", "other", None, "en"),
        ("write a status report for the board", "other", None, "en"),
        ("stop R9", "stop", 9, "en"),
        ("运行 deploy，a=1", "run", None, "zh"),
        ("answer me, where is it now?", "status", None, "en"),
        ("回答我现在到哪了", "status", None, "zh"),
    ],
)
def test_commands_as_people_type_them(reader, text, verb, run, language):
    command = reader.read(text, addressed=True)
    assert (command.verb, command.run, command.language) == (verb, run, language)


@pytest.mark.parametrize("text", ["run deploy done?", "运行 deploy 了吗？", "run finished?", "running deploy"])
def test_talk_about_a_task_does_not_start_it(reader, text):
    assert reader.read(text, addressed=True).verb != "run"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("a=1   b = 2", {"a": "1", "b": "2"}),
        ("A＝１２　Ｂ＝ｘ", {"a": "12", "b": "x"}),
        ("a=1，b=2", {"a": "1", "b": "2"}),
        ("a=订单。", {"a": "订单"}),
        ("a=1, b=2", {"a": "1", "b": "2"}),
        ("a=1\nb=2", {"a": "1", "b": "2"}),
        ("--a=1 —b=2 dry-run=yes", {"a": "1", "b": "2", "dry_run": "yes"}),
        ("a=“two words” b=‘it’s’", {"a": "two words", "b": "it’s"}),
        ('a=”mixed" b=「中 文」', {"a": "mixed", "b": "中 文"}),
        ('a="１ b=2"', {"a": "１ b=2"}),
        ('a="" b=2', {"a": "", "b": "2"}),
        ("a=O'Brien b=C:\\new", {"a": "O'Brien", "b": "C:\\new"}),
        ("a=http://x.test/?p=1&q=2;r=3", {"a": "http://x.test/?p=1&q=2;r=3"}),
        ("a=1,2,3 b=报告（终）", {"a": "1,2,3", "b": "报告（终）"}),
    ],
)
def test_arguments_as_people_type_them(text, expected):
    assert parse_arguments(text, ["a", "b", "dry_run"]) == expected


@pytest.mark.parametrize(
    ("text", "kind"),
    [("a=two words", "stray"), ("=1", "stray"), ("a=“open", "unclosed"), ("a=1 A=2", "twice"), ("a= b=2", "no_value")],
)
def test_ambiguous_arguments_are_refused(text, kind):
    with pytest.raises(BadArguments) as error:
        parse_arguments(text, ["a", "b"])
    assert error.value.kind == kind


def test_a_shell_argument_is_taken_exactly():
    assert shell_arguments(["A=it's  “x” b=2"], ["a"]) == {"a": "it's  “x” b=2"}
    assert shell_arguments(["Acme Corp", "c=3"], ["a", "b", "c"]) == {"a": "Acme Corp", "c": "3"}
