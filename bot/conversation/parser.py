"""Reads a message as a command word, or else as plain language."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial

from handrail.adapters.messages import Message
from handrail.bot.conversation import access_words
from handrail.bot.conversation.control_words import names_an_outcome, split_send_all, split_version, unquoted
from handrail.bot.intents import Classifier
from handrail.bot.intents.reading import Intent, Reading
from handrail.bot.locales import LANGUAGES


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
    STOPALL = auto()
    TAKEOVER = auto()
    CLAIM = auto()
    ASSIGN = auto()
    RELEASE = auto()
    NOTE = auto()
    TELL = auto()
    HANDBACK = auto()
    REVIEW = auto()
    APPROVE = auto()
    REJECT = auto()
    CHANGES = auto()
    WAITING = auto()
    SCHEDULES = auto()
    PAUSE = auto()
    UNPAUSE = auto()
    PAIR = auto()
    JOIN = auto()
    ROLES = auto()
    GRANT = auto()
    REVOKE = auto()
    CHANNEL = auto()
    LINK = auto()
    UNLINK = auto()
    CONSOLE = auto()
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
    specific: bool = False
    """It speaks of something beyond runs in general."""
    otherwise: "Command | None" = None
    """Its word is a command only where a run is held or under review. This is how it reads anywhere else."""
    malformed: Verb | None = None
    """It begins with the word of this command, and what follows does not fit."""


# Stop and resume are the classifier's: only its rules can tell "stop" from "stop?". So is a takeover with no reason.
_WORDS = {
    Verb.STATUS: "status 状态 狀態 进度 進度",
    Verb.RUNS: "runs 运行列表 運行列表 所有运行 所有運行 列表",
    Verb.HISTORY: "history 历史 歷史 历史记录 歷史記錄 歷史紀錄",
    Verb.EVIDENCE: "evidence 证据 證據",
    Verb.RECAP: "recap 回顾 回顧 摘要 总结 總結",
    Verb.TASKS: "tasks 任务 任務 任务列表 任務列表",
    Verb.SCHEDULES: "schedules schedule 定时 定時 定时任务 定時任務 定时计划 定時計劃 排程",
    Verb.PAIR: "pair 配对 配對",
    Verb.ROLES: "roles 角色 角色列表",
    Verb.GRANT: "grant 授权 授權",
    Verb.REVOKE: "revoke 撤销授权 撤銷授權",
    Verb.CHANNEL: "channel 频道 頻道",
    Verb.LINK: "link 关联 關聯",
    Verb.UNLINK: "unlink 取消关联 取消關聯",
    Verb.CONSOLE: "console 控制台",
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
    Verb.TAKEOVER: "takeover 接管 转人工 轉人工",
    Verb.CLAIM: "claim 认领 認領",
    Verb.ASSIGN: "assign reassign 指派 转派 轉派",
    Verb.RELEASE: "release unclaim 退回认领 退回認領 释放 釋放",
    Verb.NOTE: "note 备注 備註",
    Verb.TELL: "tell 转告 轉告",
    Verb.HANDBACK: "handback 交还 交還",
    Verb.REVIEW: "review 审核 審核",
    Verb.APPROVE: "approve approved 批准 同意 通过 通過",
    Verb.REJECT: "reject rejected 驳回 駁回 拒绝 拒絕",
    Verb.CHANGES: "changes 要求修改 修改",
}
_UNBLOCKING = (Verb.RESUME, Verb.RESOLVE, Verb.RECHECK, Verb.BUDGET, Verb.REWIND, Verb.FORK, Verb.CLOSE)
FOR_HELD_RUNS = (Verb.CLAIM, Verb.ASSIGN, Verb.RELEASE, Verb.NOTE, Verb.TELL, Verb.HANDBACK)
CONTROLS = (*_UNBLOCKING, Verb.STOP, Verb.TAKEOVER, *FOR_HELD_RUNS)
DECISIONS = (Verb.REVIEW, Verb.APPROVE, Verb.REJECT, Verb.CHANGES)
_WHERE_THEY_APPLY = (Verb.APPROVE, Verb.REJECT, Verb.CHANGES, Verb.ASSIGN, Verb.NOTE, Verb.TELL, Verb.HANDBACK)
_VERBS = {word: verb for verb, words in _WORDS.items() for word in words.split()}
_ABOUT_A_RUN = (Verb.STATUS, Verb.HISTORY, Verb.EVIDENCE)
SCHEDULING = (Verb.SCHEDULES, Verb.PAUSE, Verb.UNPAUSE)
ABOUT_ACCESS = (Verb.PAIR, Verb.JOIN, Verb.ROLES, Verb.GRANT, Verb.REVOKE, Verb.CHANNEL, Verb.LINK, Verb.UNLINK)
_TAKE_TEXT = (Verb.RUN, Verb.ANSWER, Verb.TELL, Verb.NOTE, Verb.TAKEOVER, Verb.REJECT, Verb.CHANGES)
_HAVE_A_USAGE = {*_UNBLOCKING, Verb.CLAIM, Verb.RELEASE, Verb.GRANT, Verb.REVOKE, Verb.LINK, Verb.UNLINK, Verb.CHANNEL}
_NAME_NO_RUN = (
    *SCHEDULING,
    Verb.JOIN,
    Verb.GRANT,
    Verb.TASKS,
    Verb.RUNS,
    Verb.WAITING,
    Verb.STOPALL,
    Verb.APPROVE,
    Verb.REJECT,
    Verb.CHANGES,
)
_BUTTON_VERBS = {*_ABOUT_A_RUN, *CONTROLS, *_NAME_NO_RUN, Verb.REVIEW, Verb.CHOOSE} - {
    Verb.ASSIGN,
    Verb.NOTE,
    Verb.TELL,
}
_ON_BUTTONS = {
    Verb.CHOOSE: "[0-9]{1,18} [0-9]",
    Verb.RESOLVE: "([0-9a-f]{8}@[0-9]+ [-a-z]+)?",
    Verb.BUDGET: r"([a-z]+=[0-9]+(h|\.[0-9]+)?)?",
    Verb.REWIND: "(@[0-9]{1,18} [0-9]{1,18})?",
    Verb.FORK: "(@[0-9]{1,18})?",
    Verb.CLOSE: "(@[0-9]{1,18})?",
    Verb.HANDBACK: "(@[0-9]{1,18}( send-all)?)?",
    Verb.STOPALL: "@[0-9]{1,12}",
    Verb.REVIEW: "([0-9a-f]{8})?",
    Verb.GRANT: r"[a-z]+\.[0-9a-z]+ [0-9a-f]{12}",
    Verb.PAUSE: "[0-9a-f]{12}",
    Verb.UNPAUSE: "[0-9a-f]{12}",
    Verb.APPROVE: "[0-9a-f]{8}",
    Verb.REJECT: "[0-9a-f]{8}( now| cancel)?",
    Verb.CHANGES: "[0-9a-f]{8}( cancel)?",
}

_HAN = "\u3400-\u9fff"
_CHINESE_WORDS = "|".join(sorted((word for word in _VERBS if not word.isascii()), key=len, reverse=True))
_FIRST_WORD = re.compile(rf"({_CHINESE_WORDS}|[A-Za-zＡ-Ｚａ-ｚ]+(?![\w-]))[\s:：]*(.*)", re.DOTALL)
_SLASH = re.compile(r"[/／](?:handrail\b\s*)?", re.IGNORECASE)
_RUN_ID = re.compile(r"(?<![a-z0-9])r([0-9]{1,18})(?![a-z0-9])")
_LEADING_RUN_ID = re.compile(rf"[RrＲｒ](\d{{1,18}})(?:[\s:：,，]+|[.。!！]?$|(?=[?？{_HAN}]))")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_PUNCTUATION = " ?!.,。…"
_TWO_WORDS = re.compile(r"^(?:(hand)[- ](?=back\b)|(take)[- ](?=over r[0-9])|request (?=changes\b))", re.IGNORECASE)
_A_TURN = re.compile(r"((at|from) )?(\S+/)?turn [0-9]+\W*")
_EVERYTHING = re.compile(r"\b(everything|all)\b|全部|全都|所有")
_STOP_ALL = re.compile(r"(stop|cancel) ?all( (the )?(runs|tasks|jobs))?|停止(全部|所有)(运行|任务|運行|任務)?")
_WAITING_FOR_ME = re.compile(
    r"runs (me|mine|waiting|(waiting )?for me)|((what('?s| is)|anything) )?waiting (for|on) me"
    "|todo|我?的?待[办辦]|等我[处處]理的?"
)
_SCHEDULE = r"(?:(?:the )?schedules?\b|定[时時](?:任[务務]|[计計][划劃])?|排程)"
_SWITCHES = re.compile(
    rf"(?P<before>{_SCHEDULE})? ?"
    r"(?:(?P<pause>pause\b|[暂暫]停)|(?P<unpause>unpause\b|[启啟]用)|resume\b|恢[复復]|[继繼][续續])"
    rf" ?(?P<between>{_SCHEDULE})? ?(?:the )?(?P<task>[\w-]*?) ?(?P<after>{_SCHEDULE})?"
)
_NOT_A_CONTROL = re.compile(
    r"(?:tell (me|us)|note that|changes (looks?|are|were|seem|have|approved|ok|lgtm))\b"
    "|[转轉]告我|修改(好|完|得|的|了|后|後)"
)
_ALSO_JUST_AGREEING = ("approved", "rejected", "同意", "通过", "通過", "拒绝", "拒絕")
"""In a thread they may answer a colleague, so they decide nothing without an id."""
_SOUNDS_LIKE = {
    Verb.APPROVE: re.compile(
        r"i approve( it| this)?|lgtm|looks good( to me)?|go ahead|ship it|👍|我(同意|批准)了?|[没沒][问問][题題]"
        r"|(yes|y|yep|ok|okay|sure)(,? (please|do it|go ahead))?|do it|好的?|是的?|可以|行|[确確][认認]"
    ),
    Verb.CLAIM: re.compile(
        r"i('?ll| will| can) take (it|this)( one)?|i('?ve)? got (it|this)|(i'?m )?on it|mine|我[来來](处理|處理)?吧?"
    ),
}


class CommandReader:
    def __init__(self, classifier: Classifier, task_names: Collection[str], scheduled: Collection[str] = ()) -> None:
        self._scheduled = scheduled
        self._classifier = classifier
        self._task_names = task_names

    def read_message(self, message: Message, roles: Collection[str]) -> Command:
        """Quoted words decide nothing. They can only be more text for a command that takes text. `roles` are all."""
        read = partial(self.read, addressed=message.addressed, mentions=bool(message.mentions), roles=roles)
        if (own := message.own_words) == message.text:
            return read(own)
        if not own:
            return Command(Verb.OTHER, language=_language_of(message.text, understood=False), plain=True)
        command, whole = read(own), read(message.text)
        takes_text = command.verb in _TAKE_TEXT and (command.rest or command.verb is not Verb.ANSWER)
        return whole if takes_text and (whole.verb, whole.run) == (command.verb, command.run) else command

    def read(self, message: str, *, addressed: bool, mentions: bool = False, roles: Collection[str] = ()) -> Command:
        text = message.translate(_INVISIBLE).strip()
        if text.startswith("`") and text.endswith("`"):  # copied from somewhere that shows commands as code
            text = text.strip("`").strip()
        slash = _SLASH.match(text)
        bare = text[slash.end() :] if slash else text
        if fold(bare).strip(_PUNCTUATION) in ("", "start") and addressed:  # Telegram sends /start on first contact
            return Command(Verb.HELP)
        bare, whole = _TWO_WORDS.sub(r"\1\2", bare), fold(bare).replace("’", "'").strip(_PUNCTUATION)
        language, sure = "zh" if _is_chinese(bare) else None if slash else "en", "?" not in fold(bare)
        for meant, phrase in ((Verb.WAITING, _WAITING_FOR_ME), (Verb.STOPALL, _STOP_ALL)):
            if phrase.fullmatch(whole):
                return Command(meant, sure=sure, language=language)
        if sure and (switch := self._as_switch(whole)):
            return replace(switch, language=language)
        if (match := _FIRST_WORD.fullmatch(bare)) and (verb := _VERBS.get(fold(match[1]))):
            # A slash command is English in every client, so it says nothing about the reader.
            language = "zh" if not match[1].isascii() and _is_chinese(match[1]) else None if slash else "en"
            if verb is Verb.RUN and slash and access_words.is_a_code(match[2]):  # Telegram's start link
                return Command(Verb.PAIR, rest=match[2])
            if verb in ABOUT_ACCESS:
                if addressed and (slash or access_words.fits(verb, fold(match[2]), roles, mentions=mentions)):
                    return Command(verb, rest=match[2], language=language)
            elif verb in CONTROLS + DECISIONS:
                if control := _as_control(verb, text, match[2], language, explicit=bool(slash)):
                    is_only_agreeing = control.plain and fold(match[1]) in _ALSO_JUST_AGREEING
                    return replace(control, sure=False) if is_only_agreeing else control
                if verb in _WHERE_THEY_APPLY and not _NOT_A_CONTROL.match(whole):
                    loose = Command(verb, rest=match[2], sure=_is_plainly_meant(verb, match), language=language)
                    return replace(loose, otherwise=self._as_plain(text, explicit=False))
            elif command := self._as_command(verb, match[2], language, explicit=bool(slash), addressed=addressed):
                return command
        plain = self._as_plain(text, explicit=bool(slash))
        for meant, phrase in _SOUNDS_LIKE.items():
            if phrase.fullmatch(whole):
                return replace(plain, verb=meant, sure=False, specific=False, otherwise=plain)
        is_terse = match and addressed and sure and len(match[2].split()) <= 3 and not _is_chinese(match[2])
        first = _VERBS.get(fold(match[1])) if match and is_terse else None
        return replace(plain, malformed=first) if first in _HAVE_A_USAGE else plain

    def _as_switch(self, text: str) -> Command | None:
        """A bare "pause" is a stop. "resume nightly" may be about that task's run, so it only shows the schedule."""
        if not (match := _SWITCHES.fullmatch(text)):
            return None
        name, says_schedule = match["task"], any(match.group("before", "between", "after"))
        switch = Command(Verb.PAUSE if match["pause"] else Verb.UNPAUSE, rest=name)
        if name_among(self._scheduled, name):
            return switch if says_schedule or match["pause"] or match["unpause"] else Command(Verb.SCHEDULES, rest=name)
        could_be_misspelt = self._scheduled and name and (match["pause"] or match["unpause"]) and not named_runs(name)
        is_a_stop = name_among(self._task_names, name) or self._classifier.read(text) == Reading(Intent.STOP, sure=True)
        return switch if says_schedule or (could_be_misspelt and not is_a_stop) else None

    def _as_plain(self, text: str, *, explicit: bool) -> Command:
        reading = self._classifier.read(text)
        verb = Verb(reading.intent)
        language = _language_of(text, understood=verb is not Verb.OTHER and not explicit)
        if verb is Verb.STOP and reading.sure and _EVERYTHING.search(fold(text)):
            verb = Verb.STOPALL
        return Command(verb, named_run(text), text, reading.sure, language, plain=True, specific=reading.specific)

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
        if verb is Verb.SCHEDULES and name_among(self._task_names, rest):
            return Command(verb, rest=rest, language=language)
        names_a_goal = verb in _ABOUT_A_RUN and addressed and len(tail.split()) <= 3 and language != "zh"
        if not tail or explicit or names_a_goal or (verb is Verb.EVIDENCE and addressed):
            specific = verb in _ABOUT_A_RUN and tail.startswith("of ") and not named_runs(rest)
            return Command(verb, named_run(rest), rest, language=language, specific=specific)
        return None


def _is_plainly_meant(verb: Verb, match: re.Match[str]) -> bool:
    """With no id, "reject rate is high" and "hand back is not safe" are talk. A colon or quotes make them commands."""
    if verb is Verb.APPROVE:  # what follows it is checked where the review is known
        return fold(match[1]) not in _ALSO_JUST_AGREEING and "?" not in fold(match[2])
    is_set_off = (
        bool({":", "："} & set(match.string[match.end(1) : match.start(2)])) or unquoted(match[2]) != match[2].strip()
    )
    return is_set_off or verb not in (Verb.REJECT, Verb.CHANGES, Verb.HANDBACK) or split_send_all(match[2])[0]


def _as_control(verb: Verb, text: str, rest: str, language: str | None, *, explicit: bool) -> Command | None:
    """None if the first word only happens to be a control's, as in "close the ticket"."""
    run, arguments = split_leading_run(rest)
    is_a_question = fold(rest).rstrip().endswith(("?", "吗", "嗎"))
    if verb is Verb.TAKEOVER and (run is None or not arguments or is_a_question) and not (explicit and rest):
        return None
    if not fold(rest).strip(_PUNCTUATION):  # one word may yet be the answer to a question
        return Command(verb, rest=text, sure=not is_a_question, language=language, plain=True)
    fits = {
        Verb.RESOLVE: names_an_outcome(arguments) and len(arguments.split()) <= 4,
        Verb.BUDGET: "=" in fold(arguments),
        Verb.FORK: "=" in fold(arguments) or bool(_A_TURN.fullmatch(fold(arguments))),
        Verb.REWIND: fold(arguments).startswith(("to ", "到")) or bool(_A_TURN.fullmatch(fold(arguments))),
    } | dict.fromkeys(DECISIONS, bool(split_version(arguments)[0]))
    if not (run or explicit or fits.get(verb)):
        return None
    # A comment or a message may itself be a question.
    is_doubted = is_a_question and verb in DECISIONS and not split_version(arguments)[1].strip(_PUNCTUATION + "？吗嗎")
    return Command(verb, run, arguments, not is_doubted, language)


def read_press(data: str) -> Command | None:
    """None unless it is of the form that `Words.button` writes."""
    match = re.fullmatch(r"([a-z]+) ([a-z]+)(?: R([0-9]{1,18}))?(?: ([-@=.0-9a-z ]+))?", data)
    if not match or match[1] not in LANGUAGES or match[2] not in _BUTTON_VERBS:
        return None
    verb, rest = Verb(match[2]), match[4] or ""
    names_no_run = verb in _NAME_NO_RUN or (verb is Verb.REVIEW and bool(rest))
    if names_no_run == bool(match[3]) or not re.fullmatch(_ON_BUTTONS.get(verb, ""), rest):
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
