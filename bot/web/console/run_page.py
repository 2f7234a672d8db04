"""What one run's page shows. The sentences are chat's own, so that the two never disagree."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from handrail.bot.web.console.conversation import Message, conversation
from handrail.bot.web.console.language import labels
from handrail.bot.web.console.package import Package, package_of
from handrail.bot.web.console.review_view import ReviewView, review_view
from handrail.bot.web.console.run_list import tone
from handrail.bot.web.console.tables import Block, blocks
from handrail.bot.web.console.visitor import Visitor
from handrail.bot.wording import agents, estimates, scripts, undo
from handrail.bot.wording import budget as budget_wording
from handrail.bot.wording import status as wording
from handrail.bot.wording.actions import effect_lines, finding, observation_lines
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.content import content_text
from handrail.bot.wording.events import event_line
from handrail.bot.wording.next_steps import way_out
from handrail.bot.wording.output import outputs
from handrail.bot.wording.refusals import refusal_line
from handrail.runtime.controls.request import MAX_TEXT_CHARACTERS, Request
from handrail.runtime.errors import NotAllowed
from handrail.runtime.roles import acts_as
from handrail.runtime.status import Status, effects, status_of
from handrail.runtime.values.files import MARK, File, files_in_json
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.evidence import Artifact, EvidenceRecord
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import observations, pages, refusals
from handrail.storage.tables.pages import Page
from handrail.storage.transaction import Tx

EVENTS_A_PAGE, RECORDS_A_PAGE, REVIEWS_A_PAGE = 50, 20, 5
LONGEST_LINE = MAX_TEXT_CHARACTERS
"""No comment, reason or note is longer, so none is cut."""

_EVENT_TONES = {
    EventKind.VERIFIED: "verified",
    **dict.fromkeys((EventKind.ASKED, EventKind.REVIEW_ASKED, EventKind.HELD), "person"),
    **dict.fromkeys((EventKind.ATTEMPT_FAILED, EventKind.STEP_FAILED, EventKind.NOT_VERIFIED), "trouble"),
    **dict.fromkeys((EventKind.ACTION_UNKNOWN, EventKind.BLOCKED, EventKind.FAILED), "trouble"),
}


@dataclass(frozen=True)
class Entry:
    at: float
    tone: str
    line: str
    detail: str = ""


@dataclass(frozen=True)
class Quotation:
    """Text from a task, a model or a script. It is never shown as evidence."""

    whose: str
    text: list[Block]


@dataclass(frozen=True)
class RunPage:
    status: Status
    tone: str
    state: str
    state_name: str
    standing: list[str]
    """The lines that say why the run is in its state, and what would move it."""
    progress: list[str]
    outside: list[str]
    said: list[Quotation]
    proof: list[str]
    evidence: Page[Entry]
    budget: str
    meters: dict[str, float]
    saved: Page[Artifact]
    given: list[File]
    open_reviews: Page[ReviewView]
    past_reviews: Page[ReviewView]
    package: Package | None
    conversation: Page[Message]
    is_a_guests: bool
    refused: Page[Entry]
    timeline: Page[Entry]


def run_page(tx: Tx, words: Words, visitor: Visitor, run: RunRecord, before: Callable[[str], int]) -> RunPage:
    """`before` says where the page of a list with that name begins."""

    def reviews(name: str, *, still_open: bool) -> Page[ReviewView]:
        versions = pages.review_versions(tx, run.id, before(name), REVIEWS_A_PAGE, still_open=still_open)
        return versions.map(lambda review: review_view(words, review, request))

    status, request = status_of(tx, run, words.now), Request(tx, run, visitor.person, visitor.people, words.now)
    standing = _lines(*_standing(words, status, request))
    given = files_in_json(pages.values_given(tx, run.id, MARK))
    refused = refusals.on_run(tx, run.id, before("refused"), RECORDS_A_PAGE)
    in_timeline = words("effect.in_timeline")
    return RunPage(
        status=status,
        tone=tone(status),
        state=wording.state_with_age(words, status),
        state_name=undo.state_name(words, status) or words(f"state.{status.state}"),
        standing=standing,
        progress=_lines(*_progress(words, status)),
        outside=_lines(
            *observation_lines(words, status, observations.latest(tx, run.id, RECORDS_A_PAGE)),
            *effect_lines(words, status, effects(tx, run.id, RECORDS_A_PAGE), 200, rest=in_timeline),
        ),
        said=list(_said(words, status)),
        proof=_lines(*_proof(words, status)),
        evidence=pages.evidence(tx, run.id, before("evidence"), RECORDS_A_PAGE).map(lambda it: _check(words, it)),
        budget=budget_wording.line(words, status),
        meters=_meters(status),
        saved=pages.artifacts(tx, run.id, before("files"), RECORDS_A_PAGE),
        given=[file for file in given if not pages.has_saved(tx, run.id, file.name, file.sha256)],
        open_reviews=reviews("open", still_open=True),
        past_reviews=reviews("reviews", still_open=False),
        package=package_of(tx, words, run, status, standing) if request.is_from_an_operator else None,
        conversation=conversation(tx, words, run, before("conversation")),
        is_a_guests=run.guest_origin is not None,
        refused=refused.map(lambda it: Entry(it.first_at, "trouble", refusal_line(words, it))),
        timeline=pages.timeline(tx, run.id, before("timeline"), EVENTS_A_PAGE).map(lambda it: _event(words, it)),
    )


def _lines(*lines: str) -> list[str]:
    return list(filter(None, lines))


def _standing(words: Words, status: Status, request: Request) -> Iterator[str]:
    """It tells the visitor to send only what the runtime would take from them."""
    texts = labels(words.language)["run"]
    yield wording.in_whose_hands(words, status)
    yield wording.cause(words, status, LONGEST_LINE)
    for wait in status.waiting_for:
        yield (line := wording.wait_line(words, status, wait, timed=True))
        if question := wait.question:
            yield question.text * (question.text not in line)  # chat's line cuts a long one short
            choices = wording.choice_labels(words, question)
            yield from [texts["choices"], *(f"• {choice}" for choice in choices)] if choices else []
            if acts_as(request.roles, request.actor, question.by, request.run):
                yield wording.how_to_answer(words, status.id, question)
    yield wording.kept_signals(words, status)
    with suppress(NotAllowed):
        request.require_party()
        if status.owner and status.owner != request.actor and request.is_from_an_operator:
            yield texts["take_it"].format(run=status.id)
        else:
            yield from way_out(words, status)
    if status.state is State.HELD and request.is_from_an_operator and (request.run.origin or request.run.guest_origin):
        yield texts["reply"].format(run=status.id)


def _progress(words: Words, status: Status) -> Iterator[str]:
    yield wording.current_line(words, status, timed=True)
    yield scripts.last_heard(words, status)
    yield from wording.progress_lines(words, status)
    yield from estimates.status_lines(status, words)
    if status.position.progress and status.state is State.RUNNING:
        yield words("status.last_progress", ago=words.ago(status.active_at))
    yield wording.unverified_line(words, status)
    yield wording.left_line(words, status)


def _said(words: Words, status: Status) -> Iterator[Quotation]:
    if agents.result_is_its_claim(status):
        yield Quotation(words("agent.claim"), blocks(status.result))
        return
    if (agent := status.position.agent) and agent.said:
        yield Quotation(words("agent.claim"), blocks(agent.said))
    if status.result is not None:
        whose = words("script.says" if status.reporter else "status.result", result="")
        yield Quotation(whose, blocks(content_text(words, status.result)))
    for heading, text in outputs(words, status):
        yield Quotation(heading, [Block(text, monospace=True)])


def _proof(words: Words, status: Status) -> list[str]:
    if status.reporter:  # what it reported is listed in full below these lines
        return scripts.proof_lines(words, status.model_copy(update={"evidence": []}))
    nothing = "status.nothing_verified_yet" if status.state.live else "status.nothing_verified"
    return [] if status.position.verified else [words(nothing)]


def _check(words: Words, record: EvidenceRecord) -> Entry:
    verdict, colour = ("holds", "verified") if record.holds else ("fails", "trouble")
    if record.reported:
        verdict, colour = "reported", "quiet"
    line = words(f"evidence.{verdict}", name=words.name(record.name), ago=words.ago(record.at))
    return Entry(record.at, colour, line, "" if record.value is True else finding(words, record.value, LONGEST_LINE))


def _event(words: Words, event: Event) -> Entry:
    return Entry(event.at, _EVENT_TONES.get(event.kind, "quiet"), event_line(words, event, LONGEST_LINE))


def _meters(status: Status) -> dict[str, float]:
    """Returns the share used of each limit, leaving out any whose total is not wholly known."""
    budget = status.budget
    limits = {
        "steps": (budget.steps_used, None if status.state.final else budget.steps),
        "turns": (budget.turns_used, budget.turns if budget.turns_used else None),
        "tokens": (budget.tokens_used, None if budget.unmeasured else budget.tokens),
        "cost": (budget.cost_used, None if budget.unpriced else budget.cost),
    }
    return {name: used / limit for name, (used, limit) in limits.items() if limit}
