"""Whole-message rules: the only way to a sure control.

The rules list what a plain command may contain, and nothing else passes. So a negation, a question mark, a condition,
a quotation or an unknown object needs no rule of its own to keep a message out.
"""

import re

from handrail.bot.intents.normaliser import RUN_ID
from handrail.bot.intents.reading import Intent

_LONGEST_COMMAND = 100

_WORK = "(?:run|task|job)"
_THE_RUN = f"(?:(?:the |this |that |my )?(?:current |whole )?{_WORK}|(?:{_WORK} )?{RUN_ID})"
_IT = f"(?:it|this|that|(?:this|that) one|{_THE_RUN})"
_HUMAN = (
    "(?:(?:a |an )?(?:real |live |actual )?human(?: being| operator| agent)?|(?:a |an )?(?:real|live|actual) person)"
)
_PERSON = f"(?:{_HUMAN}|the human(?: operator)?|(?:a |an |the )?operator|a person|a live agent)"
# Not for a takeover: "you can take over" gives the work to the bot.
_YOU_ARE_TO = "(?:you can|you may|i (?:need|want) you to)"

_ZH_WORK = "(?:任务|运行|作业|工作|执行|task|job|run)"
_ZH_IT = f"(?:它|这个|那个|(?:(?:这个|那个|当前的?|目前的?|该|此) ?)?{_ZH_WORK}|(?:任务 ?)?{RUN_ID})"
_ZH_FRONTED = f"(?:(?:把 ?{_ZH_IT}|{RUN_ID}|[这那]个(?:任务)?) ?[先给]? ?)?"
_ZH_STOP = "(?:停止|停下来|停下|停掉|停手|暂停|取消掉|取消|终止|中止|停一停|停|stop|cancel|pause)"
_ZH_PERSON = "(?:人工客服|真人客服|人工服务|人工|真人|操作员|专人)"

_VERBS = {
    Intent.STOP: (
        f"(?:stop|cancel|abort|halt|pause|terminate)(?: {_IT}| everything)?",
        f"(?:kill|suspend) {_IT}",
        "stop (?:running|working|here|there|right there|what you are doing)",
        f"stop working on {_IT}",
        f"shut {_IT} down|shut down {_THE_RUN}|call {_IT} off|call off {_THE_RUN}",
        # "Scrap that" may only take back the last message, so these verbs must name the run.
        f"(?:scrap|ditch|axe|nix|abandon|discontinue|end|freeze|interrupt) {_THE_RUN}",
        f"pull the plug(?: on {_IT})?|put {_IT} on (?:hold|pause)|make it stop|hold it right there",
        f"{_YOU_ARE_TO} (?:stop|cancel|abort|pause)(?: {_IT})?",
        f"{RUN_ID}[ ,]+(?:stop|cancel|abort|halt|pause)",
        f"{_ZH_FRONTED}{_ZH_STOP}(?:一下)?(?: ?{_ZH_IT})?",
        f"把 ?{_ZH_IT} ?给?(?:停了|停掉了|取消了)(?!吧)",
        f"{_ZH_FRONTED}(?:别|不要|不用)再?(?:做|跑|弄|搞|干|执行|运行)了",
        f"把 ?{_ZH_IT} ?给?(?:关掉|杀掉|掐掉|砍掉|中断)",
        f"(?:杀掉|掐掉|中断|叫停|强制结束|强制停止) ?{_ZH_IT}",
        "(?:停|取消)了它",
        "打住|住手|停低|(?:全部|全都)(?:停止|停下|停掉|暂停)",
    ),
    Intent.RESUME: (
        f"(?:resume|continue|unpause)(?: {_IT})?",
        f"(?:carry on|keep going|proceed)(?: with {_IT})?",
        f"(?:continue|resume) (?:running|working|with {_IT})",
        f"pick {_IT} (?:back up|up again)|start {_IT} back up|take {_IT} off (?:hold|pause)",
        f"get {_IT} (?:going|moving|running) again|(?:get )?back to work|crack on|press on|keep working",
        f"{_YOU_ARE_TO} (?:(?:resume|continue)(?: {_IT})?|carry on|keep going|proceed)",
        f"let {_IT} (?:continue|resume|carry on)",
        f"{RUN_ID}[ ,]+(?:resume|continue)",
        f"让 ?{_ZH_IT} ?(?:继续|接着)(?:做|跑|执行|运行)|继续(?:进行|往下(?:做|跑|走)?)|解除暂停",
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
        f"(?:(?:i (?:want|need|would like) to|let me) )?(?:talk|speak) (?:to|with) {_PERSON}",
        f"(?:connect me|transfer me|put me through) (?:to|with) {_PERSON}",
        f"{_HUMAN},? please|escalate {_THE_RUN}|i will take it from here|i am taking over",
        f"我(?:要|需要|想)[找转]?{_ZH_PERSON}",
        "[叫找搵]个?(?:真人|人工)(?:客服)?(?:过?来)?",
    ),
}

_OPENERS = (
    "please|ok|okay|alright|yes|yeah|hey|hi|just|now|actually|sorry|thanks|bot|handrail|go ahead and|let us"
    "|aight|yep|oh|dude|mate"
    "|请你?|麻烦你?|帮我|帮忙|给我|好的?|好了|行了?|嗯|那就?|先|快点?|赶紧|赶快|马上|立刻|立即|现在|暂时|即刻|直接|不好意思|拜托|🙏|👍"
)
_CLOSERS = (
    "please|now|right now|right away|immediately|asap|for now|thanks|thank you|cheers|bot|mate|dude"
    "|吧|啊|呀|哦|喔|一下|谢谢|麻烦了|麻烦你了?|麻烦|拜托|🙏|👍"
)
# These lean towards stopping, so they would contradict any other control. Without its comma, "no" negates.
_STOP_SIGNS = "🛑|✋|🚨|⛔|⏸|⏹"
_STOP_OPENERS = (
    "wait|hold on|hold up|hang on|whoa|oops|omg|that is enough|(?:no|nope|never mind) ?[,!]"
    f"|等等|等一下|算了|不对|搞错了|{_STOP_SIGNS}"
)
_STOP_CLOSERS = f"for a (?:sec|second|moment|minute|bit)|{_STOP_SIGNS}"
_RESUME_OPENERS = "all good|all clear|false alarm|没事了|没问题了?|▶"


def _whole_message(intent: Intent) -> re.Pattern[str]:
    openers, closers = _OPENERS, _CLOSERS
    if intent is Intent.STOP:
        openers, closers = f"{openers}|{_STOP_OPENERS}", f"{closers}|{_STOP_CLOSERS}"
    if intent is Intent.RESUME:
        openers = f"{openers}|{_RESUME_OPENERS}"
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
