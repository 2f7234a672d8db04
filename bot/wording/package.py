"""What operators are given at a takeover: enough, from the records, to act without reading the original chat."""

from collections.abc import Iterator, Sequence
from typing import Any

from handrail.adapters.messages import Card
from handrail.bot.wording import agents, budgets, scripts, sharing, stops
from handrail.bot.wording import status as run_status
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.content import content_text
from handrail.bot.wording.layout import as_text, paragraphs
from handrail.bot.wording.outside import finding, observation_lines, with_arguments
from handrail.bot.wording.ways_out import typed_name
from handrail.runtime.status import Status
from handrail.storage.event_records import Event
from handrail.storage.outside_records import ActionState, Effect, SettledBy
from handrail.storage.records import Advice, Cause, Hold
from handrail.storage.review_records import ReviewState

SHOWN = 5


def package(words: Words, event: Event, status: Status, effects: Sequence[Effect], inputs: dict[str, Any]) -> Card:
    hold = Hold(**event.detail["hold"])
    advice = (Advice(**event.detail["advice"] or {}), hold.advice)
    derived = {
        "risks": _risks(words, status, effects, hold),
        "options": _options(words, status),
        "forbidden": _forbidden(words, status, effects),
    }
    sections = {
        "goal": _goal(words, status, inputs),
        "state": [
            why_handed_over(words, hold),
            stops.what_runs(words, event, status, "package.nothing_running"),
            run_status.cause(words, status),
            *run_status.progress_lines(words, status),
            *stops.unfinished(words, event, status),
            *(agents.standing(words, status) or [budgets.line(words, status)]),
        ],
        "evidence": [
            *stops.residue(words, status, effects),
            *run_status.proof_lines(words, status),
            *observation_lines(words, status.observations),
        ],
    }
    for part, lines in derived.items():
        entries = [*lines, *(line for given in advice for line in getattr(given, part))]
        sections[part] = [f"• {entry}" for entry in entries or [words("package.none")]]
    body = paragraphs(*([words(f"package.{part}"), *lines] for part, lines in sections.items()))
    body += scripts.output(words, status) + words.link_to(status.id)
    return Card(words("package.title", run=status.id), body, files=stops.lists(words, event, status, effects))


def why_handed_over(words: Words, hold: Hold) -> str:
    line = words(f"takeover.by_{hold.cause}", who=words.person(hold.by), duration=words.duration(hold.waited))
    return words("review.with_comment", line=line, comment=hold.reason) if hold.reason else line


def _goal(words: Words, status: Status, inputs: dict[str, Any]) -> list[str]:
    given = [clip(line, 200) for line in content_text(words, inputs).splitlines()] if inputs else []
    asked = words(
        "script.asked" if status.reporter else "package.asked",
        who=words.person(status.requester),
        ago=words.ago(status.created_at),
        task=status.task,
    )
    return [status.goal, asked, words("package.inputs", inputs=words("list_break").join(given[:10])) if given else ""]


def _in_state(status: Status, state: ActionState) -> list[Effect]:
    return [effect for effect in status.unsettled if effect.state is state][:SHOWN]


def _name(effect: Effect) -> str:
    return with_arguments(effect.name, effect.arguments, 200)


def _moved(status: Status) -> Iterator[dict[str, str]]:
    for seen in status.observations:
        if seen.version != seen.expected and not seen.changed_by:
            yield {
                "name": clip(seen.name, 60),
                "was": clip(as_text(seen.expected), 40),
                "now": clip(as_text(seen.version), 40),
            }


def _risks(words: Words, status: Status, effects: Sequence[Effect], hold: Hold) -> Iterator[str]:
    for effect in _in_state(status, ActionState.UNKNOWN):
        left = (effect.ended_at or 0) - words.now
        late = words("next.may_still_land", duration=words.duration(left)) if left > 0 else ""
        yield words.sentences(words("risk.unknown", action=_name(effect)), late)
    for effect in [effect for effect in effects if effect.state is ActionState.FAILED][:SHOWN]:
        yield words("risk.failed", action=_name(effect))
    for values in _moved(status):
        yield words("risk.moved_perhaps_by_it" if _in_state(status, ActionState.UNKNOWN) else "risk.moved", **values)
    if any(effect.settled_by is SettledBy.PERSON and effect.state is ActionState.DONE for effect in effects):
        yield words("risk.attested")
    if hold.cause == "restore":
        yield words("risk.restored")
    if status.reporter and not status.reporter.ended:
        yield words("script.risk")
    if status.resources:
        yield words("resource.risk", names=words.names(status.resources))
    if status.actions_done and status.position.acted_since_evidence:
        yield words("risk.unverified")
    if status.actions_done and (status.position.planned_next or any(batch.untouched for batch in status.batches)):
        yield words("risk.part_done")
    if pending := [_name(effect) for effect in _in_state(status, ActionState.UNCONFIRMED)]:
        yield words("risk.pending", actions=words("list_break").join(pending))
    deadlines = [review.expires_at for review in status.reviews if review.state is ReviewState.OPEN]
    if moments := list(filter(None, [*deadlines, status.budget.deadline])):
        left = min(moments) - words.now
        yield words("risk.deadline" if left > 0 else "risk.deadline_passed", duration=words.duration(left))


def _options(words: Words, status: Status) -> Iterator[str]:
    for effect in _in_state(status, ActionState.UNKNOWN):
        yield words("option.unknown", run=status.id, action=typed_name(status, effect))
    for effect in _in_state(status, ActionState.UNCONFIRMED)[:1]:
        yield words("option.pending", run=status.id, action=typed_name(status, effect))
    cause = status.reason.cause if status.reason else None
    if status.reason and cause is Cause.BUDGET_SPENT:
        yield words("option.budget", run=status.id, more=budgets.more(status.reason))
    if any(_moved(status)) and not _in_state(status, ActionState.UNKNOWN):
        yield words("option.recheck", run=status.id)
    retries = cause in (Cause.ERROR, Cause.ATTEMPTS_SPENT, Cause.EVIDENCE_MISSING, Cause.REALITY_UNREADABLE)
    if status.reporter and status.reporter.ended:
        yield from [words("option.run_again", run=status.id)] * status.reporter.keyed
    else:
        yield words("option.retry" if retries else "option.handback", run=status.id)
    yield from filter(None, [sharing.how_to_free(words, status)])
    yield words("option.close", run=status.id)


def _forbidden(words: Words, status: Status, effects: Sequence[Effect]) -> Iterator[str]:
    for effect in _in_state(status, ActionState.UNKNOWN):
        yield words("forbidden.unknown", action=_name(effect), attempt=effect.attempts, key=effect.key)
    done = [effect for effect in effects if effect.state is ActionState.DONE]
    for effect in done[-SHOWN:]:
        line, receipt = words("forbidden.done", action=_name(effect)), finding(words, effect.receipt, 80)
        yield words("effect.with_receipt", line=line, receipt=receipt) if receipt else line
    if status.actions_done > SHOWN:
        yield words("forbidden.earlier", count=status.actions_done - SHOWN)
    for review in {review.name: review for review in status.reviews}.values():
        if review.state is not ReviewState.APPROVED:
            yield words("forbidden.unapproved", name=clip(review.name, 60), role=review.role)
    for values in _moved(status):
        yield words("forbidden.moved", **values)
    yield words("script.forbidden" if status.reporter else "forbidden.new_run", task=status.task, run=status.id)
