"""One version of a review, with nothing cut from its content, and what the visitor can do about it."""

import json
from dataclasses import dataclass

from handrail.bot.web.console.language import labels
from handrail.bot.web.console.tables import Block, blocks
from handrail.bot.wording import reviews as wording
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.content import content_text
from handrail.bot.wording.layout import as_text
from handrail.runtime.controls.request import Request
from handrail.runtime.controls.reviews import approvers_with_them, require_open_to
from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.values.files import File, files_in
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.records.runs import State
from handrail.storage.tables import reviews


@dataclass(frozen=True)
class Options:
    """What the visitor can do now, or why they cannot."""

    line: str
    commands: list[str]
    how_to_edit: str


@dataclass(frozen=True)
class ReviewView:
    review: Review
    outcome: str
    """What became of the review. It is empty while the review is open."""
    options: Options | None
    changes: list[str]
    content: list[Block]
    files: list[File]
    pins: str


def review_view(words: Words, review: Review, request: Request) -> ReviewView:
    content, is_open = json.loads(reviews.content(request.tx, review.id)), review.state is ReviewState.OPEN
    pins = [words("review.pin", name=pin.name, version=as_text(pin.version)) for pin in review.pins]
    return ReviewView(
        review=review,
        outcome="" if is_open else wording.outcome(words, review),
        options=_options(words, review, request) if is_open else None,
        changes=wording.difference(request.tx, words, review, content),
        content=blocks(content_text(words, content)),
        files=files_in(content),
        pins=words("review.pins", pins=words("separator").join(pins)) if pins else "",
    )


def _options(words: Words, review: Review, request: Request) -> Options:
    """Asks the runtime's own checks, so that the page offers nothing which the chat would refuse."""
    run, texts = request.run, labels(words.language)["options"]
    try:
        require_open_to(review, request)
        approvers_with_them(review, request)
        case = "decide"
    except ControlRefused as refusal:
        case = refusal.code
    commands, how_to_edit = [], ""
    if case in ("decide", "approved_already"):
        verbs = ["approve"] * (case == "decide") + ["reject", "changes"]
        commands = [texts[verb].format(id=review.id) for verb in verbs]
        how_to_edit = wording.edit_usage(words, review) if review.editable else ""
    elif case == "own_request" and request.actor == run.requester and run.state is State.WAITING:
        case, commands = "withdraw", [f"{words('command.close')} {run_name(run.id)}"]
    elif case == "no_decisions" and run.state is State.HELD:
        case = "held"
    elif case == "not_a_reviewer" and review.escalate_at and words.reader_holds(review.escalate_to):
        case = "not_escalated"
    who = words.person(run.requester) if review.roles == [REQUESTER] else wording.role_names(words, review.roles)
    return Options(texts[case].format(who=who), commands, how_to_edit)
