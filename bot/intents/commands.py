"""Whole-message rules: the only way to a sure control.

The rules list what a plain command may contain, and nothing else passes. So a negation, a question mark, a condition,
a quotation or an unknown object needs no rule of its own to keep a message out.
"""

import re

from handrail.bot.intents.normaliser import RUN_ID
from handrail.bot.intents.reading import Intent

_LONGEST_COMMAND = 100

_WORK = "(?:run|task|job)"
_IT = (
    f"(?:it|this|that|(?:this|that) one|(?:the |this |that |my )(?:current )?{_WORK}|(?:current )?{_WORK}"
    f"|(?:{_WORK} )?{RUN_ID})"
)
_PERSON = "(?:(?:a |an |the )?(?:human operator|human|operator)|a (?:real |live )?person)"

_ZH_WORK = "(?:任务|运行|作业|工作|执行|task|job|run)"
_ZH_IT = f"(?:它|这个|那个|(?:(?:这个|那个|当前的?|目前的?|该|此) ?)?{_ZH_WORK}|(?:任务 ?)?{RUN_ID})"
_ZH_FRONTED = f"(?:(?:把 ?{_ZH_IT}|{RUN_ID}|[这那]个(?:任务)?) ?[先给]? ?)?"
_ZH_STOP = "(?:停止|停下来|停下|停掉|停手|暂停|取消掉|取消|终止|中止|停一停|停|stop|cancel|pause)"
_ZH_PERSON = "(?:人工客服|人工|真人|操作员)"

_VERBS = {
    Intent.STOP: (
        f"(?:stop|cancel|abort|halt|pause|terminate)(?: {_IT}| everything)?",
        f"(?:kill|suspend) {_IT}",
        "stop (?:running|working|here|there|right there|what you are doing)",
        f"stop working on {_IT}",
        f"shut {_IT} down",
        f"{_ZH_FRONTED}{_ZH_STOP}(?:一下)?(?: ?{_ZH_IT})?",
        f"把 ?{_ZH_IT} ?给?(?:停了|停掉了|取消了)(?!吧)",
        f"{_ZH_FRONTED}(?:别|不要|不用)再?(?:做|跑|弄|搞|干|执行|运行)了",
        "打住|住手|全部停止",
    ),
    Intent.RESUME: (
        f"(?:resume|continue|unpause)(?: {_IT})?",
        f"(?:carry on|keep going|proceed)(?: with {_IT})?",
        f"(?:continue|resume) (?:running|working|with {_IT})",
        f"pick {_IT} back up",
        "(?:pick (?:it )?up|continue|resume|carry on) (?:from )?where (?:you|it|we) (?:left off|stopped)",
        f"{_ZH_FRONTED}(?:继续|接着)(?:做|跑|干|弄|搞|来|执行|运行|处理)(?:下去)?(?: ?{_ZH_IT})?",
        f"{_ZH_FRONTED}(?:继续|恢复|resume|continue)(?:一下)?(?: ?{_ZH_IT})?",
    ),
    Intent.TAKEOVER: (
        f"(?:human |manual |operator )?take[ -]?over(?: {_IT})?",
        f"(?:i will|let me) take (?:over(?: {_IT})?|{_IT} over)",
        f"(?:hand|pass|give|transfer|escalate)(?: {_IT})?(?: over| off)? to {_PERSON}",
        f"(?:let|have) {_PERSON} (?:take over|take {_IT} over|handle {_IT})",
        f"(?:get|get me|call|bring in|i need|i want) {_PERSON}",
        f"{_ZH_FRONTED}(?:转给?|转接|转交给?|交给|换|切换?到?){_ZH_PERSON}(?:处理|接管|接手)?(?:一下)?(?: ?{RUN_ID})?",
        f"{_ZH_FRONTED}(?:[让叫找]?{_ZH_PERSON}来?|我来|我要)?接管(?:一下)?(?: ?{_ZH_IT})?",
        f"{_ZH_FRONTED}[让叫找]?{_ZH_PERSON}来?(?:接手|介入)(?:一下)?",
        "[叫找]个?(?:真人|人工)来?",
    ),
}

_OPENERS = (
    "please|ok|okay|alright|yes|yeah|hey|hi|just|now|actually|sorry|thanks|bot|handrail|go ahead and|let us"
    "|请你?|麻烦你?|帮我|帮忙|给我|好的?|好了|行了?|嗯|那就?|先|快点?|赶紧|赶快|马上|立刻|立即|现在|暂时|拜托|🙏|👍"
)
_CLOSERS = (
    "please|now|right now|right away|immediately|asap|for now|thanks|thank you|bot"
    "|吧|啊|呀|哦|喔|一下|谢谢|麻烦了|拜托|🙏|👍"
)
# These lean towards stopping, so they would contradict any other control. Without its comma, "no" negates.
_STOP_OPENERS = "wait|hold on|hang on|whoa|oops|(?:no|never mind) ?[,!]|等等|等一下|算了|不对|🛑|✋|🚨"
_STOP_CLOSERS = "🛑|✋|🚨"


def _whole_message(intent: Intent) -> re.Pattern[str]:
    openers, closers = _OPENERS, _CLOSERS
    if intent is Intent.STOP:
        openers, closers = f"{openers}|{_STOP_OPENERS}", f"{closers}|{_STOP_CLOSERS}"
    # A word must end where it is matched: "cancel" and "it" are not in "cancelit". Counts are bounded, as is the time.
    gap = "(?:(?<![a-z])|(?![a-z]))[ ,.!~-]*+"
    before, after = f"(?:(?:{openers}){gap}){{0,4}}", f"(?:(?:{closers}){gap}){{0,3}}"
    # Only the same verb may come again: "stop stop" is urgent, but "取消暂停" (cancel the pause) means go on.
    return re.compile(f"{before}(?P<verb>{'|'.join(_VERBS[intent])}){gap}(?:(?P=verb){gap}){{0,6}}{after}")


class Commands:
    """Recognises a message that is a plain command and nothing more."""

    def __init__(self) -> None:
        self._rules = {intent: _whole_message(intent) for intent in _VERBS}

    def match(self, normalised: str) -> Intent | None:
        if len(normalised) > _LONGEST_COMMAND:
            return None
        return next((intent for intent, rule in self._rules.items() if rule.fullmatch(normalised)), None)
