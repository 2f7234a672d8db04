"""Reads a message as a command word, or else as plain language."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum, auto

from handrail.bot.conversation.control_words import names_an_outcome
from handrail.bot.intents import Classifier
from handrail.bot.wording.catalogue import LANGUAGES


class Verb(StrEnum):
    STATUS = auto()
    RUNS = auto()
    HISTORY = auto()
    EVIDENCE = auto()
    RECAP = auto()
    TASKS = auto()
    WHOAMI = auto()
    HELP = auto()
    RUN = auto()
    ANSWER = auto()
    CHOOSE = auto()
    RESUME = auto()
    RESOLVE = auto()
    RECHECK = auto()
    BUDGET = auto()
    REWIND = auto()
    FORK = auto()
    CLOSE = auto()
    STOP = auto()
    TAKEOVER = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Command:
    verb: Verb
    run: int | None = None
    rest: str = ""
    """What follows the command word, as typed. For plain language, the whole message."""
    sure: bool = True
    language: str | None = None
    """None when the message does not show one."""
    plain: bool = False
    """Read from plain language, with no command word."""


# Stop, resume and takeover are the classifier's: only its rules can tell "stop" from "stop?".
_WORDS = {
    Verb.STATUS: "status 状态 狀態 进度 進度",
    Verb.RUNS: "runs 运行列表 運行列表 所有运行 所有運行 列表",
    Verb.HISTORY: "history 历史 歷史 历史记录 歷史記錄 歷史紀錄",
    Verb.EVIDENCE: "evidence 证据 證據",
    Verb.RECAP: "recap 回顾 回顧 摘要 总结 總結",
    Verb.TASKS: "tasks 任务 任務 任务列表 任務列表",
    Verb.WHOAMI: "whoami 我是谁 我是誰",
    Verb.HELP: "help 帮助 幫助 說明 说明",
    Verb.RUN: "run start 运行 運行 执行 執行 启动 啟動",
    Verb.ANSWER: "answer 回答 答复 答覆",
    Verb.RESOLVE: "resolve 核定",
    Verb.RECHECK: "recheck 复查 複查",
    Verb.BUDGET: "budget 预算 預算",
    Verb.REWIND: "rewind 回退",
    Verb.FORK: "fork 分叉",
    Verb.CLOSE: "close 关闭 關閉",
}
CONTROLS = (Verb.RESUME, Verb.RESOLVE, Verb.RECHECK, Verb.BUDGET, Verb.REWIND, Verb.FORK, Verb.CLOSE)
_VERBS = {word: verb for verb, words in _WORDS.items() for word in words.split()}
_ABOUT_A_RUN = (Verb.STATUS, Verb.HISTORY, Verb.EVIDENCE)
_BUTTON_VERBS = (*_ABOUT_A_RUN, *CONTROLS, Verb.TASKS, Verb.RUNS, Verb.CHOOSE)
_ON_BUTTONS = {
    Verb.CHOOSE: "[0-9]{1,18} [0-9]",
    Verb.RESOLVE: "([0-9a-f]{8}@[0-9]+ [-a-z]+)?",
    Verb.BUDGET: "([a-z]+=[0-9]+h?)?",
    Verb.REWIND: "(@[0-9]{1,18} [0-9]{1,18})?",
    Verb.FORK: "(@[0-9]{1,18})?",
    Verb.CLOSE: "(@[0-9]{1,18})?",
}

_HAN = "\u3400-\u9fff"
_CHINESE_WORDS = "|".join(sorted((word for word in _VERBS if not word.isascii()), key=len, reverse=True))
_FIRST_WORD = re.compile(rf"({_CHINESE_WORDS}|[A-Za-zＡ-Ｚａ-ｚ]+(?![\w-]))[\s:：]*(.*)", re.DOTALL)
_SLASH = re.compile(r"[/／](?:handrail\b\s*)?", re.IGNORECASE)
_RUN_ID = re.compile(r"(?<![a-z0-9])r([0-9]{1,18})(?![a-z0-9])")
_LEADING_RUN_ID = re.compile(rf"[RrＲｒ](\d{{1,18}})(?:[\s:：,，]+|[.。!！]?$|(?=[?？{_HAN}]))")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_PUNCTUATION = " ?!.,。…"


class CommandReader:
    def __init__(self, classifier: Classifier, task_names: Collection[str]) -> None:
        self._classifier = classifier
        self._task_names = task_names

    def read(self, message: str, *, addressed: bool) -> Command:
        text = message.translate(_INVISIBLE).strip()
        if text.startswith("`") and text.endswith("`"):  # copied from somewhere that shows commands as code
            text = text.strip("`").strip()
        slash = _SLASH.match(text)
        bare = text[slash.end() :] if slash else text
        if fold(bare).strip(_PUNCTUATION) in ("", "start") and addressed:  # Telegram sends /start on first contact
            return Command(Verb.HELP)
        if (match := _FIRST_WORD.fullmatch(bare)) and (verb := _VERBS.get(fold(match[1]))):
            # A slash command is English in every client, so it says nothing about the reader.
            language = "zh" if not match[1].isascii() and _is_chinese(match[1]) else None if slash else "en"
            if verb in CONTROLS:
                if control := _as_control(verb, text, match[2], language, explicit=bool(slash)):
                    return control
            elif command := self._as_command(verb, match[2], language, explicit=bool(slash), addressed=addressed):
                return command
        reading = self._classifier.read(text)
        verb = Verb(reading.intent)
        language = _language_of(text, understood=verb is not Verb.OTHER and not slash)
        return Command(verb, named_run(text), text, reading.sure, language, plain=True)

    def _as_command(
        self, verb: Verb, rest: str, language: str | None, *, explicit: bool, addressed: bool
    ) -> Command | None:
        """None if the first word only happens to be a command's, as in "help me move this"."""
        tail = fold(rest).strip(_PUNCTUATION)
        if verb is Verb.ANSWER:
            run, value = split_leading_run(rest)
            is_a_demand = re.match(r"(me|us|my|the question)\b|我|一下", tail) or rest.endswith(("?", "？"))
            return None if is_a_demand and not (run or explicit) else Command(verb, run, value, language=language)
        if verb is Verb.RUN:
            first, _ = split_first_word(rest)
            looks_like_a_start = first.isascii() and ("=" in tail or len(tail.split()) <= 1 and "?" not in fold(rest))
            is_start = name_among(self._task_names, first) or explicit or (addressed and looks_like_a_start)
            asks_after_it = rest.endswith(("?", "？")) and "=" not in tail
            return Command(verb, rest=rest, language=language) if is_start and not asks_after_it else None
        if verb in _ABOUT_A_RUN and (number := re.fullmatch(r"#?r? ?([0-9]{1,18})", tail)):
            return Command(verb, int(number[1]), language=language)
        names_a_goal = verb in _ABOUT_A_RUN and addressed and len(tail.split()) <= 3 and language != "zh"
        if not tail or explicit or names_a_goal or (verb is Verb.EVIDENCE and addressed):
            return Command(verb, named_run(rest), rest, language=language)
        return None


def _as_control(verb: Verb, text: str, rest: str, language: str | None, *, explicit: bool) -> Command | None:
    """None if the first word only happens to be a control's, as in "close the ticket"."""
    run, arguments = split_leading_run(rest)
    if not fold(rest).strip(_PUNCTUATION):  # one word may yet be the answer to a question
        return Command(verb, rest=text, sure="?" not in fold(rest), language=language, plain=True)
    fits = {
        Verb.RESOLVE: names_an_outcome(arguments) and len(arguments.split()) <= 4,
        Verb.BUDGET: "=" in fold(arguments),
        Verb.FORK: "=" in fold(arguments),
        Verb.REWIND: fold(arguments).startswith(("to ", "到")),
    }
    return Command(verb, run, arguments, language=language) if run or explicit or fits.get(verb) else None


def read_press(data: str) -> Command | None:
    """None unless it is of the form that `Words.button` writes."""
    match = re.fullmatch(r"([a-z]+) ([a-z]+)(?: R([0-9]{1,18}))?(?: ([-@=0-9a-z ]+))?", data)
    if not match or match[1] not in LANGUAGES or match[2] not in _BUTTON_VERBS:
        return None
    verb, rest = Verb(match[2]), match[4] or ""
    if (verb in (Verb.TASKS, Verb.RUNS)) == bool(match[3]) or not re.fullmatch(_ON_BUTTONS.get(verb, ""), rest):
        return None
    return Command(verb, int(match[3]) if match[3] else None, rest, language=match[1])


def split_first_word(text: str) -> tuple[str, str]:
    first, *rest = re.split(r"[\s,，]+", text.strip(), maxsplit=1)
    return first, "".join(rest)


def split_leading_run(text: str) -> tuple[int | None, str]:
    match = _LEADING_RUN_ID.match(text)
    return (int(match[1]), text[match.end() :]) if match else (None, text)


def named_run(text: str) -> int | None:
    """Only if the text names exactly one."""
    numbers = named_runs(text)
    return numbers[0] if len(numbers) == 1 else None


def named_runs(text: str) -> list[int]:
    return list(dict.fromkeys(int(number) for number in _RUN_ID.findall(fold(text))))


def name_among(names: Collection[str], typed: str) -> str | None:
    """Whatever the case, width or hyphens that it was typed with."""
    wanted = fold(typed).strip(_PUNCTUATION + ":").replace("-", "_")
    return typed if typed in names else next((name for name in names if fold(name) == wanted), None)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _is_chinese(text: str) -> bool:
    return bool(re.search(f"[{_HAN}]", text))


def _language_of(text: str, *, understood: bool) -> str | None:
    """One English word that means nothing to us is as likely to be a name or a value, in either language."""
    english = len(re.findall("[a-z]{2,}", fold(text)))
    chinese = len(re.findall(f"[{_HAN}]", text))
    if chinese and (chinese >= english or _is_chinese(text[0])):
        return "zh"
    return "en" if english > 1 or (english and understood) else None
