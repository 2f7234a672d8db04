"""What people and the task have written to each other about a run, and what became of each message."""

import json
from dataclasses import dataclass

from handrail.bot.web.console.language import labels
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.content import content_text
from handrail.bot.wording.passed_on import cause
from handrail.bot.wording.reviews import role_names
from handrail.bot.wording.status import choice_labels
from handrail.runtime.calls.waits import SHOWN_ANSWER_CHARACTERS
from handrail.runtime.roles import REQUESTER
from handrail.runtime.values.files import File, files_in
from handrail.runtime.values.payloads import Question
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import calls, events, pages, runs
from handrail.storage.tables.pages import Page
from handrail.storage.transaction import Tx

MESSAGES_A_PAGE = 30
MOST_OUTCOMES = 1000

_WRITTEN = (
    *(EventKind.SAID, EventKind.ASKED, EventKind.ANSWERED, EventKind.ANSWER_INVALID, EventKind.TOLD),
    *(EventKind.TAKEOVER_ASKED, EventKind.PASSED_ON, EventKind.NOTED, EventKind.HANDED_BACK),
)
_TONES = {"delivered": "verified", "undelivered": "trouble", "answer_invalid": "trouble", "noted": "person"}


@dataclass(frozen=True)
class Message:
    at: float
    side: str
    """`requester`, `staff`, `task` or `note`, which decides how it is drawn."""
    heading: str
    text: str
    files: list[File]
    choices: list[str]
    mark: str = ""
    """What became of it, such as that it was not delivered."""
    tone: str = ""


def conversation(tx: Tx, words: Words, run: RunRecord, before: int) -> Page[Message]:
    """Returns the latest messages before that event, oldest first."""
    page = pages.conversation(tx, run.id, _WRITTEN, before, MESSAGES_A_PAGE)
    outcomes = pages.delivery_outcomes(tx, run.id, min(page.entries), MOST_OUTCOMES) if page.entries else {}
    written = filter(_says_something, reversed(page.entries.values()))
    messages = {event.id: _message(tx, words, run, event, outcomes) for event in written}
    return Page(messages if page.older else _opening(tx, words, run) | messages, page.older)


def _says_something(event: Event) -> bool:
    """A hand-back may have no words, and a takeover may have been asked for by nobody."""
    if event.kind is EventKind.TAKEOVER_ASKED:
        return bool(event.actor or event.detail["cause"] == "task")
    return event.kind is not EventKind.HANDED_BACK or bool(event.detail["text"])


def _opening(tx: Tx, words: Words, run: RunRecord) -> dict[int, Message]:
    """The default task is started by a plain message, which is stored as its input until a new round replaces that."""
    first = events.after(tx, run.id, 0, 1)
    if not (first and first[0].detail.get("default") and run.round == 1):
        return {}
    inputs = json.loads(runs.data(tx, run.id).input)
    text = next((value for value in inputs.values() if isinstance(value, str)), "")
    heading = labels(words.language)["message"]["told"].format(who=words.person(run.requester))
    return {first[0].id: Message(first[0].at, "requester", heading, text, files_in(inputs), [])}


def _message(tx: Tx, words: Words, run: RunRecord, event: Event, outcomes: dict[int, Event]) -> Message:
    detail, texts = event.detail, labels(words.language)
    text, files, choices = detail.get("text", ""), files_in(detail.get("files")), []
    heading, mark, why, who = event.kind.value, "", "", words.person(event.actor or detail.get("actor", ""))
    side = "task" if not event.actor else "requester" if event.actor == run.requester else "staff"
    match event.kind:
        case EventKind.ASKED:
            question = Question.of(event)
            who = words.person(run.requester) if question.by == REQUESTER else role_names(words, [question.by])
            choices = list(map(str, choice_labels(words, question)))
        case EventKind.ANSWERED | EventKind.ANSWER_INVALID:
            side = "requester" if (event.actor or detail["actor"]) == run.requester else "staff"
            text, files = _answer(tx, words, event)
            mark = event.kind.value if event.kind is EventKind.ANSWER_INVALID else ""
        case EventKind.TAKEOVER_ASKED:
            text = detail["reason"]
            heading = "cancel" if detail["cause"] == "cancel" else heading if event.actor else "task_hands_over"
        case EventKind.NOTED:
            side, mark = "note", "noted"
        case EventKind.PASSED_ON:
            heading = f"to_{detail['to']}"
            # The first release recorded no `hold`, and no outcome either.
            mark = "sending" if detail["to"] == "requester" and "hold" in detail else ""
            if outcome := outcomes.get(event.id):
                mark, why = outcome.kind, cause(words, outcome) if outcome.kind is EventKind.UNDELIVERED else ""
    heading, tone = texts["message"][heading].format(who=who), _TONES.get(mark, "quiet")
    return Message(event.at, side, heading, text, files, choices, mark and texts["mark"][mark].format(why=why), tone)


def _answer(tx: Tx, words: Words, event: Event) -> tuple[str, list[File]]:
    """The event has only the start of an answer. The call has all of it, unless a rewind has removed that call."""
    call = calls.find(tx, event.run_id, event.name, event.occurrence) if event.kind is EventKind.ANSWERED else None
    if not (call and call.outcome and call.detail and call.detail.get("question_id") == event.detail["question_id"]):
        given = event.detail["given"]
        return given + "…" * (len(given) == SHOWN_ANSWER_CHARACTERS and not given.endswith("…")), []
    files = files_in(value := json.loads(call.outcome))
    return "" if files and Question.of(event).shape.is_attached else content_text(words, value), files
