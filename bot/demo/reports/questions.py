"""What the requester is told when a candidate is needed."""

from handrail.bot.demo.reports.checking import Refusal
from handrail.bot.demo.reports.documents import CANDIDATE
from handrail.bot.demo.reports.text import quoted
from handrail.bot.wording.catalogue import clip
from handrail.runtime.run import MAX_QUESTION_CHARACTERS

# This many characters of a question remain after its fixed words.
_ROOM = MAX_QUESTION_CHARACTERS - 400

FOR_A_FIRST = (
    f"The documents are read, and the folder has no {CANDIDATE}. Send the candidate, a JSON file such as:\n"
    '{"records": [{"name": "Opening date", "state": "known", '
    '"values": [{"value": "12 April", "document": "plan.txt", "line": 3}]}]}\n'
    'A "state" is "known", "missing" or "conflict".'
)


def for_a_correction(name: str, refusal: Refusal) -> str:
    shown = list(refusal.problems)
    while len(shown) > 1 and len("\n".join(shown)) > _ROOM:
        shown.pop()
    more = [f"And {refusal.count - len(shown):,} more."] if refusal.count > len(shown) else []
    ending = "Send a corrected candidate. The documents are not read again."
    return "\n".join([f"{quoted(name)} cannot be used yet.", "\n".join(shown)[:_ROOM], *more, ending])


def for_a_revision(comment: str) -> str:
    said = f": “{clip(comment, _ROOM)}”" if comment else "."
    return f"The reviewer asked for changes{said}\nSend a revised candidate. Nothing has been delivered."
