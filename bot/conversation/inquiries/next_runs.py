"""Answers when a scheduled task next runs."""

from handrail.adapters.messages import Card
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.target import just_discussed
from handrail.bot.conversation.turn import Response
from handrail.bot.intents.inquiry import Cue, Kind
from handrail.bot.wording import inputs, schedules
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.ids import run_number
from handrail.runtime.schedules.firings import statuses
from handrail.storage.transaction import Tx


def is_about_the_next_run(subject: Subject, kind: Kind) -> bool:
    """ "When does the backup run?" asks about the schedule, unless one is under way."""
    if not (subject.tasks and subject.tasks[0].schedule) or Cue.FINISHED in subject.inquiry.cues:
        return False
    own = [run for run in subject.runs if run.task == subject.tasks[0].name]
    return not own or (kind is Kind.ETA and not any(run.state.live for run in own))


def answer(tx: Tx, subject: Subject) -> Response | None:
    turn, found = subject.turn, statuses(subject.turn.tasks, subject.turn.words.now, tx)
    topic = just_discussed(tx, turn) if not subject.tasks else None
    is_followed_up = Kind.LIST not in subject.inquiry.kinds and not subject.unknown
    names = [topic.task] if topic and is_followed_up else [task.name for task in subject.tasks]
    if meant := [each for each in found if each.task in names]:
        card = schedules.next_time(turn.words, meant[0])
        return Response(card, run_number(meant[0].last_run) if meant[0].last_run else None)
    if subject.tasks and not any(run.task in names for run in subject.runs):
        return Response(
            Card(inputs.outline(turn.words, subject.tasks[0]), paragraphs(turn.words("inquiry.no_schedule")))
        )
    if subject.is_about_one or ((names or subject.missing) and Cue.SCHEDULED not in subject.inquiry.cues):
        return None
    return (
        Response(schedules.listing(turn.words, found, [])) if found or Cue.SCHEDULED in subject.inquiry.cues else None
    )
