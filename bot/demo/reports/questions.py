"""What the requester is told when a candidate is needed."""

import json

from handrail.bot.demo.language import message
from handrail.bot.demo.reports.checking import Refusal
from handrail.bot.demo.reports.documents import CANDIDATE
from handrail.bot.demo.reports.text import quoted
from handrail.bot.wording.catalogue import clip
from handrail.runtime.run import MAX_QUESTION_CHARACTERS

# This many characters of a question remain after its fixed words.
_ROOM = MAX_QUESTION_CHARACTERS - 400


def for_a_first() -> str:
    value = {"value": message("demo_report.example_value"), "document": "plan.txt", "line": 3}
    record = {"name": message("demo_report.example_name"), "state": "known", "values": [value]}
    return message("demo_report.first", file=CANDIDATE, example=json.dumps({"records": [record]}, ensure_ascii=False))


def for_a_correction(name: str, refusal: Refusal) -> str:
    shown = list(refusal.problems)
    while len(shown) > 1 and len("\n".join(shown)) > _ROOM:
        shown.pop()
    left_out = refusal.count - len(shown)
    more = [message("demo_report.more", number=f"{left_out:,}")] if left_out else []
    opening, ending = message("demo_report.unusable", file=quoted(name)), message("demo_report.correct_it")
    return "\n".join([opening, "\n".join(shown)[:_ROOM], *more, ending])


def for_a_revision(comment: str) -> str:
    said = message("demo_report.changes_with" if comment else "demo_report.changes", comment=clip(comment, _ROOM))
    return f"{said}\n{message('demo_report.revise_it')}"
