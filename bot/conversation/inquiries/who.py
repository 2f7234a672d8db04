"""Answers who a run waits for, and who started, stopped, approved or rejected it."""

from handrail.bot.conversation.inquiries.asked import EVENTS_READ, Asked, awaited_people, moment_with_age
from handrail.bot.intents.inquiry import Cue
from handrail.bot.wording import next_steps, verdicts
from handrail.bot.wording.actions import landed_line
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.names import call_name
from handrail.bot.wording.standing import waiting
from handrail.bot.wording.status import in_whose_hands, place_in_queue
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import State


def awaited(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    waits = [wait for wait in run.waiting_for if wait.review or wait.question]
    if not waits and Cue.APPROVAL in asked.cues and run.reviews and Cue.YES_OR_NO not in asked.cues:
        return approver(asked)
    if waits:
        first, *rest = [waiting(words, run, wait) for wait in waits[:2]]
    elif run.state is State.HELD:
        first, rest = (
            words.sentences(words("inquiry.operators"), in_whose_hands(words, run)),
            [place_in_queue(words, run)],
        )
    elif run.state in next_steps.RESUMABLE:
        first, rest = words("inquiry.someone", who=words.person(run.releaser or run.requester)), [asked.stands]
    else:
        first, rest = words.sentences(words("inquiry.nobody"), asked.stands), []
    if Cue.YES_OR_NO in asked.cues and not (asked.subject.people or Cue.MYSELF in asked.cues):
        return [verdicts.yes_or_no(words, awaited_people(asked), first), *rest]
    return [asked.confirming(awaited_people(asked), first), *rest]


def starter(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    line = words("inquiry.started_by", who=words.person(run.requester), at=moment_with_age(words, run.created_at))
    is_plain = Cue.BEGAN in asked.cues or Cue.YES_OR_NO in asked.cues or run.waiting_for or not run.reviews
    return [asked.confirming([run.requester], line), asked.stands if is_plain else approver(asked)[0]]


def stopper(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    event = asked.last(EventKind.STOP_ASKED, EventKind.TAKEOVER_ASKED, EventKind.CLOSED)
    if not (event and event.actor):
        is_all_read = len(asked.history) < EVENTS_READ or not run.state.live
        return [words("inquiry.nobody_stopped" if is_all_read else "inquiry.nobody_stopped_lately"), asked.stands]
    key = "closed_by" if event.kind is EventKind.CLOSED else "stopped_by" if run.state is State.STOPPED else "stop_by"
    line = words(f"inquiry.{key}", who=words.person(event.actor), at=moment_with_age(words, event.at))
    return [asked.confirming([event.actor], line), asked.stands * (key == "stop_by")]


def approver(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    approved = [review for review in run.reviews if review.state is ReviewState.APPROVED]
    still_open = [waiting(words, run, wait) for wait in run.waiting_for if wait.review][:1]
    lines = []
    for review in approved:
        event, values = asked.last(EventKind.APPROVED, name=review.name), {"who": words.people(review.approvers)}
        line = words(
            "inquiry.approved_which" if run.reviews[1:] else "inquiry.approved_by",
            name=call_name(words, review.name),
            **values,
        )
        lines.append(words("inquiry.with_time", what=line, at=moment_with_age(words, event.at)) if event else line)
    first = words.sentences(*lines[-2:]) or words("inquiry.not_approved" if run.reviews else "inquiry.no_review")
    approvers = [person for review in approved for person in review.approvers]
    if Cue.YES_OR_NO in asked.cues and not asked.subject.people:
        is_partly = approved and still_open
        first = (
            words.sentences(words("verdict.partly"), first) if is_partly else verdicts.yes_or_no(words, approved, first)
        )
        return [first, *(still_open or [asked.stands])]
    return [asked.confirming(approvers, first), *(still_open or [asked.stands] * (not approved))]


def rejection(asked: Asked) -> list[str]:
    """A bank or a server can refuse too, so no bare "no" is said."""
    words, run = asked.words, asked.run
    review = next((each for each in run.reviews if each.state is ReviewState.REJECTED), None)
    if review is None:
        return [words.sentences(words("inquiry.not_rejected"), asked.stands), landed_line(words, run)]
    line = words("inquiry.rejected_by", who=words.person(review.refused_by))
    is_whether = Cue.YES_OR_NO in asked.cues and not asked.subject.people
    first = verdicts.yes_or_no(words, True, line) if is_whether else asked.confirming([review.refused_by], line)
    return [first, words("inquiry.comment", text=clip(review.comment, 200)) if review.comment else asked.stands]
