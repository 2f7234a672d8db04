"""What the bot says without being asked."""

from handrail.adapters.messages import Card, Text
from handrail.bot.wording import status as run_status
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.events import cause_line, is_named
from handrail.bot.wording.inputs import shape_phrase, why_invalid
from handrail.bot.wording.layout import as_text, note, paragraphs, task_text
from handrail.runtime.calls.questions import Question
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.status import Status
from handrail.storage.records import Event, EventKind, Reason, State

_QUESTION_TITLES = {
    EventKind.ASKED: "question.title",
    EventKind.REMINDED: "question.reminder",
    EventKind.ANSWER_INVALID: "question.invalid",
}


def question(words: Words, event: Event, asked: Question, goal: str) -> Card:
    run = run_name(event.run_id)
    title = words(_QUESTION_TITLES[event.kind], run=run, given=clip(event.detail.get("given", ""), 40))
    terms = [
        why_invalid(asked.shape, event.detail.get("problem", "")),
        "" if asked.by == REQUESTER else words("question.from_role", role=asked.by),
        words("question.how", shape=shape_phrase(words, asked.shape), run=run),
        words("question.expires", duration=words.duration(asked.expires_at - words.now)) if asked.expires_at else "",
    ]
    text, _ = task_text(words, asked.text, "")
    # Someone who is asked through a role has not seen the run's card.
    about = () if asked.by == REQUESTER else paragraphs(clip(goal, 120))
    return Card(title, (*about, *text, *paragraphs(terms)), run_status.choice_buttons(words, run, asked))


def question_outcome(words: Words, event: Event) -> str:
    return words(f"question.{event.kind}", run=run_name(event.run_id), given=event.detail.get("given", ""))


def ended_question(words: Words, event: Event, asked: Question) -> Card:
    return Card(body=paragraphs(clip(asked.text, 300), question_outcome(words, event)))


def said(words: Words, event: Event) -> Card:
    run = run_name(event.run_id)
    body, files = task_text(words, event.detail["text"], f"{run}-message.txt")
    return Card(run, body, files=files)  # the title keeps a task's words apart from the bot's


def restarted(words: Words, event: Event) -> Card:
    run, detail = run_name(event.run_id), event.detail
    return note(
        words.sentences(
            words(f"notice.{detail['after']}"),
            words("notice.carries_on_at" if is_named(event) else "notice.carries_on", run=run, name=event.name),
            words("notice.kept", **detail) if detail["done"] else "",
        )
    )


def halted(words: Words, event: Event, status: Status) -> Card:
    """Worded from the event, since the run may have been resumed by now."""
    then = status.model_copy(update={"state": State(event.kind), "waiting_for": []})
    state = [run_status.state_name(words, then), cause_line(words, Reason(**event.detail))]
    body = paragraphs(
        state + run_status.progress_lines(words, then),
        run_status.left_line(words, then),
        run_status.way_out(words, then),
    )
    return Card(run_status.title(then), body, run_status.buttons(words, then))


def completed(words: Words, status: Status) -> Card:
    result = "" if status.result is None else as_text(status.result, indent=2)
    text, files = task_text(words, result, f"{status.id}-result.txt")
    proof = run_status.proof_lines(words, status) if status.verified else []
    body = (
        Text(run_status.final_state(words, status)),
        *text,
        *paragraphs([*proof, run_status.left_line(words, status)]),
    )
    return Card(run_status.title(status), body, files=files)
