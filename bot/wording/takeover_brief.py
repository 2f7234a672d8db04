"""The package that operators get at a takeover: enough, from the records, to act without reading the original chat."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from handrail.adapters.messages import Attachment, Card
from handrail.bot.wording import agents, budget, resources, stop
from handrail.bot.wording import status as run_status
from handrail.bot.wording.actions import LANDED, finding, observation_lines
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.content import content_text
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.names import call_name, for_run, review_name, with_versions
from handrail.bot.wording.output import last_output
from handrail.bot.wording.reviews import edit_line
from handrail.runtime.status import Status
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.actions import ActionOutcome, ActionState, Effect
from handrail.storage.records.events import Event
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.records.runs import Advice, Cause, Takeover
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

SHOWN = stop.SHOWN_EFFECTS
SHOWN_INPUT_LINES, INPUT_LINE_CHARACTERS = 10, 200

_RISKS = {
    ActionOutcome.FAILED: "risk.failed",
    ActionOutcome.ATTESTED_NOT_DONE: "risk.not_done",
    ActionOutcome.SKIPPED: "risk.skipped",
}


def of_run(tx: Tx, words: Words, held: Event, status: Status, effects: Sequence[Effect]) -> Card:
    return package(words, held, status, effects, json.loads(runs.data(tx, held.run_id).input))


def package(
    words: Words,
    event: Event,
    status: Status,
    effects: Sequence[Effect],
    inputs: dict[str, Any],
    *,
    has_files: bool = True,
) -> Card:
    """Words the package. With `has_files=False`, as on a web page, the inputs are given whole and not as a file."""
    words = for_run(words, status)
    rest = stop.where_the_rest_are(words, status, effects, has_files=has_files)
    takeover = Takeover(**event.detail["hold"])
    advice = (Advice(**event.detail["advice"] or {}), takeover.advice)
    given = content_text(words, inputs).splitlines() if inputs else []
    derived = {
        "risks": _risks(words, status, effects, takeover, rest),
        "options": _options(words, status, effects),
        "forbidden": _forbidden(words, status, effects, rest),
    }
    sections = {
        "goal": _goal(words, status, given, is_whole=not has_files),
        "state": [
            why_handed_over(words, takeover),
            stop.what_runs(words, event, status, "package.nothing_running"),
            run_status.cause(words, status),
            *run_status.progress_lines(words, status),
            *stop.unfinished(words, event, status),
            *(agents.standing(words, status) or [budget.line(words, status)]),
        ],
        "evidence": [
            *stop.residue(words, status, effects, rest),
            *run_status.proof_lines(words, status),
            *observation_lines(words, status),
        ],
    }
    for part, lines in derived.items():
        entries = [*lines, *(line for each in advice for line in getattr(each, part))]
        sections[part] = [f"• {entry}" for entry in entries or [words("package.none")]]
    body = paragraphs(*([words(f"package.{part}"), *lines] for part, lines in sections.items()))
    body += last_output(words, status) + words.link_to(status.id)
    files = stop.lists(words, event, status, effects)
    if _lines_cut(given):
        files += (Attachment(_inputs_file(status), "\n".join([*given, ""]).encode()),)
    return Card(words("package.title", run=status.id), body, files=files)


def why_handed_over(words: Words, takeover: Takeover, limit: int | None = None) -> str:
    waited = words.duration(takeover.waited)
    line = words(f"takeover.by_{takeover.cause}", who=words.person(takeover.by), duration=waited)
    reason = clip(takeover.reason, limit) if limit else takeover.reason
    return words("review.with_comment", line=line, comment=reason) if reason else line


def _goal(words: Words, status: Status, given: list[str], *, is_whole: bool) -> list[str]:
    key = "script.asked" if status.reporter else "package.asked"
    asked = words(key, who=words.person(status.requester), ago=words.ago(status.created_at), task=status.task)
    cut = 0 if is_whole else _lines_cut(given)
    first = [clip(line, INPUT_LINE_CHARACTERS) for line in given[:SHOWN_INPUT_LINES]]
    shown = words("list_break").join(given if is_whole else first)
    more = words("package.more_inputs", count=cut, file=_inputs_file(status)) if cut else ""
    edits = (edit_line(words, review) for review in _latest_versions(status))
    return [status.goal, asked, words("package.inputs", inputs=shown) if given else "", more, *edits]


def _latest_versions(status: Status) -> list[Review]:
    return list({review.name: review for review in status.reviews}.values())


def _lines_cut(given: list[str]) -> int:
    return len(given[SHOWN_INPUT_LINES:]) + sum(len(line) > INPUT_LINE_CHARACTERS for line in given[:SHOWN_INPUT_LINES])


def _inputs_file(status: Status) -> str:
    return f"{status.id}-inputs.txt"


def _with(effects: Sequence[Effect], *outcomes: ActionOutcome) -> list[Effect]:
    return [effect for effect in effects if effect.outcome in outcomes]


def _awaiting_release(effects: Sequence[Effect]) -> list[Effect]:
    return [effect for effect in effects if effect.state is ActionState.UNCONFIRMED]


def _first(words: Words, lines: list[str], rest: str) -> list[str]:
    return lines[:SHOWN] + [words("package.more", count=len(lines) - SHOWN, rest=rest)] * (len(lines) > SHOWN)


def _name(words: Words, effect: Effect) -> str:
    return call_name(words, effect.name, effect.arguments, 200)


def _moved(words: Words, status: Status) -> Iterator[str]:
    for seen in status.observations:
        if seen.version != seen.expected and not seen.changed_by:
            yield with_versions(words, seen.name, seen.expected, seen.version)


def _risks(words: Words, status: Status, effects: Sequence[Effect], takeover: Takeover, rest: str) -> Iterator[str]:
    in_doubt = []
    for effect in _with(effects, ActionOutcome.UNKNOWN):
        left = (effect.ended_at or 0) - words.now
        late = words("next.may_still_land", duration=words.duration(left)) if left > 0 else ""
        in_doubt.append(words.sentences(words("risk.unknown", action=_name(words, effect)), late))
    yield from _first(words, in_doubt, rest)
    sent = [
        effect for effect in effects if effect.attempts and (effect.actor or effect.outcome is ActionOutcome.FAILED)
    ]
    for outcome, risk in _RISKS.items():
        yield from _first(words, [words(risk, action=_name(words, effect)) for effect in _with(sent, outcome)], rest)
    for name in _moved(words, status):
        yield words("risk.moved_perhaps_by_it" if in_doubt else "risk.moved", name=name)
    if _with(effects, ActionOutcome.ATTESTED_DONE):
        yield words("risk.attested")
    if takeover.cause == "restore":
        yield words("risk.restored")
    if status.reporter and not status.reporter.ended:
        yield words("script.risk")
    if status.resources:
        yield words("resource.risk", names=words.names(status.resources))
    if status.actions_done and status.position.acted_since_evidence:
        yield words("risk.unverified")
    if status.actions_done and (status.remaining.count or any(batch.untouched for batch in status.batches)):
        yield words("risk.part_done")
    if pending := [_name(words, effect) for effect in _awaiting_release(effects)]:
        yield words("risk.pending", actions=words("list_break").join(_first(words, pending, rest)))
    deadlines = [review.expires_at for review in status.reviews if review.state is ReviewState.OPEN]
    if moments := list(filter(None, [*deadlines, status.budget.deadline])):
        left = min(moments) - words.now
        yield words("risk.deadline" if left > 0 else "risk.deadline_passed", duration=words.duration(left))


def _options(words: Words, status: Status, effects: Sequence[Effect]) -> Iterator[str]:
    if in_doubt := _with(effects, ActionOutcome.UNKNOWN):
        yield words("option.unknown")
    if _awaiting_release(effects):
        yield words("option.pending")
    cause = status.reason.cause if status.reason else None
    if status.reason and cause is Cause.BUDGET_SPENT:
        yield words("option.budget", run=status.id, more=budget.more(status.reason))
    if any(_moved(words, status)) and not (in_doubt or status.undo):
        yield words("option.recheck", run=status.id)
    retries = cause in (Cause.ERROR, Cause.ATTEMPTS_SPENT, Cause.EVIDENCE_MISSING, Cause.REALITY_UNREADABLE)
    if status.reporter and status.reporter.ended:
        yield from [words("option.run_again", run=status.id)] * status.reporter.keyed
    elif status.task != CASE_TASK:
        yield words("option.retry" if retries else "option.handback", run=status.id)
    yield from filter(None, [resources.how_to_free(words, status)])
    if status.can_undo:
        yield words("option.undo", run=status.id)
    yield words("option.close", run=status.id)


def _forbidden(words: Words, status: Status, effects: Sequence[Effect], rest: str) -> Iterator[str]:
    for effect in _with(effects, ActionOutcome.UNKNOWN)[:SHOWN]:
        yield words("forbidden.unknown", action=_name(words, effect), key=effect.key)
    if status.in_doubt > SHOWN:
        yield words("forbidden.more_unknown", count=status.in_doubt - SHOWN, rest=rest)
    for effect in _with(effects, *LANDED)[-SHOWN:]:
        line = words(f"forbidden.{effect.outcome}", action=_name(words, effect), who=words.person(effect.actor))
        receipt = finding(words, effect.receipt, 80)
        yield words("effect.with_receipt", line=line, receipt=receipt) if receipt else line
    if status.actions_done > SHOWN:
        yield words("forbidden.earlier", count=status.actions_done - SHOWN, rest=rest)
    for review in _latest_versions(status):
        if review.state is not ReviewState.APPROVED:
            yield words("forbidden.unapproved", role=review.role, **review_name(words, review.name))
    for name in _moved(words, status):
        yield words("forbidden.moved", name=name)
    yield words("script.forbidden" if status.reporter else "forbidden.new_run", task=status.task, run=status.id)
