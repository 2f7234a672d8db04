"""Rules that match a whole message. Only these rules can make the classifier sure of a control.

Each language's `intents.toml` lists what a plain command may contain, and nothing else passes. A negation, a question
mark, a condition, a quotation or an unknown object therefore needs no rule of its own to keep a message out.
"""

import re

from handrail.bot.intents.files import pattern
from handrail.bot.intents.reading import Intent

_LONGEST_COMMAND = 100


def _whole_message(intent: Intent) -> re.Pattern[str]:
    """Build one rule for all languages, because people mix them in one message."""
    openers, closers = pattern("openers", f"{intent}_openers"), pattern("closers", f"{intent}_closers")
    # A word must end where it is matched, so that "cancel" and "it" are not found in "cancelit".
    gap = "(?:(?<![a-z])|(?![a-z]))[ ,.!~-]*+"
    # Every repetition has a limit, which bounds the time that a match can take.
    before, after = f"(?:(?:{openers}){gap}){{0,4}}", f"(?:(?:{closers}){gap}){{0,3}}"
    # Only the same verb may come again: "stop stop" is urgent, but "cancel pause" means go on.
    return re.compile(f"{before}(?P<verb>{pattern(intent)}){gap}(?:(?P=verb){gap}){{0,6}}{after}")


class Rules:
    """Recognises a message that is a plain command and nothing more."""

    def __init__(self) -> None:
        self._rules = {intent: _whole_message(intent) for intent in Intent if intent.is_control}

    def match(self, normalised: str) -> Intent | None:
        if len(normalised) > _LONGEST_COMMAND:
            return None
        return next((intent for intent, rule in self._rules.items() if rule.fullmatch(normalised)), None)
