"""What the bot says without being asked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from handrail.adapters.messages import Card, Text
from handrail.bot.access.people import is_local
from handrail.bot.wording import actions, agents, next_steps, resources, undo
from handrail.bot.wording import status as run_status
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.errors import in_own_words
from handrail.bot.wording.events import event_line, is_named
from handrail.bot.wording.inputs import shape_phrase, why_invalid
from handrail.bot.wording.layout import as_text, attached, model_text, note, paragraphs, result_text, task_text
from handrail.bot.wording.mentions import opening
from handrail.bot.wording.names import call_name, call_names, for_run
from handrail.bot.wording.next_steps import RESUMABLE
from handrail.bot.wording.output import last_output
from handrail.bot.wording.reviews import asked_of
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.status import Status
from handrail.runtime.values.files import files_in
from handrail.runtime.values.payloads import Question
from handrail.storage.records.actions import ActionOutcome
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Cause, Reason, RunRecord, State

_QUESTION_TITLES = {
    EventKind.ASKED: "question.title",
    EventKind.REMINDED: "question.reminder",
    EventKind.ANSWER_INVALID: "question.invalid",
}


def question(words: Words, event: Event, asked: Question, record: RunRecord, mentioned: Sequence[str] = ()) -> Card:
    run = run_name(event.run_id)
    title = words(_QUESTION_TITLES[event.kind], run=run, given=clip(event.detail.get("given", ""), 40))
    choices = run_status.choice_buttons(words, run, asked)
    terms = [
        in_own_words(words, why_invalid(asked.shape, event.detail.get("problem", ""))),
        "" if asked.by == REQUESTER else words("question.from_role", who=asked_of(words, [asked.by], record.requester)),
        "" if choices else words("question.how", shape=shape_phrase(words, asked.shape)),
        words("question.in_a_terminal", run=run) if asked.shape.is_attached and is_local(words.reader) else "",
        words("question.expires", duration=words.duration(asked.expires_at - words.now)) if asked.expires_at else "",
    ]
    text, _ = task_text(words, asked.text, "")
    # Someone who is asked through a role has not seen the run's card.
    about = () if asked.by == REQUESTER else paragraphs(clip(record.goal, 120))
    return opening(words, mentioned, "mention.question", Card(title, (*about, *text, *paragraphs(terms)), choices))


def question_outcome(words: Words, event: Event) -> str:
    values = {"run": run_name(event.run_id), "given": event.detail.get("given", ""), "who": words.person(event.actor)}
    return words(f"question.{event.kind}", **values)


def ended_question(words: Words, event: Event, asked: Question) -> Card:
    return Card(body=paragraphs(clip(asked.text, 300), question_outcome(words, event)))


def said(words: Words, event: Event) -> Card:
    run = run_name(event.run_id)
    lay_out = model_text if event.detail.get("by_model") else result_text
    body, files = lay_out(words, event.detail["text"], f"{run}-message.txt")
    files += attached(files_in(event.detail["files"]))
    return Card(run, body, files=files)  # the title keeps a task's words apart from the bot's


def restarted(words: Words, event: Event) -> Card:
    run, name, detail = run_name(event.run_id), call_name(words, event.name), event.detail
    return note(
        words.sentences(
            words(f"notice.{detail['after']}"),
            words("notice.carries_on_at" if is_named(event) else "notice.carries_on", run=run, name=name),
            words("notice.kept", **detail) if detail["done"] else "",
        )
    )


def halted(words: Words, event: Event, status: Status) -> Card:
    """Words a run that blocked, failed or closed. It uses the event, since the run may have been resumed by now."""
    then: dict[str, Any] = {"state": State(event.kind), "reason": Reason(**event.detail), "waiting_for": []}
    if event.detail["cause"] not in (Cause.STILL_RUNNING, Cause.STOP_UNCONFIRMED):
        then["stopping"] = None
    return _at_a_halt(words, status.model_copy(update=then))


def in_one_line(words: Words, event: Event) -> Card:
    """Words an event whose own line says all there is to say."""
    return note(words("notice.steered", run=run_name(event.run_id), event=event_line(words, event, 150)))


def deadlocked(words: Words, event: Event, status: Status) -> Card:
    values = {"name": event.detail["resource"], "others": words.names(event.detail["others"]), "run": status.id}
    body = paragraphs(words("resource.stuck", **values), words("resource.way_out", **values))
    return Card(run_status.title(status), body, (words.command_button("stop", status.id),))


def steered(words: Words, event: Event, status: Status) -> Card:
    """Says that a person has resolved an action, raised a budget, rewound the run or forked it."""
    detail = event.detail
    said = words("notice.steered", run=status.id, event=event_line(for_run(words, status), event, 150))
    kept = words("notice.actions_kept", count=detail["kept"]) if detail.get("kept") else ""
    kept = words.sentences(kept, words("undo.done_again", count=detail["undone"]) if detail.get("undone") else "")
    both = words("notice.both_may_act", run=status.id, parent=detail["parent"]) if detail.get("both") else ""
    still_open = event.kind is EventKind.RESOLVED and status.state is State.BLOCKED and status.unsettled
    if still_open and any(effect.key != detail["key"] for effect in status.unsettled):
        card = _at_a_halt(words, status)
        return replace(card, body=(Text(said), *card.body))
    is_unblocking = event.kind in (EventKind.RESOLVED, EventKind.BUDGET_RAISED)
    needs_resume = is_unblocking and status.state in (State.FAILED, State.STOPPED) and status.since <= event.at
    if not needs_resume:
        return note(said, kept, both)
    return note(said, kept, both, words("next.then_resume"), buttons=(words.command_button("resume", status.id),))


def asked_for_again(words: Words, event: Event, status: Status) -> Card:
    """Explains to a second person who asked for the same thing that no new run has started."""
    card = run_status.run_card(words, status)
    lines = [
        words("notice.already", run=status.id, who=words.person(status.requester), ago=words.ago(status.created_at)),
        "" if event.detail["same_input"] else words("notice.other_input", goal=event.detail["goal"], run=status.id),
    ]
    buttons = (words.command_button("status", status.id),)
    return Card(card.title, (*paragraphs(lines), *card.body), buttons)


def completed(words: Words, status: Status, unread: list[str]) -> Card:
    results, agent = files_in(status.result), status.position.agent
    is_only_files = status.result is None or status.result == results or [status.result] == results
    lay_out = model_text if agents.result_is_its_answer(status) else result_text
    text, files = lay_out(words, "" if is_only_files else as_text(status.result, indent=2), f"{status.id}-result.txt")
    previews = [f"• {clip(each, 200)}" for each in unread]
    missed = [words("notice.unread", count=status.unread), *previews] if unread else []
    missed.append(agents.missing(words, status))
    if _is_only_an_answer(status):
        return Card(body=(*text, *paragraphs(missed, words("agent.only_an_answer", run=status.id))), files=files)
    if status.reporter or (agent and not status.position.verified):  # its words must not pass for evidence
        proof = run_status.proof_lines(words, status)
    else:
        proof = [run_status.verified_line(words, status), *run_status.decision_lines(words, status)]
        proof.append("" if results else actions.files_line(words, status))
    rest = paragraphs(
        run_status.batch_lines(words, status),
        actions.effects_of(words, status),
        [*proof, run_status.left_line(words, status)],
        missed,
    )
    claim = words("agent.claim") if agents.result_is_its_claim(status) else ""
    claim = words("script.says", result="").strip() if status.reporter and text else claim
    body = (*paragraphs([run_status.final_state(words, status), claim]), *text, *last_output(words, status), *rest)
    return Card(run_status.title(status), body, (words.details_button(status.id),), files + attached(results))


def _is_only_an_answer(status: Status) -> bool:
    position = status.position
    has_more = status.actions_on_record or status.evidence or status.files or status.reviews or position.planned
    return agents.result_is_its_claim(status) and not (has_more or position.batches or position.progress)


def _at_a_halt(words: Words, status: Status) -> Card:
    """Says what went wrong, what it has changed outside, and the next step. The rest is in the details."""
    state = [run_status.state_name(words, status), run_status.cause(words, status)]
    body = paragraphs(state) + last_output(words, status)
    body += paragraphs(
        _how_far(words, status),
        [] if _is_its_only_action(status) else actions.effects_of(words, status),
        agents.standing(words, status),
        next_steps.advice(words, status),
    )
    return Card(run_status.title(status), body, next_steps.with_details(words, status))


def _how_far(words: Words, status: Status) -> list[str]:
    cause, left = status.reason and status.reason.cause, run_status.left_line(words, status)
    if status.undo:
        return [*undo.origin_lines(words, status), resources.holding(words, status)]
    if cause is Cause.BUDGET_SPENT:  # whether to allow more depends on how much is left
        return [*run_status.progress_lines(words, status), left]
    is_said = left and cause is not Cause.OUTCOME_UNKNOWN
    plan = " · ".join(filter(None, [run_status.steps_line(words, status), left])) if is_said else ""
    in_all = actions.landed_line(words, status) if status.batches else ""  # a batch counts only its own
    return [*run_status.batch_lines(words, status), in_all, plan, resources.holding(words, status)]


def _is_its_only_action(status: Status) -> bool:
    """Whether the cause of the halt already says all that there is to say of the run's actions."""
    is_in_doubt = status.reason is not None and status.reason.cause is Cause.OUTCOME_UNKNOWN
    return is_in_doubt and not status.undo and status.actions_on_record == status.in_doubt == 1


def what_became_of_it(words: Words, run: Status, *, listens: bool) -> list[str]:
    """Says what will become of a message sent with `tell`. `run` is the status from just before it was sent."""
    words, agent = for_run(words, run), run.position.agent
    when = "not_listening" if not listens else "agent" if agent and not agent.ended else "task"
    voided = [review.name for review in run.reviews if review.for_tool and review.state is ReviewState.OPEN]
    sending = [action.name for action in run.actions if action.outcome is ActionOutcome.IN_FLIGHT]
    return [
        words(f"told.{when}", run=run.id),
        words("told.voided", names=call_names(words, voided)) if voided else "",
        words("told.sending", names=call_names(words, sending)) if sending else "",
        words("told.at_rest", state=words(f"state.{run.state}"), run=run.id) if run.state in RESUMABLE else "",
    ]
